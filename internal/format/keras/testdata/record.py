"""Saves small Keras models, with inputs and Keras' results, in models.zip. Run it in this folder."""

import io
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
from keras import layers as L
from keras import ops

rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)


def side_by_side(shape, *makers, dtype="float32"):
    x = keras.Input(shape, dtype=dtype, name="x")
    return keras.Model(x, keras.tree.flatten([make(x) for make in makers]))


def activations():
    names = ["relu", "relu6", "sigmoid", "tanh", "elu", "selu", "softplus", "softsign", "softmax", "log_softmax", "exponential", "silu", "hard_sigmoid", "hard_silu", "gelu", "leaky_relu", "celu", "mish", "hard_tanh", "log_sigmoid", "tanh_shrink", "soft_shrink", "hard_shrink", "sparse_sigmoid", "squareplus", "glu"]
    return side_by_side(
        (3, 4), *map(L.Activation, names), L.ReLU(0.8, 0.1, 0.2), L.ReLU(6), L.ELU(0.5), L.LeakyReLU(0.1), L.Softmax([1, 2]),
        L.PReLU(shared_axes=[1]), L.Dense(2, L.LeakyReLU(0.3)), L.EinsumDense("abc,cde->abde", (3, 2, 3), "relu", "d"),
    )  # fmt: skip


def sequences():
    return side_by_side(
        (6, 4), L.Conv1D(2, 3, padding="causal", dilation_rate=2), L.Conv1D(2, 2, 2, groups=2), L.DepthwiseConv1D(3, depth_multiplier=2),
        L.SeparableConv1D(2, 3, padding="same"), L.Conv1DTranspose(2, 3, 2), L.MaxPool1D(), L.AvgPool1D(3, 2, "same"),
        L.GlobalMaxPool1D(), L.ZeroPadding1D((1, 2)), L.Cropping1D((1, 0)), L.UpSampling1D(), L.Permute((2, 1)), L.Reshape((-1, 3)),
        L.LayerNormalization(), L.LayerNormalization(axis=[1, 2], center=False), L.GroupNormalization(2), L.UnitNormalization(),
        L.RMSNormalization(), L.TimeDistributed(L.Dense(2)), L.SpectralNormalization(L.Dense(2)), L.AdaptiveAveragePooling1D(4),
        lambda x: L.RepeatVector(2)(L.Flatten()(x)), lambda x: L.Dot(2, normalize=True)([x, x]), lambda x: L.Dot((1, 1))([x, x[:, :, 0]]),
        lambda x: L.Average()([x, L.Subtract()([x * x, x[:, 0]])]), L.Discretization([0, 0.5]),
    )  # fmt: skip


def images():
    return side_by_side(
        (6, 5, 3), L.Conv2D(2, 3, 2, "same", activation="relu"), L.DepthwiseConv2D(2, dilation_rate=2), L.SeparableConv2D(2, 2, 2),
        L.Conv2DTranspose(2, 3, 2, "same"), L.Conv2DTranspose(1, 2, 3), L.Conv2DTranspose(1, 3, 2, output_padding=1), L.AvgPool2D(2),
        L.MaxPool2D(3, 1, "same"), L.GlobalAvgPool2D(keepdims=True), L.GlobalMaxPool2D("channels_first"), L.BatchNormalization(),
        L.BatchNormalization(1, scale=False), L.ZeroPadding2D(((0, 1), (1, 0))), L.Cropping2D(1, "channels_first"), L.UpSampling2D((1, 2)),
        L.UpSampling2D(interpolation="bilinear"), L.Resizing(3, 4), L.Resizing(2, 4, crop_to_aspect_ratio=True), L.CenterCrop(3, 2),
        L.Rescaling([1, 2, 3], -1), L.Normalization(mean=[1, 2, 3], variance=[2, 3, 4]), L.Flatten("channels_first"), L.RandomFlip(),
        L.Dropout(0.5), L.ConvLSTM1D(2, 3, return_sequences=True), L.RandomZoom(0.2),
    )  # fmt: skip


def volumes():
    return side_by_side((3, 4, 3, 2), L.Conv3D(2, 2), L.Conv3DTranspose(1, 2, 2), L.MaxPool3D(), L.UpSampling3D((1, 2, 1)))


def recurrent():
    def resumed(x):
        _, *states = L.LSTM(2, return_state=True)(x)
        return L.LSTM(2)(x, initial_state=states)

    return side_by_side(
        (4, 3), L.LSTM(2), L.LSTM(2, return_sequences=True, go_backwards=True, use_bias=False), L.GRU(2, return_sequences=True),
        L.GRU(2, reset_after=False), L.SimpleRNN(2, "relu"), L.Bidirectional(L.LSTM(2, return_sequences=True)), resumed,
        L.Bidirectional(L.GRU(2, return_state=True), "sum"), L.RNN([L.GRUCell(3), L.LSTMCell(2)]),
    )  # fmt: skip


