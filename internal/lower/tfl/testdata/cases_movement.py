"""Ops that move or look up data."""

from dataclasses import replace

import numpy as np

from models import (
    EVERY,
    REALS,
    Op,
    Tensor,
    between,
    case,
    coin,
    dims,
    given,
    ints,
    op,
    pick,
    rand,
    rng,
    weights,
)

# One of each width, and the types that are handled apart.
SOME = ["float32", "q8", "qu8", "q16", "int64", "bool", "string"]


def index_kind() -> str:
    return str(pick("int32", "int32", "int64"))


@case("SHAPE RANK", ["float32"])
@case("ZEROS_LIKE MATRIX_DIAG", ["float32", "int8", "int64"])
def plain(name: str, kind: str) -> Op:
    x = rand(kind, dims(1, 3))
    return op(name, [x], Tensor("int32"), "Shape", outType=2) if name in ("SHAPE", "RANK") else op(name, [x], x.out())


@case("WHERE", ["bool", "float32", "int32", "int8"])
def where(name: str, kind: str) -> Op:
    return op(name, [given(kind, rng.integers(0, 2, dims()))], Tensor("int64"))


@case("RESHAPE EXPAND_DIMS TRANSPOSE TILE BROADCAST_TO REVERSE_V2", SOME)
def with_list(name: str, kind: str) -> Op:
    shape = dims(1, 2 if name in ("TILE", "BROADCAST_TO") else 4)
    x, rank = rand(kind, shape), len(shape)
    values = {
        "RESHAPE": [-1, shape[0]],
        "EXPAND_DIMS": between(-rank - 1, rank),
        "TRANSPOSE": rng.permutation(rank) - pick(0, rank),
        "TILE": rng.integers(1, 3, rank),
        "BROADCAST_TO": [2, *(3 if n == 1 else n for n in shape)],
        "REVERSE_V2": list(range(between(0, rank - 1), rank))[: between(1, 2)],
    }
    return op(name, [x, ints(values[name])], x.out())


@case("SQUEEZE", SOME)
def squeeze(name: str, kind: str) -> Op:
    x = rand(kind, [1, between(1, 3), 1, 2])
    return op(name, [x], x.out(), "Squeeze", squeezeDims=pick([], [0], [-2], [0, 2]))


@case("BROADCAST_ARGS", ["int32", "int64"])
def broadcast_args(name: str, kind: str) -> Op:
    return op(name, [ints([2, 1, 3], kind), ints(pick([4, 1], [3], [5, 1, 1, 1]), kind)], Tensor(kind))


@case("FILL", SOME[:6])
def fill(name: str, kind: str) -> Op:
    value = rand(kind, [])
    return op(name, [ints(dims(), index_kind()), value], value.out())


@case("RANGE", ["float32", "int32", "int64"])
def arange(name: str, kind: str) -> Op:
    return op(name, [ints(n, kind) for n in pick((1, 9, 2), (7, -3, -3), (0.5, 4.2, 1.3))], Tensor(kind))


@case("ONE_HOT", ["float32", "int8", "int32", "int64", "bool"])
def one_hot(name: str, kind: str) -> Op:
    shape = dims(0, 2)
    inputs = [given(index_kind(), rng.integers(-1, 5, shape)), ints(4), rand(kind, []), rand(kind, [])]
    return op(name, inputs, Tensor(kind), "OneHot", axis=between(-1, len(shape)))


@case("CONCATENATION", SOME)
def concatenate(name: str, kind: str) -> Op:
    shape = dims(1, 3)
    x, axis = rand(kind, shape), between(-len(shape), len(shape) - 1)
    shape[axis] = between(1, 3)
    return op(name, [x, rand(kind, shape) if kind == "qu8" else x.like(shape)], x.out(), "Concatenation", axis=axis)


@case("PACK", SOME)
def pack(name: str, kind: str) -> Op:
    shape = dims(0, 3)
    x = rand(kind, shape)
    return op(name, [x, x.like(shape)], x.out(), "Pack", valuesCount=2, axis=between(-len(shape) - 1, len(shape)))


@case("UNPACK SPLIT SPLIT_V", SOME)
def split(name: str, kind: str) -> Op:
    shape = dims(1, 3)
    axis = between(-len(shape), len(shape) - 1)
    shape[axis] = 2 if name == "UNPACK" else 4
    x = rand(kind, shape)
    outs = [x.out(), x.out()]
    if name == "UNPACK":
        return op(name, [x], outs, "Unpack", num=2, axis=axis)
    if name == "SPLIT":
        return op(name, [ints(axis), x], outs, "Split", numSplits=2)
    return op(name, [x, ints(pick([1, 3], [-1, 1]), index_kind()), ints(axis)], outs, "SplitV", numSplits=2)


