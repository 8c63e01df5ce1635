"""Builds standard architectures with seeded random weights, and converts them with TensorFlow's own converter."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import applications, layers

Recipe = Callable[[], keras.Model]


def classifier(make: Callable[..., keras.Model], size: int = 224, **options: bool) -> Recipe:
    return lambda: make(weights=None, input_shape=(size, size, 3), classifier_activation=None, **options)


def bert_mini() -> keras.Model:
    x = tokens = keras.Input((128, 256))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    return keras.Model(tokens, x)


def unet() -> keras.Model:
    x = image = keras.Input((128, 128, 3))
    skips = []
    for width in (16, 32, 64):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        skips.append(x)
        x = layers.MaxPool2D()(x)
    for skip in reversed(skips):
        x = layers.Concatenate()([layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x), skip])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def lstm() -> keras.Model:
    return keras.Sequential([keras.Input((50, 40)), layers.LSTM(128, return_sequences=True), layers.LSTM(128), layers.Dense(12)])


RECIPES: dict[str, Recipe] = {
    "bert_mini": bert_mini,
    "efficientnet_b0": classifier(applications.EfficientNetB0),
    "lstm": lstm,
    "mobilenet_v1": classifier(applications.MobileNet),
    "mobilenet_v2": classifier(applications.MobileNetV2),
    "mobilenet_v3_small": classifier(applications.MobileNetV3Small, include_preprocessing=False),
    "resnet50": classifier(applications.ResNet50),
    "unet": unet,
}

# Kernels are not tuned on these.
HELD_OUT: dict[str, Recipe] = {
    "densenet169": classifier(applications.DenseNet169, 128),
    "efficientnet_b2": classifier(applications.EfficientNetB2, 200),
    "mobilenet_v3_minimal": classifier(applications.MobileNetV3Large, 160, minimalistic=True, include_preprocessing=False),
    "resnet50_v2": classifier(applications.ResNet50V2, 150),
    "vgg16_features": lambda: applications.VGG16(weights=None, include_top=False, input_shape=(96, 96, 3)),
}


def enliven(model: keras.Model, samples: np.ndarray, random: np.random.Generator) -> None:
    """Gives a random network the activation ranges of a trained one."""
    for layer in model._flatten_layers():
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            for weight in layer.trainable_weights:
                weight.assign(random.uniform(0.5, 1.0, weight.shape))
        elif getattr(layer, "bias", None) is not None:
            layer.bias.assign(random.normal(0, 0.05, layer.bias.shape))
    model(samples, training=True)


def build(folder: Path, name: str, recipe: Recipe) -> None:
    """Writes NAME_f32.tflite and, where TensorFlow can quantize the model, NAME_int8.tflite, unless they are there."""
    if (folder / f"{name}_f32.tflite").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    random, model = np.random.default_rng(0), recipe()
    samples = random.uniform(-1, 1, (8, *model.input_shape[1:])).astype(np.float32)
    enliven(model, samples, random)
    with tempfile.TemporaryDirectory() as saved, contextlib.redirect_stdout(io.StringIO()):
        model.export(saved, input_signature=[tf.TensorSpec(samples[:1].shape, name="x")])
        if not any(isinstance(layer, layers.RNN) for layer in model.layers):
            converter = tf.lite.TFLiteConverter.from_saved_model(saved)
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
            (folder / f"{name}_int8.tflite").write_bytes(converter.convert())
        (folder / f"{name}_f32.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(saved).convert())
