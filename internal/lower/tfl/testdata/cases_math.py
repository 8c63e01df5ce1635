"""Elementwise ops, normalisations and reductions."""

from dataclasses import replace

import numpy as np

from models import (
    EVERY,
    NUMBERS,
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
    result,
    rng,
    weights,
)


def fixed(kind: str, reach: float, zero: int) -> Tensor:
    """Returns one of the output types that TFLite prescribes. zero is that of int8."""
    scales = {"q8": (reach / 256, zero), "qu8": (reach / 256, zero + 128), "q16": (1 / 32768, 0)}
    return Tensor(kind, None, *scales.get(kind, ()))


def operands(kind: str) -> list[Tensor]:
    shape = dims()
    return [rand(kind, [n if between(0, 4) else 1 for n in shape[pick(0, 0, between(0, len(shape))) :]]) for _ in range(2)]


@case("ABS CEIL COS ELU EXP FLOOR HARD_SWISH NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE", [*REALS, "int32", "float64"])
@case("ABS NEG", ["int16", "int64"])
@case("LOGICAL_NOT", ["bool"])
def unary(name: str, kind: str) -> Op:
    x = rand(kind, [2, 12], pick(1, 4, 8))
    if kind == "float32":
        x.data[0, :5] = 0, 0.5, -1.5, 2.5, -3
    return op(name, [x], result(kind, pick(2, 8)))


@case("LOG RSQRT SQRT", REALS)
def positive(name: str, kind: str) -> Op:
    x = rand(kind, [24])
    x.data = np.maximum(np.abs(x.data), x.zero).astype(x.data.dtype)
    return op(name, [x], result(kind))


@case("GELU", REALS)
def gelu(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [24])], result(kind), "Gelu", approximate=coin())


@case("LEAKY_RELU", REALS)
def leaky(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [24])], result(kind), "LeakyRelu", alpha=pick(0.01, 0.3, 1.5))


@case("LOGISTIC TANH", REALS)
def sigmoid(name: str, kind: str) -> Op:
    x = rand(kind, [48], pick(2, 12))
    if kind == "q16" and between(0, 2) == 0:
        x.scale = pick(2**-12, 2**-11, 2**-13)
    return op(name, [x], fixed(kind, 2, 0) if name == "TANH" else fixed(kind, 1, -128))


@case("SOFTMAX", [*REALS, "q8-q16", "qu8-q16"])
def softmax(name: str, kind: str) -> Op:
    kind, _, wide = kind.partition("-")
    out = Tensor("q16", None, 1 / 65536, -32768) if wide else fixed(kind, 1, -128)
    return op(name, [rand(kind, [*dims(0, 2), between(1, 12)], pick(1, 4, 20))], out, "Softmax", beta=pick(1.0, 1.0, 0.3))


@case("LOG_SOFTMAX", REALS)
def log_softmax(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [*dims(1, 2), between(1, 12)], pick(1, 4, 20))], fixed(kind, 16, 127))


@case("L2_NORMALIZATION", REALS)
def l2(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [*dims(0, 2), between(1, 12)])], fixed(kind, 2, 0), "L2Norm")


@case("LOCAL_RESPONSE_NORMALIZATION", ["float32"])
def lrn(name: str, kind: str) -> Op:
    return op(
        name, [rand(kind, [1, 2, 2, 7])], result(kind), "LocalResponseNormalization", radius=between(0, 8), bias=1.5, alpha=0.2, beta=0.7
    )


@case("REAL IMAG COMPLEX_ABS", ["complex64", "complex128"])
def parts(name: str, kind: str) -> Op:
    return op(name, [rand(kind, dims())], Tensor("float32" if kind == "complex64" else "float64"))


@case("CAST", [*NUMBERS[4:], "uint16", "float32", "bool", "complex64", "q4"])
def cast(name: str, kind: str) -> Op:
    x = rand(kind, dims())
    if kind == "q4":
        return op(name, [x.const()], Tensor("float32"))
    to = pick(*NUMBERS[4:], "float32", "bool", "complex64")
    if to[0] == "u" and "int" not in kind:
        x.data = np.asarray(np.abs(x.data), x.data.dtype)
    return op(name, [x], Tensor(to))