@case("SLICE", SOME)
def slices(name: str, kind: str) -> Op:
    shape, index = dims(), index_kind()
    x, begin = rand(kind, shape), [between(0, n - 1) for n in shape]
    return op(name, [x, ints(begin, index), ints([pick(-1, between(1, n - b)) for n, b in zip(shape, begin)], index)], x.out())


@case("STRIDED_SLICE", EVERY)
def strided(name: str, kind: str) -> Op:
    shape = [n + 1 for n in dims(2, 3)]
    x, n = rand(kind, shape), between(1, len(shape))
    roles = [pick("span", "span", "span", "shrink", "new") for _ in range(n)]
    if between(0, 3) == 0:
        roles[between(0, n - 1)] = "ellipsis"
    begin = [between(-2, 1) if role == "shrink" else between(-4, 3) for role in roles]
    end = [b + 1 if role == "shrink" else between(-6, 6) for b, role in zip(begin, roles)]
    strides = [1 if role == "shrink" else pick(1, 1, 2, -1, -2) for role in roles]

    def mask(role: str) -> int:
        return sum(1 << i for i in range(n) if roles[i] == role)

    masks = {"ellipsisMask": mask("ellipsis"), "newAxisMask": mask("new"), "shrinkAxisMask": mask("shrink")}
    masks |= {"beginMask": between(0, 7) & mask("span"), "endMask": between(0, 7) & mask("span")}
    return op(name, [x, ints(begin), ints(end), ints(strides)], x.out(), "StridedSlice", **masks)


@case("STRIDED_SLICE", ["float32"])
def offset(name: str, kind: str) -> Op:
    x = rand(kind, [6, 5])
    return op(name, [x, ints([between(0, 3), 1]), ints([2, between(1, 4)]), ints([1, pick(1, 2)])], x.out(), "StridedSlice", offset=True)


@case("DYNAMIC_UPDATE_SLICE", SOME)
def update(name: str, kind: str) -> Op:
    shape = dims()
    x = rand(kind, shape)
    return op(name, [x, x.like([between(1, n) for n in shape]), ints(rng.integers(-1, 4, len(shape)))], x.out())


@case("PAD PADV2 MIRROR_PAD", SOME)
def pad(name: str, kind: str) -> Op:
    shape = dims(1, 3)
    x, table = rand(kind, shape), ints([[between(0, n - 1), between(0, n - 1)] for n in shape], index_kind())
    if name == "MIRROR_PAD":
        return op(name, [x, table], x.out(), "MirrorPad", mode=between(0, 1))
    return op(name, [x, table, x.like([])][: 2 if name == "PAD" else 3], x.out())


@case("DILATE", ["float32", "int8", "int64"])
def dilate(name: str, kind: str) -> Op:
    shape = dims(1, 2)
    return op(name, [rand(kind, shape), ints(rng.integers(1, 4, len(shape))), rand(kind, [])], Tensor(kind))


@case("REVERSE_SEQUENCE", SOME)
def reverse_sequence(name: str, kind: str) -> Op:
    shape = dims(2, 4)
    x, (axis, batch) = rand(kind, shape), rng.permutation(len(shape))[:2]
    lengths = ints(rng.integers(0, shape[axis] + 1, shape[batch]), index_kind())
    return op(name, [x, lengths], x.out(), "ReverseSequence", seqDim=axis, batchDim=batch)


@case("SPACE_TO_DEPTH DEPTH_TO_SPACE", SOME)
def depth(name: str, kind: str) -> Op:
    x = rand(kind, [between(1, 2), 2, 4, pick(4, 8)])
    return op(name, [x], x.out(), name.title().replace("_", ""), blockSize=2)


@case("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", SOME)
def batches(name: str, kind: str) -> Op:
    n = between(1, 2)
    x = rand(kind, [pick(6, 12) if name[0] == "B" else 2, *[3, 2][:n], between(1, 2)])
    return op(name, [x, ints([2, 3][:n]), ints([pick([1, 0], [0, 1]), pick([0, 1], [2, 2])][:n])], x.out())


@case("MATRIX_SET_DIAG", SOME[:5])
def set_diagonal(name: str, kind: str) -> Op:
    shape = dims(2, 3)
    x = rand(kind, shape)
    return op(name, [x, x.like([*shape[:-2], min(shape[-2:])])], x.out())


@case("GATHER", SOME)
def gather(name: str, kind: str) -> Op:
    shape = dims(1, 1 if kind == "string" else 3)
    x, axis = rand(kind, shape), between(0, len(shape) - 1)
    batch = between(0, axis)
    indices = ints(rng.integers(0, shape[axis], shape[:batch] + dims(0, 2)), pick("int16", "int32", "int64"))
    return op(name, [x, indices], x.out(), "Gather", axis=axis - pick(0, len(shape)), batchDims=batch)


