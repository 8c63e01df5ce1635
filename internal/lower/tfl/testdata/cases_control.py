"""Ops that call other graphs, sparse weights, and the StableHLO ops that TFLite runs."""

from dataclasses import replace

import numpy as np

from models import (
    Graph,
    Op,
    Tensor,
    between,
    case,
    coin,
    dims,
    given,
    op,
    pick,
    rand,
    rng,
)


def calculation(name: str, kind: str, shape: list[int], arguments: int = 2) -> Graph:
    inputs, out = [rand(kind, shape) for _ in range(arguments)], rand(kind, shape)
    return Graph(inputs, [op(name, [inputs[0], inputs[-1]], out)], [out])


@case("IF", ["float32", "int32"])
def branch(name: str, kind: str) -> Op:
    shape = dims()
    made = op(
        name, [rand("bool", [1]), rand(kind, shape), rand(kind, shape)], rand(kind, shape), "If", thenSubgraphIndex=1, elseSubgraphIndex=2
    )
    return replace(made, graphs=[calculation("MAXIMUM", kind, shape), calculation("MINIMUM", kind, shape)])


@case("WHILE", ["static", "counted", "growing"])
def loop(name: str, kind: str) -> Op:
    def state() -> list[Tensor]:
        return [given("int32", between(0, 3)), rand("float32", [2])]

    first, tested, before, after, more = state(), state(), state(), state(), given("bool", True)
    if kind == "static":
        first[0] = first[0].const()
    step = (
        op("CONCATENATION", [before[1]] * 2, after[1], "Concatenation")
        if kind == "growing"
        else op("ADD", [before[1]] * 2, after[1], "Add")
    )
    condition = Graph(tested, [op("LESS", [tested[0], given("int32", 3).const()], more)], [more])
    body = Graph(before, [op("ADD", [before[0], given("int32", 1).const()], after[0], "Add"), step], after)
    return replace(op(name, first, state(), "While", condSubgraphIndex=1, bodySubgraphIndex=2), graphs=[condition, body])


@case("CALL_ONCE", ["float32"])
def counter(name: str, kind: str) -> Op:
    def handle() -> Op:
        return op("VAR_HANDLE", [], Tensor("resource"), "VarHandle", container="", sharedName="total")

    first, later, old, new = handle(), handle(), rand(kind, [3]), rand(kind, [3])
    start = Graph([], [first, op("ASSIGN_VARIABLE", [*first.outputs, rand(kind, [3]).const()], [])], [])
    before = [op(name, [], [], "CallOnce", initSubgraphIndex=1), later, op("READ_VARIABLE", later.outputs, old)]
    before += [op("ADD", [old, rand(kind, [3])], new, "Add"), op("ASSIGN_VARIABLE", [*later.outputs, new], [])]
    return replace(op("NEG", [new], Tensor(kind)), before=before, graphs=[start], runs=3)


@case("DENSIFY", ["float32", "int8", "float16"])
def densify(name: str, kind: str) -> Op:
    x = replace(rand(kind, [4, 5]).const(), sparse=True)
    x.data[rng.random([4, 5]) < 0.6] = 0
    return op(name, [x], Tensor(kind))


@case(
    "STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_AND STABLEHLO_SHIFT_LEFT",
    ["float32", "int8", "int32", "bool"],
)
def elementwise(name: str, kind: str) -> Op:
    x, y = rand(kind, [2, 3]), rand(kind, [2, 3])
    y.data = np.abs(y.data) % 7 if name.endswith("LEFT") and kind != "bool" else y.data
    return op(name, [x, y], Tensor(kind))


@case("STABLEHLO_PAD", ["float32", "int8"])
def pad(name: str, kind: str) -> Op:
    low, high, interior = (rng.integers(least, 3, 2).tolist() for least in (-1, -1, 0))
    return op(
        name,
        [rand(kind, [3, 4]), rand(kind, [])],
        Tensor(kind),
        "StablehloPad",
        edgePaddingLow=low,
        edgePaddingHigh=high,
        interiorPadding=interior,
    )


@case("STABLEHLO_GATHER", ["float32", "int32"])
def gather(name: str, kind: str) -> Op:
    fields = {"offsetDims": [2, 3], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 2, "sliceSizes": [1, 2, 2]}
    return op(
        name, [rand(kind, [3, 4, 2]), given("int64", rng.integers(0, 3, [2, 3, 2]))], rand(kind, [2, 3, 2, 2]), "StablehloGather", **fields
    )


@case("STABLEHLO_SCATTER", ["float32", "int32"])
def scatter(name: str, kind: str) -> Op:
    fields = {"updateWindowDims": [1], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
    inputs = [rand(kind, [4, 2]), given("int32", rng.integers(0, 4, [3, 1])), rand(kind, [3, 2])]
    made = op(name, inputs, Tensor(kind), "StablehloScatter", updateComputationSubgraphIndex=1, **fields)
    return replace(made, graphs=[calculation(pick("STABLEHLO_ADD", "STABLEHLO_MAXIMUM"), kind, [])])


@case("STABLEHLO_REDUCE_WINDOW", ["float32", "int32"])
def reduce_window(name: str, kind: str) -> Op:
    fields = {key: rng.integers(1, 3, 2).tolist() for key in ("windowDimensions", "windowStrides", "baseDilations", "windowDilations")}
    made = op(
        name,
        [rand(kind, [4, 5]), given(kind, 0)],
        Tensor(kind),
        "StablehloReduceWindow",
        padding=[1, 0, 0, 1],
        bodySubgraphIndex=1,
        **fields,
    )
    return replace(made, graphs=[calculation(pick("STABLEHLO_ADD", "STABLEHLO_MAXIMUM"), kind, [])])


@case("STABLEHLO_RNG_BIT_GENERATOR", ["int32", "uint32", "int64", "uint64"])
def random_bits(name: str, kind: str) -> Op:
    algorithm = between(0, 2)
    state = given("uint64", rng.integers(0, 2**62, 3 if algorithm < 2 and coin() else 2))
    return op(name, [state], [state.like(state.data.shape), rand(kind, dims(1, 2))], "StablehloRngBitGenerator", algorithm=algorithm)


@case("STABLEHLO_COMPOSITE STABLEHLO_CASE", ["float32"])
def call(name: str, kind: str) -> Op:
    x, graphs = rand(kind, [3]), [calculation(each, kind, [3], 1) for each in ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY")]
    if name.endswith("CASE"):
        constants = [Graph([], [op("NEG", [rand(kind, [3]).const()], graph.outputs)], graph.outputs) for graph in graphs]
        return replace(op(name, [given("int32", between(-1, 2))], x, "StablehloCase", branchSubgraphIndices=[1, 2]), graphs=constants)
    fields = {"decompositionSubgraphIndex": 1, "compositeAttributes": [0, 0, 1, 0, 0, 36, 1]}
    made = op(name, [x], rand(kind, [3]), "StableHLOComposite", **fields)
    made.fields["name"] = "test.twice"
    return replace(made, graphs=graphs[:1])
