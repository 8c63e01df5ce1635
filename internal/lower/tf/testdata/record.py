"""Records what TensorFlow computes for small graphs, as cases.mlir.gz. Run it in this folder.

Each case is a module whose attributes hold the inputs of its first function and TensorFlow's results.
"""

import gzip
import re

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
raw = tf.raw_ops
v1 = tf.compat.v1


def f(*shape, low=-2.0, high=2.0):
    return rng.uniform(low, high, shape).round(2).astype(np.float32)


def i(*values, dtype=np.int32):
    return np.array(values, dtype)


def z(*shape):
    return (f(*shape) + 1j * f(*shape)).astype(np.complex64)


def running_sum(x, **options):
    steps, total = tf.TensorArray(tf.float32, tf.shape(x)[0], **options), tf.zeros_like(x[0])
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
    for t in tf.range(tf.shape(x)[0]):
        total = 0.5 * total + rows.read(t)
        steps = steps.write(t, total)
    return steps.stack()


def growing(x):
    steps = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for t in tf.range(tf.shape(x)[0]):
        steps = steps.write(t, x[t] * x[-1 - t])
    return steps.concat(), steps.size(), steps.gather([1, 0])


def push_and_pop(x):
    items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
    for scale in (1.0, 2.0, 3.0):
        items = raw.TensorListPushBack(input_handle=items, tensor=x * scale)
    items, top = raw.TensorListPopBack(input_handle=items, element_shape=-1, element_dtype=tf.float32)
    return top, raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.square(function(x) + 1))
    return tape.gradient(loss, x)


def doubling(x):
    return tf.while_loop(lambda x: tf.shape(x)[0] < 7, lambda x: [tf.concat([x, x], 0)], [x], [tf.TensorShape([None, 3])])


wide = np.array([-90, -20, -1, -1e-6, 0, 1e-6, 0.5, 1, 2.5, 20, 88, 1e20, np.inf, np.nan], np.float32)
image, volume, matrices = f(2, 5, 6, 4), f(1, 3, 4, 3, 2), f(2, 3, 3) + 3 * np.eye(3, dtype=np.float32)[[1, 2, 0]]
boxes = np.array([[0, 0, 1, 1], [0.1, 0.1, 0.9, 1.2], [0.6, 0.7, 0.2, 0.1]], np.float32)
CASES = {}

for op in ["Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cosh", "Elu", "Erf", "Erfc", "Erfinv", "Exp", "Expm1", "Floor", "IsFinite", "IsInf", "IsNan", "Lgamma", "Log", "Log1p", "Neg", "OnesLike", "Reciprocal", "Relu", "Relu6", "Rint", "Round", "Rsqrt", "Selu", "Sigmoid", "Sinh", "Softplus", "Softsign", "Sqrt", "Square", "Tanh"]:
    CASES[op] = (lambda x, op=op: getattr(raw, op)(**{"features" if op[-3:] in "elu Elu lu6 lus ign" else "x": x}), wide[:-1])