@case("BITCAST", ["float32", "uint8", "int16"])
def bitcast(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [3, 4 // np.dtype(kind).itemsize])], Tensor(pick("int32", "uint32", "int8")))


@case("ADD SUB MUL DIV", [*REALS, "int16", "int32", "uint32", "int64", "complex64"])
def arithmetic(name: str, kind: str) -> Op:
    x, y = operands(kind)
    if (name, kind) == ("DIV", "qu8"):  # TFLite shifts by more than 31 bits for a small dividend
        x.data = np.asarray(np.where(abs(x.data.astype(int) - x.zero) < 32, 0, x.data), np.uint8)
    if name == "DIV":
        y.data = np.asarray(np.where(y.data == y.zero, y.zero + 1, y.data), y.data.dtype)
    activation = pick(0, 0, 1, 2, 3) if kind in [*REALS, "int32"] else 0
    return op(name, [x, y], result(kind, 8), name.title(), fusedActivationFunction=activation, potScaleInt16=False)


@case("ADD SUB", ["q16"])
def power_of_two(name: str, kind: str) -> Op:
    shape = dims()
    x, y = (replace(rand(kind, shape), scale=2.0**-exponent) for exponent in rng.permutation([12, between(12, 15)]))
    return op(name, [x, y], Tensor(kind, None, 2**-12), name.title(), fusedActivationFunction=pick(0, 1), potScaleInt16=True)


@case("MUL", ["q8", "qu8"])
def narrowing(name: str, kind: str) -> Op:
    x, y = (replace(rand("q16", [24]), scale=2.0**-15) for _ in range(2))
    return op(name, [x, y], fixed(kind, 2, 0), "Mul")


@case("ATAN2 POW FLOOR_DIV FLOOR_MOD BITWISE_XOR RIGHT_SHIFT", ["float32", "uint16", *NUMBERS[4:]])
@case("LOGICAL_AND LOGICAL_OR", ["bool"])
def binary(name: str, kind: str) -> Op:
    x, y = operands(kind)
    if name == "ATAN2":
        y = x.like(x.data.shape)
    y.data = np.asarray(np.where(y.data == 0, name.startswith("FLOOR"), np.abs(y.data) if name == "POW" else y.data), kind)
    return op(name, [x, y], x.out())


@case("MAXIMUM MINIMUM", NUMBERS)
def extreme(name: str, kind: str) -> Op:
    x, y = operands(kind)
    return op(name, [x, x.like(y.data.shape)], x.out())


@case("SQUARED_DIFFERENCE PRELU", [*REALS, "int32"])
def curved(name: str, kind: str) -> Op:
    return op(name, operands(kind), result(kind, 16 if name == "PRELU" else 64))


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", [*REALS, "int16", "int32", "int64", "bool", "string"])
def compare(name: str, kind: str) -> Op:
    x, y = rand(kind, [3, 1, 4]), rand(kind, [5, 1])
    return op(name, [x, x.like([5, 1]) if coin() or kind == "q16" else y], Tensor("bool"))


@case("ADD_N", ["float32", "int32"])
def add_n(name: str, kind: str) -> Op:
    shape = dims()
    return op(name, [rand(kind, shape) for _ in range(between(2, 4))], result(kind))


@case("SELECT SELECT_V2", EVERY)
def select(name: str, kind: str) -> Op:
    shape = dims()
    x = rand(kind, shape)
    condition = pick(shape, shape[:1], []) if name == "SELECT" else pick(shape, shape[1:], [])
    return op(name, [rand("bool", condition), x, x.like(shape)], x.like(shape))


@case("QUANTIZE", [f"{x}-{y}" for x in [*REALS, "q32"] for y in ["q8", "qu8", "q16", "q32"]])
def quantize(name: str, kind: str) -> Op:
    source, to = kind.split("-")
    out = replace(weights(to, [3, 8], 0, 4).out()) if kind == "float32-q8" and coin() else result(to)
    return op(name, [rand(source, [3, 8])], out)


@case("DEQUANTIZE", ["q4", "q8", "qu8", "q16", "float16"])
def dequantize(name: str, kind: str) -> Op:
    return op(name, [weights(kind, [3, 5], pick(0, 1, None)) if kind == "q4" or coin() else rand(kind, dims())], Tensor("float32"))


@case("FAKE_QUANT", ["float32"])
def fake_quant(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [24])], result(kind), "FakeQuant", min=rng.uniform(-3, 0.2), max=rng.uniform(1, 3), numBits=pick(4, 8, 16))