@case("GATHER_ND SCATTER_ND", SOME)
def coordinates(name: str, kind: str) -> Op:
    shape, outer = dims(), dims(1, 2)
    x, n = rand(kind, shape), between(1, len(shape))
    indices = ints(rng.integers(0, shape[:n], [*outer, n]))
    return op(name, [x, indices] if name == "GATHER_ND" else [indices, x.like(outer + shape[n:]), ints(shape)], x.out())


@case("SPARSE_TO_DENSE", SOME)
def sparse(name: str, kind: str) -> Op:
    shape, index = dims(), index_kind()
    values, indices = rand(kind, pick([], [3])), rng.integers(0, shape, [3, len(shape)])
    indices = indices[:, 0] if len(shape) == 1 else indices
    return op(name, [given(index, indices), ints(shape, index), values, values.like([])], values.out(), "SparseToDense")


@case("EMBEDDING_LOOKUP", ["float32", "q8", "q4", "int8", "int32"])
def embedding(name: str, kind: str) -> Op:
    table = weights(kind, [5, *dims(0, 1), 4], pick(0, None))
    return op(name, [given("int32", rng.integers(0, 5, 3)), table], Tensor("float32" if kind[0] == "q" else kind))


@case("EMBEDDING_LOOKUP_SPARSE", ["float32"])
def sparse_embedding(name: str, kind: str) -> Op:
    indices, shape = pick(([[0, 0], [0, 1], [2, 0], [2, 1]], [3, 2]), ([[0, 1, 0], [1, 0, 0], [1, 0, 1], [1, 1, 0]], [2, 2, 2]))
    inputs = [
        given("int32", rng.integers(0, 5, 4)),
        given("int32", indices),
        ints(shape),
        given(kind, rng.uniform(1, 2, 4)),
        rand(kind, [5, *dims(1, 2)]),
    ]
    return op(name, inputs, Tensor(kind), "EmbeddingLookupSparse", combiner=between(0, 2))


@case("HASHTABLE_LOOKUP", ["float32", "int32", "string"])
def sorted_keys(name: str, kind: str) -> Op:
    values = rand(kind, [4] if kind == "string" else [4, 2])
    return op(name, [given("int32", rng.integers(0, 6, 5)), given("int32", [0, 2, 3, 5]), values], [values.out(), Tensor("uint8")])


@case("HASHTABLE_FIND HASHTABLE_SIZE", ["string", "int64"])
def table(name: str, kind: str) -> Op:
    other, codes = "int64" if kind == "string" else "string", {"string": 5, "int64": 4}
    handle = Tensor("resource", np.zeros(1))
    create = op("HASHTABLE", [], handle, "Hashtable", tableId=3, keyDtype=codes[kind], valueDtype=codes[other])
    fill = op("HASHTABLE_IMPORT", [handle, rand(kind, [6]), rand(other, [6])], [])
    use = (
        op(name, [handle], Tensor("int64"))
        if name.endswith("SIZE")
        else op(name, [handle, rand(kind, [2, 5]), rand(other, [1])], Tensor(other))
    )
    return replace(use, before=[create, fill], runs=2)


@case("READ_VARIABLE", ["float32", "int64", "bool"])
def variable(name: str, kind: str) -> Op:
    handle = Tensor("resource")
    before = [
        op("VAR_HANDLE", [], handle, "VarHandle", container="", sharedName="v"),
        op("ASSIGN_VARIABLE", [handle, rand(kind, dims())], []),
    ]
    return replace(op(name, [handle], Tensor(kind)), before=before)


@case("LSH_PROJECTION", ["int32", "float32", "string"])
def lsh(name: str, kind: str) -> Op:
    inputs = [rand("float32", [3, 4]), rand(kind, [5, pick(1, 3, 20)]), rand("float32", [5])]
    return op(name, inputs[: between(2, 3)], Tensor("int32"), "LSHProjection", type=between(1, 2))


@case("SKIP_GRAM", ["string"])
def skip_gram(name: str, kind: str) -> Op:
    sentence = given(kind, [pick(b"wheat  goes\tin and flour comes out ", b"two words")])
    return op(name, [sentence], Tensor(kind), "SkipGram", ngramSize=between(1, 3), maxSkipSize=between(0, 2), includeAllNgrams=coin())


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", REALS)
def resize(name: str, kind: str) -> Op:
    x, mode = rand(kind, [between(1, 2), between(1, 5), between(1, 6), between(1, 2)]), between(0, 2)
    options = name.title().replace("_", "")
    return op(name, [x, ints([between(1, 7), between(1, 9)])], x.out(), options, alignCorners=mode == 1, halfPixelCenters=mode == 2)