for op in ["AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "Less", "Equal", "SquaredDifference"]:
    CASES[op] = (lambda x, y, op=op: getattr(raw, op)(x=x, y=y), f(2, 3), f(3))
for op in ["Div", "FloorDiv", "FloorMod", "TruncateMod", "BitwiseXor", "LeftShift", "RightShift"]:
    CASES[op + "_int"] = (lambda x, y, op=op: getattr(raw, op)(x=x, y=y), i(7, -7, 7, -7, 9), i(2, 2, -2, -2, 40))
for op in ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", "Atan2", "Pow"]:
    CASES[op] = (lambda x, y, op=op: getattr(raw, op)(x=x, y=y), i(0, 2, 3, 0, dtype="f"), i(0, 0, 2, 3, dtype="f"))
for op in ["Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm"]:
    CASES[op] = (lambda x, op=op: getattr(raw, op)(input=x, axis=[0, -1]), f(2, 3, 2))
for op in ["sum", "prod", "max", "min", "mean"]:
    CASES["segment_" + op] = (lambda x, op=op: getattr(tf.math, "segment_" + op)(x, [0, 0, 2]), f(3, 2))
    CASES["unsorted_" + op] = (lambda x, k, op=op: getattr(tf.math, "unsorted_segment_" + op)(x, k, 4), f(4, 2), i(2, -1, 0, 2))
for op in ["update", "add", "sub", "max", "min"]:
    CASES["scatter_" + op] = (lambda x, k, u, op=op: getattr(tf, "tensor_scatter_nd_" + op)(x, k, u), f(3, 2), i([2, 1], [0, 0]), f(2))
for equation, *shapes in [
    ("bij,ij->b", (2, 2, 3), (2, 3)), ("ijk,j->i", (2, 3, 2), (3,)), ("iij->ji", (3, 3, 2)), ("ab,cd->cadb", (2, 3), (2, 2)),
    ("...ij,j...->i...", (2, 4, 3), (3, 2, 1)), ("bfnh,btnh->bnft", (2, 3, 2, 2), (2, 4, 2, 2)), ("i,i->", (3,), (3,)),
    ("bfd,dnh->bfnh", (2, 3, 2), (2, 2, 3)), ("bxy,bx->bxy", (2, 3, 4), (2, 3)), ("...i,...i->...", (1, 2, 3), (4, 2, 3)),
]:  # fmt: skip
    CASES[equation] = (lambda *xs, e=equation: raw.Einsum(inputs=list(xs), equation=e), *(f(*s) for s in shapes))
for method in ["nearest", "bilinear", "bicubic", "area"]:
    CASES[method] = (lambda x, m=method: tf.image.resize(x, [5, 3], m), f(1, 3, 4, 2))
    CASES[method + "_v1"] = (lambda x, m=method: v1.image.resize(x, [5, 3], m, align_corners=True), f(1, 3, 4, 2))
for padding in ("SAME", "VALID"):
    CASES["conv " + padding] = (lambda x, w, p=padding: tf.nn.conv2d(x, w, [2, 1], p), image, f(3, 2, 4, 2))
    CASES["dilated " + padding] = (lambda x, w, p=padding: tf.nn.conv2d(x, w, 1, p, dilations=2), image, f(2, 2, 2, 2))
    CASES["depthwise " + padding] = (lambda x, w, p=padding: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], p), image, f(2, 3, 4, 2))
    CASES["conv3d " + padding] = (lambda x, w, p=padding: tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], p), volume, f(2, 2, 2, 2, 1))
    CASES["pools " + padding] = (lambda x, p=padding: (tf.nn.max_pool2d(x, 3, 2, p), tf.nn.avg_pool2d(x, 3, 2, p)), image)
    CASES["pools3d " + padding] = (lambda x, p=padding: (tf.nn.max_pool3d(x, 2, 2, p), tf.nn.avg_pool3d(x, 2, 2, p)), volume)
    CASES["patches " + padding] = (lambda x, p=padding: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 3, 2, 1], [1, 1, 2, 1], p), image)
for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
    CASES[mode] = (lambda k, m=mode: [raw.Dequantize(input=tf.bitcast(k, t), min_range=-1.3, max_range=2, mode=m) for t in (tf.quint8, tf.qint8)], i(0, 5, 128, 255, dtype="u1"))
