"""The specs in specs/, against published counts and against models written straight in Keras."""

from pathlib import Path

import pytest

import cnnspec
from cnnspec.runtime.framework import keras

SPECS = Path(__file__).parents[2] / "specs"
layers = keras.layers


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.cnn")), ids=lambda path: path.name)
def test_no_example_has_a_warning(path):
    assert cnnspec.load(path).diagnostics == ()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[("cifar10-three-conv", 356_810), ("mnist-lenet5", 61_706), ("cifar10-two-conv", 167_562)],
        *[("cifar10-deep-head", 76_062), ("mnist-wide", 3_274_634), ("mnist-mlp", 898_510)],
        *[("resnet50", 25_636_712), ("vgg16", 138_357_544), ("mobilenet-v2", 3_538_984)],
    ],
)
def test_published_counts(name, params):
    assert cnnspec.load(SPECS / f"{name}.cnn").total_params == params


def normed(x, filters, size, stride=1):
    return layers.BatchNormalization()(layers.Conv2D(filters, size, stride, "same", use_bias=False)(x))


def unit(x, filters, stride, gate=lambda y: y):
    y = gate(normed(normed(x, filters, 3, stride), filters, 3))
    return layers.Add()([y, x if stride == 1 else normed(x, filters, 1, stride)])


def resnet20(x):
    x = normed(x, 16, 3)
    for index in range(9):
        x = unit(x, 16 << index // 3, 2 if index in (3, 6) else 1)
    return x


def inception(x):
    x = normed(x, 32, 3)
    for n in (16, 32, 48):
        x = layers.MaxPooling2D()(x)
        wide, wider = normed(normed(x, n, 1), 2 * n, 3), normed(normed(x, n // 4, 1), n // 2, 5)
        pooled = normed(layers.MaxPooling2D(3, 1, "same")(x), n // 2, 1)
        x = layers.Concatenate()([normed(x, n, 1), wide, wider, pooled])
    return x


def densenet(x):
    x = layers.Conv2D(24, 3, padding="same", use_bias=False)(x)
    for stage in range(3):
        if stage:
            x = layers.AveragePooling2D(2)(layers.Conv2D(x.shape[-1] // 2, 1, use_bias=False)(x))
        for _ in range(4):
            new = layers.Conv2D(12, 3, padding="same", use_bias=False)(layers.BatchNormalization()(x))
            x = layers.Concatenate()([x, new])
        x = layers.BatchNormalization()(x)
    return x


def squeeze_excite(x):
    def gate(y):
        squeezed = layers.Dense(y.shape[-1] // 8)(layers.GlobalAveragePooling2D()(y))
        return layers.Multiply()([y, layers.Dense(y.shape[-1])(squeezed)])

    x = normed(x, 16, 3)
    for filters in (32, 64, 128):
        x = unit(x, filters, 2, gate)
    return x


def classifier(body):
    def build(weights):
        images = keras.Input((32, 32, 3))
        return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(body(images))))

    return build


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("resnet20", classifier(resnet20)),
        ("inception-small", classifier(inception)),
        ("densenet-small", classifier(densenet)),
        ("squeeze-excite-small", classifier(squeeze_excite)),
        ("resnet50", keras.applications.ResNet50),
        ("vgg16", keras.applications.VGG16),
        ("mobilenet-v2", keras.applications.MobileNetV2),
    ],
)
def test_the_weights_are_those_of_an_independent_keras_model(name, build):
    # In this scope, weights get shapes but no values.
    with keras.StatelessScope(initialize_variables=False):
        theirs = sorted((tuple(weight.shape), weight.trainable) for weight in build(weights=None).weights)
    ours = [weight for node in cnnspec.load(SPECS / f"{name}.cnn").layers for weight in node.weights]
    assert sorted((weight.shape, weight.trainable) for weight in ours) == theirs