def attention():
    return side_by_side(
        (4, 3), lambda x: L.MultiHeadAttention(2, 2, 3)(x, x[:, 1:]), lambda x: L.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True),
        lambda x: L.MultiHeadAttention(1, 2, use_bias=False)(query=x, value=x, key=-x, return_attention_scores=True),
        lambda x: L.GroupQueryAttention(2, 4, 2)(x, x), lambda x: L.Attention(True)([x, x], use_causal_mask=True),
        lambda x: L.AdditiveAttention()([x, x, -x]), lambda x: L.MultiHeadAttention(1, 2, sliding_window=2, use_gate=True)(x, x),
    )  # fmt: skip


def masked():
    def branches(x):
        x = L.Embedding(3, 2, mask_zero=True)(x)
        attended = L.Add()([x, L.MultiHeadAttention(1, 2)(x, x)])
        again = L.MultiHeadAttention(1, 2)(attended, attended)
        return [L.GRU(2, return_sequences=True)(x), L.GlobalAvgPool1D()(attended), L.Attention()([x, x]), again]

    def weighed(x):
        x = L.Embedding(3, 2, mask_zero=True)(x)
        return L.Attention()([x, x])

    return side_by_side((5,), branches, weighed, dtype="int32")


def masked_sequential():
    both = L.Bidirectional(L.LSTM(2, return_sequences=True))
    return keras.Sequential([keras.Input((None,), dtype="int32"), L.Embedding(3, 2, mask_zero=True), L.Dropout(0.1), both, L.LSTM(2)])


def operations():
    return side_by_side(
        (4, 3), lambda x: [2 - x, x / 3, x**2, abs(x), x > 0, ops.where(x > 0, x, 0.5), ops.clip(x, -0.2, np.inf), ops.cast(x * 3, "int32") * 0.5],
        lambda x: [x[..., ::-1], x[:, -1], x[:, None, 1:3], ops.mean(x, 1), ops.std(x, (1, 2), True), ops.argmax(x, -1), ops.cumsum(x, 1)],
        lambda x: [ops.reshape(x, (-1, 12)), ops.transpose(x, (0, 2, 1)) @ x, ops.concatenate([x, x], 1), ops.stack([x, x], -1), ops.split(x, [1, 3], 1)],
        lambda x: [ops.gelu(x), ops.softmax(x, 1), ops.pad(x, ((0, 0), (1, 0), (0, 2))), ops.repeat(x, 2, 1), ops.tile(x, 2), ops.take(x, [-1, 0], 2)],
        lambda x: [ops.einsum("bij,bkj->bik", x, x), ops.top_k(x, 2), ops.normalize(x), x + np.arange(3, dtype="float32"), ops.unstack(x, axis=2)],
    )  # fmt: skip


def nested():
    shared, x = L.Dense(3), keras.Input((3,))
    inner = keras.Model(x, [L.BatchNormalization()(shared(x)), L.Dense(3)(x)])
    stack = keras.Sequential([keras.Input((3,)), L.Dense(3), L.BatchNormalization(), L.Dense(3)])
    b, a = keras.Input((3,), name="b"), keras.Input((3,), name="a")
    first, second = inner(stack(shared(a)))
    return keras.Model([b, a], [inner(stack(b * first))[1], shared(second) + 1, stack(a)])


def stateful():
    return keras.Sequential([keras.Input((4, 3), 2), L.LSTM(2, stateful=True)])


def with_lambda():
    return keras.Sequential([keras.Input((3,)), L.Lambda(lambda x: x, name="twice"), Custom(name="mine")])


class Custom(L.Layer):
    def call(self, x):
        return x


def sample(spec):
    shape = [n or (5 if axis else 2) for axis, n in enumerate(spec.shape)]
    return (rng.integers(0, 3, shape) if spec.dtype == "int32" else rng.uniform(-1.5, 1.5, shape)).astype(spec.dtype)


def add(archive, name, model):
    for weight in model.weights:
        weight.assign(rng.uniform(0.25 if "variance" in weight.name else -1, 1, weight.shape).round(1))
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, name))
        archive.write(Path(scratch, name), name)
    inputs = [sample(spec) for spec in model.inputs]
    outputs = keras.tree.flatten(model(inputs if len(inputs) > 1 else inputs[0], training=False))
    arrays = io.BytesIO()
    np.savez(arrays, *inputs, *outputs)
    archive.writestr(name + ".npz", arrays.getvalue())


with zipfile.ZipFile("models.zip", "w", zipfile.ZIP_DEFLATED) as models:
    for make in (activations, sequences, images, volumes, recurrent, attention, masked, masked_sequential, operations, nested, stateful, with_lambda):
        add(models, make.__name__ + ".keras", make())
    for make in (recurrent, attention, masked_sequential, nested):
        add(models, make.__name__ + ".h5", make())