@case("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN", [*REALS, "int32", "int64"])
@case("REDUCE_ALL REDUCE_ANY", ["bool"])
def reduce(name: str, kind: str) -> Op:
    shape = dims(1, 2 if name == "REDUCE_PROD" else 4)
    x, axes = rand(kind, shape, 1.5), [between(-len(shape), len(shape) - 1) for _ in range(between(1, 3))]
    if (name, kind) == ("SUM", "q16"):  # which wraps in TFLite
        x.data = x.data // x.data.size
    if name == "MEAN" and coin():
        x, axes = rand(kind, [1, between(1, 7), 5, 3]), [1, 2]
    out = x.out() if name in ("REDUCE_MAX", "REDUCE_MIN") or (name, kind) == ("SUM", "q16") or between(0, 2) == 0 else result(kind, 3)
    # The reference resolver's SUM reads int8 as uint8.
    return replace(op(name, [x, ints(axes)], out, "Reducer", keepDims=coin()), ordinary=(name, kind) == ("SUM", "q8"))


@case("ARG_MAX ARG_MIN", [*REALS, "int32", "bool"])
def arg(name: str, kind: str) -> Op:
    shape, wide = dims(), coin()
    options = name.title().replace("_", "")
    return op(
        name,
        [rand(kind, shape), ints([between(-1, len(shape) - 1)])],
        Tensor("int64" if wide else "int32"),
        options,
        outputType=4 if wide else 2,
    )


@case("CUMSUM", ["float32", "int32", "int64"])
def cumsum(name: str, kind: str) -> Op:
    shape = dims()
    return op(name, [rand(kind, shape), ints(between(-1, len(shape) - 1))], result(kind), "Cumsum", exclusive=coin(), reverse=coin())


@case("SEGMENT_SUM", ["float32", "int32"])
def segment(name: str, kind: str) -> Op:
    shape = dims()
    return op(name, [rand(kind, shape), ints(np.cumsum([0, *rng.integers(0, 2, shape[0] - 1)]))], result(kind))


@case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", ["float32", "int32"])
def unsorted(name: str, kind: str) -> Op:
    shape = dims(1, 3)
    return op(name, [rand(kind, shape), ints(rng.integers(-1, 4, shape[: between(1, len(shape))])), ints([5])], result(kind))


@case("REDUCE_WINDOW", ["float32", "int8", "int32", "int64", "bool"])
def reduce_window(name: str, kind: str) -> Op:
    lists = [given("int64", rng.integers(1, 3, 2)).const() for _ in range(3)]
    function = pick(5, 6) if kind == "bool" else between(1, 4)
    return op(name, [rand(kind, [4, 5]), rand(kind, []), *lists], result(kind), "ReduceWindow", reduceFunction=function)


@case("TOPK_V2", [*REALS, "int32", "int64"])
def top_k(name: str, kind: str) -> Op:
    x = rand(kind, [*dims(0, 2), 7])
    return op(name, [x, ints(between(1, 7), pick("int32", "int16"))], [x.out(), Tensor(pick("int32", "int16"))])


@case("UNIQUE", ["float32", "int8", "uint8", "int16", "int32", "int64"])
def unique(name: str, kind: str) -> Op:
    wide = coin()
    return op(
        name,
        [given(kind, rng.integers(0, 6, 9))],
        [Tensor(kind), Tensor("int64" if wide else "int32")],
        "Unique",
        idxOutType=4 if wide else 2,
    )


@case("BUCKETIZE", ["float32", "float64", "int32", "int64"])
def bucketize(name: str, kind: str) -> Op:
    return op(name, [rand(kind, dims())], Tensor("int32"), "Bucketize", boundaries=[-3.0, -0.5, 0.0, 2.0])


@case("RFFT2D", ["float32"])
def rfft(name: str, kind: str) -> Op:
    return op(name, [rand(kind, [*dims(0, 1), between(1, 5), between(2, 9)]), ints([pick(1, 2, 4), pick(2, 4, 8)])], Tensor("complex64"))


@case("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", ["float32"])
def random(name: str, kind: str) -> Op:
    return replace(op(name, [ints([3, 2 * between(1, 3)])], Tensor(kind), "Random", seed=between(1, 99), seed2=between(0, 99)), runs=2)


@case("MULTINOMIAL", ["int32", "int64"])
def multinomial(name: str, kind: str) -> Op:
    return replace(
        op(name, [rand("float32", [2, 5], 1), ints(between(1, 9))], Tensor(kind), "Random", seed=between(1, 99), seed2=7), runs=2
    )


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", ["float32"])
def nms(name: str, kind: str) -> Op:
    limits = [given(kind, value) for value in [pick(0.1, 0.5), pick(-9, 0.2), pick(0, 0.5)]]
    inputs = [rand(kind, [12, 4]), given(kind, rng.uniform(0, 1, 12)), ints(between(1, 14)), *limits]
    if name.endswith("4"):
        return op(name, inputs[:5], [Tensor("int32"), Tensor("int32")])
    return op(name, inputs, [Tensor("int32"), Tensor(kind), Tensor("int32")])
