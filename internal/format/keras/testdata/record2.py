"""Like record.py for Keras 2, from the package tf-keras: writes models2.zip."""

import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers as L

rng = np.random.default_rng(0)


def tensorflow_ops():
    x = keras.Input((4, 3))
    hard = L.ReLU(6.0)(x + 3.0) * (1 / 6)
    return keras.Model(x, [
        L.Multiply()([x, hard]), 1 - x / 2, x * hard, tf.reduce_mean(x, axis=1, keepdims=True), tf.concat([x, hard], -1), x[:, 1:, 0],
        tf.reshape(x, [-1, 12]), tf.transpose(x, [0, 2, 1]), tf.nn.gelu(x), tf.matmul(x, hard, transpose_b=True), *tf.split(x, [1, 3], 1),
        tf.expand_dims(x, 1), x[..., None, ::2], tf.pad(x, [[0, 0], [1, 0], [0, 1]]),
        L.Activation("hard_sigmoid")(x), L.LeakyReLU(0.1)(x), L.ThresholdedReLU(0.5)(x), L.Dense(2, "swish")(x), L.LayerNormalization()(x),
        L.Normalization()(x), L.Conv1DTranspose(2, 3, 2, "same", output_padding=1)(x), L.Dot(2, normalize=True)([x, hard]),
    ])  # fmt: skip


def sequences():
    ids = keras.Input((5,), dtype="int32")
    x = L.Embedding(3, 2, mask_zero=True)(ids)
    _, *states = L.LSTM(2, return_state=True)(x)
    attended = L.Add()([x, L.MultiHeadAttention(2, 2)(x, x)])
    return keras.Model(ids, [
        L.LSTM(2, return_sequences=True)(x, initial_state=states), L.Bidirectional(L.GRU(2, return_sequences=True))(x),
        L.MultiHeadAttention(1, 2)(attended, attended, use_causal_mask=True), L.GlobalAvgPool1D()(attended), L.Attention()([x, x]),
    ])  # fmt: skip


def nested():
    x = keras.Input((3,))
    inner = keras.Model(x, L.Dense(3)(L.BatchNormalization()(L.Dense(3, trainable=False)(x))))
    stack = keras.Sequential([L.Dense(3, input_shape=(3,)), L.BatchNormalization(), inner])
    deferred, a = keras.Sequential([L.Dense(3)]), keras.Input((3,))
    return keras.Model(a, deferred(stack(deferred(stack(a)))))


def sequential():
    return keras.Sequential([L.Conv2D(2, 3, input_shape=(5, 5, 1)), L.UpSampling2D(), L.RandomFlip(), L.Flatten(), L.Dense(2, "softmax")])


with zipfile.ZipFile("models2.zip", "w", zipfile.ZIP_DEFLATED) as archive, tempfile.TemporaryDirectory() as scratch:
    for make, suffix in [(m, ".h5") for m in (tensorflow_ops, sequences, nested, sequential)] + [(sequences, ".keras"), (nested, ".keras")]:
        model, name, arrays = make(), f"keras2_{make.__name__}{suffix}", io.BytesIO()
        model.set_weights([rng.uniform(0.25 if "variance" in w.name else -1, 1, w.shape).round(1) for w in model.weights])
        model.save(Path(scratch, name))
        archive.write(Path(scratch, name), name)
        shape, dtype = (2, *model.input_shape[1:]), model.input.dtype.name
        sample = (rng.integers(0, 3, shape) if dtype == "int32" else rng.uniform(-3, 3, shape)).astype(dtype)
        np.savez(arrays, sample, *tf.nest.flatten(model(sample, training=False)))
        archive.writestr(name + ".npz", arrays.getvalue())
