"""Convolutions, products, pools, recurrent ops and custom ops. A kind of "x*w" names the input's and the weights'."""

from dataclasses import replace
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from models import (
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
    smooth,
    weights,
)

HYBRID = ["float32*float32", "float32*q8", "float32*qu8"]
LAYERS = [*HYBRID, "float32*q4", "q8*q8", "q8*q4", "qu8*qu8", "q16*q8"]


def bias(x: Tensor, w: Tensor, n: int) -> Tensor:
    if x.scale is None:
        return weights("float32", [n])
    kind = pick("int64", "int32") if x.kind == "q16" else "int32"
    return Tensor(kind, rng.integers(-3000, 3000, n).astype(kind), np.float32(x.scale * w.scale), role="const")


def sum_type(b: Tensor | None) -> dict[str, int]:
    return {"quantizedBiasType": 2 if b and b.kind == "int32" else 0}


def filters(kind: str, shape: list[int], axis: int) -> Tensor:
    return weights(kind, shape, pick(axis, axis, None))


def sliding(axes: str, dilated: bool = True) -> dict[str, Any]:
    fields = {"padding": between(0, 1), "fusedActivationFunction": pick(0, 0, 1, 2, 3)}
    for axis in axes:
        fields |= {f"stride{axis}": between(1, 3), f"dilation{axis}Factor": pick(1, 1, 2) if dilated else 1}
    return fields


@case("CONV_2D", [*LAYERS, "q16*q4"])
def conv(name: str, kind: str) -> Op:
    (kind, weight), groups, depth = kind.split("*"), pick(1, 1, 1, 2), between(1, 3)
    groups = 1 if kind == "float32" != weight else groups  # TFLite has dynamic-range groups only with a scale for each channel
    x, n = smooth(kind, [between(1, 2), between(5, 6), 5, groups * depth]), groups * between(1, 3)
    w = filters(weight, [n, between(1, 3), between(1, 3), depth], 0)
    b = bias(x, w, n)
    return op(name, [x, w, b], result(kind, 8), "Conv2D", **sliding("HW"), **sum_type(b))


@case("DEPTHWISE_CONV_2D", LAYERS)
def depthwise(name: str, kind: str) -> Op:
    (kind, weight), multiplier, depth = kind.split("*"), pick(1, 1, 2), between(2, 3)
    x, n = smooth(kind, [between(1, 2), between(5, 6), 5, depth]), depth * multiplier
    w = weights(weight, [1, between(1, 3), between(1, 3), n], 3 if kind == "float32" else pick(3, None))
    return op(name, [x, w, bias(x, w, n)], result(kind, 8), "DepthwiseConv2D", depthMultiplier=multiplier, **sliding("HW"))