CASES |= {
    "colors": (lambda x: (tf.image.rgb_to_hsv(x), tf.image.hsv_to_rgb(x), tf.image.adjust_hue(x, -0.3), tf.image.adjust_saturation(x, 1.5)), f(3, 3, 3, low=0, high=1)),
    "audio": (lambda x: raw.Mfcc(spectrogram=raw.AudioSpectrogram(input=x, window_size=60, stride=30, magnitude_squared=True), sample_rate=8000, filterbank_channel_count=5, dct_coefficient_count=3), f(100, 1)),
    "transposed": (lambda x, w: tf.nn.conv2d_transpose(x, w, [1, 5, 6, 2], 2), f(1, 3, 3, 3), f(3, 2, 2, 3)),
    "transposed3d": (lambda x, w: tf.nn.conv3d_transpose(x, w, [1, 4, 5, 4, 1], 1, "VALID"), volume, f(2, 2, 2, 1, 2)),
    "depthwise back": (lambda x, w: tf.nn.depthwise_conv2d_backprop_input([1, 3, 3, 2], w, x, [1] * 4, "SAME"), f(1, 3, 3, 4), f(2, 2, 2, 2)),
    "explicit": (lambda x, w: tf.nn.conv2d(x, w, 2, [[0, 0], [1, 0], [2, 1], [0, 0]]), image, f(3, 3, 4, 1)),
    "conv1d": (lambda x, w: tf.nn.conv1d(x, w, 1, "SAME", dilations=2), f(1, 9, 2), f(3, 2, 1)),
    "space to batch": (lambda x: tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 0], [0, 0]])[::-1], [3, 2], [[0, 1], [1, 0]]), image),
    "depth": (lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2)[:, 1:], 3), image),
    "dilation": (lambda x, w: tf.nn.dilation2d(x, w, [1, 2, 2, 1], "SAME", "NHWC", [1] * 4), image, f(2, 3, 4)),
    "bias first": (lambda x, b: tf.nn.bias_add(x, b, "NCHW"), f(1, 2, 3, 2), f(2)),
    "batch norm": (lambda x, s: v1.nn.fused_batch_norm(x, s, -s, s, s * s, 0.01, "NCHW", False)[0], f(2, 2, 1, 3), f(2)),
    "batch norm training": (lambda x, s: v1.nn.fused_batch_norm(x, s, -s), f(2, 2, 3, 2), f(2)),
    "lrn": (lambda x: tf.nn.lrn(x, 1, 2, 0.5, 0.75), f(1, 1, 2, 5)),
    "softmax": (lambda x: (tf.nn.softmax(x), tf.nn.log_softmax(x), tf.nn.l2_loss(x), tf.nn.leaky_relu(x)), f(2, 3)),
    "entropy": (lambda x, k: raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=k), f(2, 3), i(2, 0)),
    "fake quant": (lambda x: tf.quantization.fake_quant_with_min_max_args(x, -1, 1.5, 4, True), f(9)),
    "fake quant channels": (lambda x: tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [-1, 0.1], [1.1, 2]), f(4, 2)),
    "quantize and back": (lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 1.5, num_bits=4, range_given=True), f(9)),
    "quantize by axis": (lambda x: tf.quantization.quantize_and_dequantize_v2(x, [0, 0], [0, 0], num_bits=4, axis=1), f(4, 2)),
    "crop": (lambda x, b: tf.image.crop_and_resize(x, b, [1, 0, 1], [3, 2], extrapolation_value=7), image, boxes),
    "crop nearest": (lambda x, b: tf.image.crop_and_resize(x, b, [1, 0, 1], [1, 2], "nearest"), image, boxes),
    "contrast": (lambda x: tf.image.adjust_contrast(x, 1.5), f(1, 2, 2, 3)),
    "suppression": (lambda b, s: tf.image.non_max_suppression(b, s, 3, 0.5), boxes, f(3)),
    "soft suppression": (lambda b, s: tf.image.non_max_suppression_with_scores(b, s, 3, 0.9, 0.0, 0.5), boxes, f(3, low=0.5)),
    "arg": (lambda x: (tf.argmax(x, 1), tf.argmin(x, 0, tf.int32), *tf.math.top_k(x, 2), tf.sort(x)), f(2, 4)),
    "cumulative": (lambda x: (tf.cumsum(x, 1, True), tf.math.cumprod(x, 0, True, True)), f(3, 3)),
    "logic": (lambda x: (tf.reduce_any(x > 1, 0), tf.reduce_all(x > -1, 1, True), tf.where(x > 0), v1.where(x[:, 0] > 0, x, -x)), f(3, 3)),
    "casts": (lambda x: (tf.cast(x, tf.int32), tf.cast(x, tf.bool), tf.cast(tf.cast(x, tf.half), tf.float64), tf.bitcast(x, tf.uint8)), f(3)),
    "counts": (lambda k: (tf.math.bincount(k, maxlength=3), tf.math.bincount([k, k[::-1] // 2], axis=-1), *tf.unique(k)), i(3, 1, 1, 0)),
    "search": (lambda x: (tf.searchsorted([-1.0, 0, 1], x, "right"), raw.Bucketize(input=x, boundaries=[0, 1])), i(-2, 0, 1, 0.5, dtype="f")),
    "in top k": (lambda x, k: tf.math.in_top_k(k, x, 2), f(4, 4), i(0, 1, 2, 3)),
    "partition": (lambda x, k: tf.dynamic_stitch(tf.dynamic_partition([3, 2, 1, 0], k, 2), tf.dynamic_partition(x, k, 2)), f(4, 2), i(1, 0, 1, 1)),
    "difference": (lambda k: raw.ListDiff(x=k, y=[1]), i(3, 1, 1, 0)),
    "subscripts": (lambda x: (x[..., None, ::-2], x[-1, 1:, 0], x[:, 1:-1], x[:5], x[3:], x[::500]), f(2, 3, 5)),
    "open subscripts": (lambda x, k: (x[k[0]], x[..., k[1], None], x[:, k[0], 1:3], x[: k[0]], tf.slice(x, [0, k[0], 0], [-1, 2, 2])), f(2, 3, 5), i(1, -2)),
    "assigned": (lambda x, u: raw.TensorStridedSliceUpdate(input=x, begin=[0, 4], end=[2, 0], strides=[1, -2], value=u), f(2, 5), f(2, 2)),
    "gathers": (lambda x, k: (tf.gather(x, k, axis=2), tf.gather(x, k, batch_dims=1), tf.gather_nd(x, k)), f(2, 3, 2), i([1, 0], [0, 1])),
    "scatter": (lambda k, u: (tf.scatter_nd(k, u, [3, 2]), tf.one_hot(k, 3, axis=1), tf.unravel_index(k[:, 0], [2, 2])), i([1], [1], [2]), f(3, 2)),
    "sparse": (lambda k: (raw.SparseToDense(sparse_indices=k, output_shape=[4], sparse_values=2.0, default_value=1.0), tf.math.invert_permutation(k[::-1])), i(0, 1, 2)),
    "joins": (lambda x: (tf.stack([x, -x], 1), tf.concat([x, x], -1), *tf.split(x, [1, -1], 1), *tf.unstack(x, axis=1), tf.add_n([x, x, x])), f(2, 3)),
    "pads": (lambda x: [tf.pad(x, [[1, 0], [1, 2]], mode, 3) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")], f(2, 3)),
    "moves": (lambda x: (tf.tile(x, [2, 2]), tf.roll(x, [-1, 4], [0, 1]), tf.transpose(x), tf.reverse_sequence(x, [3, 2], 1), tf.repeat(x, 2, 1)), f(2, 3)),
    "shapes": (lambda x: (tf.reshape(x, [tf.shape(x)[0], -1]), tf.fill(tf.shape(x)[::2], 1.0), tf.size(x), tf.range(tf.shape(x)[0] // 100 + 2), tf.squeeze(x[:1])), f(2, 3, 2)),
    "ranges": (lambda x: (tf.range(x[0], 3.0, 0.75), tf.linspace(x[0], x[1], 4), tf.clip_by_value(x, -0.5, 0.5)), f(2)),
    "products": (lambda x: (tf.matmul(x, x[0], adjoint_a=True), tf.matmul(x[0], x[1], transpose_b=True), tf.linalg.cross(x[0], x[1])), f(2, 3, 3)),
    "diagonals": (lambda x: (tf.linalg.diag(x, k=-1, padding_value=5), tf.linalg.diag_part(x, k=1), tf.linalg.set_diag(x, [7, 8], k=1), tf.linalg.band_part(x, 0, 1), tf.linalg.tensor_diag(x[0])), f(2, 3)),
    "solvers": (lambda a, b: (tf.linalg.inv(a), tf.linalg.solve(a, b, True), tf.linalg.cholesky(tf.matmul(a, a, True))), matrices, f(2, 3, 2)),
    "triangular": (lambda a, b: [tf.linalg.triangular_solve(a, b, low, adj) for low in (True, False) for adj in (True, False)], f(3, 3, low=1), f(3, 2)),
    "complex": (lambda x: (tf.abs(x), tf.math.angle(x), tf.math.conj(x), tf.signal.fft2d(x), tf.signal.ifft(x), tf.matmul(x, x, adjoint_b=True)), z(2, 3)),
    "real fourier": (lambda x: (tf.signal.rfft(x, [8]), tf.signal.rfft2d(x, [2, 4]), tf.signal.irfft(tf.signal.rfft(x), [5]), tf.signal.irfft2d(tf.signal.rfft2d(x), [3, 4])), f(3, 5)),
    "stft": (lambda x: tf.abs(tf.signal.stft(x, 6, 3, 8)), f(16)),
    "branches": (lambda x: (tf.cond(x[0] > 0, lambda: x[1:], lambda: -x), tf.switch_case(tf.size(x), [lambda: x, lambda: 2 * x])), f(3)),
    "list": (running_sum, f(4, 2)),
    "list with a shape": (lambda x: running_sum(x, element_shape=[None]), f(4, 2)),
    "growing list": (growing, f(3, 2)),
    "stack": (push_and_pop, f(2, 3)),
    "map": (lambda x: tf.map_fn(lambda row: tf.scan(tf.add, row), x), f(2, 3)),
    "growing loop": (doubling, f(2, 3)),
    "layer gradients": (lambda x: [gradient(layer, x) for layer in (tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu)] + [gradient(lambda b: tf.nn.bias_add(x, b), x[0])], 4 * f(4, 3)),
    "filter gradients": (
        lambda x, w: [gradient(lambda w: tf.nn.conv2d(x, w, 2, "SAME"), w), gradient(lambda w: tf.nn.conv2d(x, w, 1, "VALID"), w), gradient(lambda w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), w)],
        f(2, 5, 4, 2, low=0), f(3, 2, 2, 3, low=0),
    ),
    "pool gradients": (
        lambda x: [gradient(lambda x, pool=pool, how=how: pool(x, *how), x) for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for how in ((2, 2, "VALID"), (3, 2, "SAME"))],
        f(1, 5, 6, 2).round(),
    ),
    "empty partition": (lambda x, ids: tf.dynamic_partition(x, ids, 3), f(4, 2), i(2, 0, 2, 0)),
    "assigned entry": (lambda x, k: [raw.TensorStridedSliceUpdate(input=x, begin=k, end=k + 1, strides=[1, 1], value=value, **masks) for value, masks in ((x[0, 0], {"shrink_axis_mask": 3}), (x[:, 0], {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}), (x[..., 0], {"ellipsis_mask": 1, "shrink_axis_mask": 2}))], f(2, 3, 4), i(1, -2)),
    "filters": (lambda x: [tf.image.resize(x, [3, 7], method, antialias=smooth) for method in ("bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic") for smooth in (True, False)], f(1, 8, 5, 1)),
    "shifted box": (lambda x: raw.ScaleAndTranslate(images=x, size=[4, 5], scale=[0.5, 1.5], translation=[1.0, -0.75], kernel_type="box"), f(1, 8, 5, 1)),
    "combined suppression": (
        lambda b, s: [tf.image.combined_non_max_suppression(b[:, :, :sets], s, each, 8, 0.2, 0.3, pad, not pad) for sets, each, pad in ((1, 2, False), (3, 2, True), (3, 9, False))],
        f(2, 6, 3, 4, low=-0.2, high=1.2), rng.permutation(36).reshape(2, 6, 3).astype(np.float32) / 36,
    ),
}  # fmt: skip

TYPES = {"bool": "i1", "uint8": "ui8", "int32": "i32", "int64": "i64", "float32": "f32", "float64": "f64", "complex64": "complex<f32>"}


def dense(x):
    x = np.asarray(x)
    text = f'"0x{x.tobytes().hex()}"' if x.dtype != bool else str(x.tolist()).lower()
    return f"dense<{text if x.size else ''}> : tensor<{''.join(f'{n}x' for n in x.shape)}{TYPES[x.dtype.name]}>"


def record(name, function, *inputs):
    traced = tf.function(function)
    want = tf.nest.flatten(traced(*inputs))
    text = tf.mlir.experimental.convert_function(traced.get_concrete_function(*inputs), "func.func(tf-executor-to-functional-conversion)")
    body = re.sub(r' \{device = ""\}', "", text.split("\n", 1)[1])
    listed = [", ".join(map(dense, values)) for values in (inputs, want)]
    return f'module attributes {{test.name = "{name}", test.inputs = [{listed[0]}], test.want = [{listed[1]}]}} {{\n{body}'


with open("cases.mlir.gz", "wb") as file:
    file.write(gzip.compress("// -----\n".join(record(name, *case) for name, case in CASES.items()).encode(), mtime=0))