def places(extents: list[int], taps: list[int], axes: str, fields: dict[str, Any]) -> list[int]:
    reach = [fields["padding"] * (n - 1) * fields[f"dilation{axis}Factor"] for n, axis in zip(taps, axes)]
    return [(extent - r - 1) // fields[f"stride{axis}"] + 1 for extent, r, axis in zip(extents, reach, axes)]


@case("TRANSPOSE_CONV", ["float32*float32", "float32*q8", "q8*q8", "qu8*qu8", "q16*q8"])
def transposed(name: str, kind: str) -> Op:
    (kind, weight), fields, n = kind.split("*"), sliding("HW", dilated=False), between(1, 3)
    extents, taps, batch = [between(4, 7), between(4, 6)], [between(1, 4), between(1, 3)], between(1, 2)
    x, w = smooth(kind, [batch, *places(extents, taps, "HW", fields), 2]), filters(weight, [n, *taps, 2], 0)
    b = pick(bias(x, w, n), None)
    return op(name, [ints([batch, *extents, n]), w, x, *filter(None, [b])], result(kind, 8), "TransposeConv", **fields, **sum_type(b))


@case("CONV_3D CONV_3D_TRANSPOSE", ["float32"])
def conv_3d(name: str, kind: str) -> Op:
    fields, extents, taps = sliding("DHW"), [3, 4, 5], [between(1, 2), 2, between(1, 3)]
    w, b = weights(kind, [*taps, 2, 3]), pick(True, False)
    if name == "CONV_3D":
        return op(name, [rand(kind, [1, *extents, 2]), w, weights(kind, [3]) if b else None], result(kind), "Conv3D", **fields)
    inputs = [ints([1, *extents, 2]), w, rand(kind, [1, *places(extents, taps, "DHW", fields), 3]), weights(kind, [2])]
    return op(name, inputs[: 3 + b], result(kind), "Conv3D", **fields)


@case("FULLY_CONNECTED", [*LAYERS, "q16*q4", "qu8*qu8*q16"])
def dense(name: str, kind: str) -> Op:
    (kind, weight, *out), depth, n = kind.split("*"), 2 * between(1, 6), between(1, 6)
    x, w = smooth(kind, [*dims(1, 2), depth]), filters(weight, [n, depth], 0)
    fields = {"fusedActivationFunction": pick(0, 0, 1, 3), "keepNumDims": coin(), "asymmetricQuantizeInputs": coin()}
    b = bias(x, w, n) if out or between(0, 3) else None
    return op(name, [x, w, b], result([*out, kind][0], 8), "FullyConnected", **fields, **sum_type(b))


@case("FULLY_CONNECTED", ["qu8"])
def shuffled(name: str, kind: str) -> Op:
    x, w = replace(rand(kind, [pick(1, 4), 32]), zero=128), replace(weights(kind, [8, 32]), zero=128)
    workspace = Tensor("uint8", np.zeros(x.data.shape))
    made = op(name, [x, w, bias(x, w, 8)], [result("q16", 32), workspace], "FullyConnected", weightsFormat=1)
    return replace(op("RESHAPE", [made.outputs[0], ints([-1])], made.outputs[0].out()), before=[made])


@case("BATCH_MATMUL", ["float32*float32", "float32*q8", "q8*q8", "q16*q16", "q8*q8*int32"])
def batch_matmul(name: str, kind: str) -> Op:
    (kind, weight, *out), adj_x, adj_y, batch = kind.split("*"), coin(), coin(), dims(0, 2)
    batch = batch if kind == weight else batch[:1]  # TFLite mixes up the scales of rows across two batch axes
    left, right = [between(1, 4), 5], [5, between(1, 4)]
    x = smooth(kind, batch + left[:: -1 if adj_x else 1])
    # TFLite fills only part of the result if it has to transpose x and stretch y.
    shape = (batch if adj_x else [pick(n, n, 1) for n in batch[between(0, 1) :]]) + right[:: -1 if adj_y else 1]
    y = weights(weight, shape) if kind != weight else rand(weight, shape, 1)
    return op(name, [x, y], result([*out, kind][0], 8), "BatchMatMul", adjX=adj_x, adjY=adj_y, asymmetricQuantizeInputs=coin())


@case("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", REALS)
def pool(name: str, kind: str) -> Op:
    x = rand(kind, [between(1, 2), between(4, 6), 5, 2])
    return op(name, [x], x.out(), "Pool2D", filterHeight=between(1, 4), filterWidth=between(1, 3), **sliding("HW"))


def recurrent_fields() -> dict[str, Any]:
    time_major = coin()  # without which TFLite misplaces merged results
    return {
        "fusedActivationFunction": pick(4, 4, 1, 3),
        "asymmetricQuantizeInputs": coin(),
        "timeMajor": time_major,
        "mergeOutputs": time_major and coin(),
    }


def sequence(name: str, kind: str, fields: dict[str, Any]) -> Tensor:
    """Returns a batch of two, with three features."""
    return smooth(kind, [2, 3] if "SEQUENCE" not in name else [4, 2, 3] if fields["timeMajor"] else [2, 4, 3], 1)


def results(name: str, fields: dict[str, Any]) -> list[Tensor]:
    return [Tensor("float32") for _ in range(2 if name[0] == "B" and not fields["mergeOutputs"] else 1)]


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", HYBRID)
def rnn(name: str, kind: str) -> Op:
    (kind, weight), fields = kind.split("*"), recurrent_fields()

    def cell() -> list[Tensor | None]:
        return [weights(weight, [4, 3]), weights(weight, [4, 4], reach=0.5), weights(kind, [4]), rand(kind, [2, 4]).state()]

    inputs, options = [sequence(name, kind, fields), *cell()], {"R": "RNN", "U": "SequenceRNN", "B": "BidirectionalSequenceRNN"}[name[0]]
    if name[0] == "B":
        # TFLite strays from the op's definition in the other cases.
        aux = 0 if weight != kind else between(0, 2) if fields["timeMajor"] else pick(0, 2)
        if weight != kind:
            fields |= {"asymmetricQuantizeInputs": False, "mergeOutputs": fields["timeMajor"]}
        inputs += [
            *cell(),
            sequence(name, kind, fields) if aux else None,
            *(weights(weight, [4, 3]) if aux == 2 else None for _ in range(2)),
        ]
    return replace(op(name, inputs, results(name, fields), options, **fields), runs=2)


def lstm_weights(weight: str, cifg: bool, peephole: bool, size: int) -> list[Tensor | None]:
    """Returns the weights of a cell with four units, and a projection unless the output's size is that too."""

    def gates(kind: str, shape: list[int], count: int = 4) -> list[Tensor | None]:
        return [None if cifg and i == 0 else weights(kind, shape) for i in range(count)]

    peepholes = gates(weight, [4], 3) if peephole else [None] * 3
    projection = [weights(weight, [size, 4]), pick(weights("float32", [size]), None)] if size != 4 else [None, None]
    return [*gates(weight, [4, 3]), *gates(weight, [4, size]), *peepholes, *gates("float32", [4]), *projection]


def lstm_options(name: str) -> str:
    return {"L": "LSTM", "U": "UnidirectionalSequenceLSTM", "B": "BidirectionalSequenceLSTM"}[name[0]]


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM", HYBRID)
def lstm(name: str, kind: str) -> Op:
    (kind, weight), cifg, peephole, size = kind.split("*"), coin(), coin(), pick(4, 2)
    fields = recurrent_fields() | {"cellClip": pick(0, 0.8), "projClip": pick(0, 0.5)}

    def states() -> list[Tensor]:
        return [rand(kind, [2, size]).state(), rand(kind, [2, 4]).state()]

    inputs = [sequence(name, kind, fields), *lstm_weights(weight, cifg, peephole, size)]
    if name[0] == "B":
        aux = between(0, 2)
        inputs += [*lstm_weights(weight, cifg, peephole, size), *states(), *states(), sequence(name, kind, fields) if aux else None]
        inputs += [weights(weight, [4, 3]) if aux == 2 and (i % 4 or not cifg) else None for i in range(8)]
    else:
        inputs += states() + ([weights(kind, [4]) if i or not cifg else None for i in range(4)] if coin() else [])
    if name[0] == "U" and size == 4 and between(0, 2) == 0:
        inputs[5:9], fields["diagonalRecurrentTensors"] = [t and weights(kind, [4]) for t in inputs[5:9]], True
    return replace(op(name, inputs, results(name, fields), lstm_options(name), **fields), runs=2)


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", ["q8"])
def integer_lstm(name: str, kind: str) -> Op:
    cifg, size, normalized = coin(), pick(4, 2), coin()
    fields = recurrent_fields() | {"fusedActivationFunction": 4, "cellClip": pick(0, 0.8), "projClip": pick(0, 0.5)}
    # TFLite reads peepholes with the projection's size in place of the cell's.
    cell, hidden = lstm_weights(kind, cifg, size == 4 and coin(), size), result(kind, 1)
    cell[8:11] = [t and weights("q16", [4]) for t in cell[8:11]]
    for i in (11, 12, 13, 14, 16):
        cell[i] = cell[i] and given("int32", rng.integers(-9000, 9000, size if i == 16 else 4)).const()
    h = (hidden if size == 4 else result(kind, 2)).like([2, size]).state()
    inputs = [sequence(name, kind, fields), *cell, h, replace(rand("q16", [2, 4]), scale=2.0 ** -between(10, 13)).state()]
    inputs += [weights("q16", [4]) if normalized and (i or not cifg) else None for i in range(4)]
    made = op(name, inputs, h.out(), lstm_options(name), **fields)
    return replace(made, runs=2, intermediates=[*(result("q16", 8) for _ in range(4)), hidden])


@case("LSTM", ["float32", "qu8"])
def basic_lstm(name: str, kind: str) -> Op:
    x, h, w = rand(kind, [2, 3], 1), rand(kind, [2, 4], 1), weights(kind, [16, 7])
    cell, sums = rand(kind, [2, 4]), Tensor(kind)
    if kind == "qu8":
        x, h = (replace(t, scale=1 / 128, zero=128) for t in (x, h))
        cell, sums = replace(rand("q16", [2, 4]), scale=2**-11), Tensor("q16", None, 2**-12)
    return op(name, [x, h, w, bias(x, w, 16), cell], [h.out(), cell.out(), h.out(), sums], "LSTM", kernelType=1, fusedActivationFunction=4)


@case("SVDF", [*HYBRID, "q8*q8"])
def svdf(name: str, kind: str) -> Op:
    (kind, weight), rank, memory = kind.split("*"), between(1, 2), between(1, 4)
    wide = "q16" if kind == "q8" else kind
    x, time, state = (
        smooth(kind, [2, 3]),
        weights(wide if kind == "q8" else weight, [3 * rank, memory]),
        rand(wide, [2, 3 * rank * memory], 8).state(),
    )
    if kind == "q8":
        time.data, time.scale = time.data // 64, time.scale * 64
    inputs = [x, weights(weight, [3 * rank, 3]), time, pick(bias(x, time, 3), None), state]
    return replace(op(name, inputs, result(kind, 8), "SVDF", rank=rank, fusedActivationFunction=1, asymmetricQuantizeInputs=coin()), runs=3)


def custom(name: str, inputs: list[Tensor], outputs: int, **options: Any) -> Op:
    return Op(name, inputs, [Tensor("float32") for _ in range(outputs)], custom=bytes(flexbuffers.Dumps(options)))


@case("AudioSpectrogram", ["float32"])
def spectrogram(name: str, kind: str) -> Op:
    return custom(
        name,
        [rand(kind, [between(20, 30), between(1, 2)], 1)],
        1,
        window_size=between(5, 16),
        stride=between(3, 7),
        magnitude_squared=coin(),
    )


@case("Mfcc", ["float32"])
def mfcc(name: str, kind: str) -> Op:
    inputs = [given(kind, rng.uniform(0, 4, [1, 2, 33])), given("int32", [pick(8000, 16000)])]
    limits = {"upper_frequency_limit": pick(3000, 4000.0), "lower_frequency_limit": pick(20.0, 300)}
    return custom(name, inputs, 1, filterbank_channel_count=between(5, 12), dct_coefficient_count=between(1, 5), **limits)


@case("TFLite_Detection_PostProcess", ["float32", "qu8"])
def detection(name: str, kind: str) -> Op:
    classes, regular = 3, coin()
    anchors, scores = rand(kind, [16, 4], 1), rand(kind, [1, 16, classes + between(0, 1)], 1)
    anchors.data = np.maximum(np.abs(anchors.data), anchors.zero + (0.1 if kind == "float32" else 1)).astype(anchors.data.dtype)
    scores.data = (rng.permutation(scores.data.size).reshape(scores.data.shape) * (1 / 64 if kind == "float32" else 4)).astype(
        scores.data.dtype
    )
    # TFLite's faster method leaves the results that it does not fill as they were, so it gets enough boxes.
    options = {"max_detections": between(1, 20 if regular else 3), "max_classes_per_detection": 1 if regular else between(1, 2)}
    options |= {"detections_per_class": between(1, 4), "use_regular_nms": regular, "num_classes": classes}
    scales = {
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "nms_score_threshold": 0.125,
        "nms_iou_threshold": pick(0.2, 0.5),
    }
    return custom(name, [rand(kind, [1, 16, 4]), scores, anchors.const()], 4, **options, **scales)
