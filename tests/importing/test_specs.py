"""What the imported spec says, and what is refused."""

import json

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.editing import format_text
from cnnspec.importing.sources import ModelError
from cnnspec.runtime.framework import keras
from tests.importing.models import assert_round_trip, statements

layers = keras.layers


def chain(*parts, shape=(8, 8, 4)):
    return keras.Sequential([keras.Input(shape), *parts])


def graph(wire, shape=(8, 8, 4)):
    inputs = keras.Input(shape)
    return keras.Model(inputs, wire(inputs))


@pytest.mark.parametrize(
    "text",
    [
        "conv 8 3x3 same bn relu stride=2; pool min 2 same; pool global avg; dropout 0.25; dense 3 softmax",
        "repeat 3 { conv 4 3x3 same relu; dropout 0.1 spatial }",
        "repeat 2 { repeat 2 { conv 4 1x1 relu }; pool max 2 }",
        "residual relu { conv 8 3x3 same bn relu stride=2; conv 8 3x3 same bn }",
        "residual leaky_relu 0.1 { dwconv 3x3 same }",
        "concat { branch { conv 2 1x1 }; branch { }; branch { pool max 3 same stride=1 } }",
        "add { branch { conv 8 3x3 same; pool max 2 }; branch { conv 8 3x3 same stride=2 } }",
        "conv 4 1x1 as x1; conv 4 3x3 same as x2; add x1; multiply x2 input",
        "conv 4 3x3 init=he_normal bias_init=constant(value=0.1) l2=1e-5 constraint=unit_norm(axis=0)",
        "conv 4 3x3 activity_l2=0.01; relu",
        "rescale 1/127.5 offset=-1; pad before=1x0 after=2; crop 1; upsample 2 bilinear; resize 5x6",
        "block unit(filters, stride=1) { residual { conv filters 1x1 relu stride=stride; "
        "conv (2 * filters) 1x1 } }; unit 2; repeat 2 { unit 4 }; unit 8 stride=2",
    ],
)
def test_a_tidy_spec_comes_back_word_for_word(text):
    network = assert_round_trip(cnnspec.compile(f"input 8x8x4; {text}"))
    assert statements(network) == text
    assert format_text(network.source) == network.source


def test_keras_habits():
    model = chain(
        layers.Normalization(mean=[1, 2, 3, 4], variance=[4, 4, 16, 16]),
        keras.Sequential([layers.Conv2D(4, 3, activation=layers.LeakyReLU(0.1)), layers.Identity()]),
        layers.Dense(6, activation=keras.activations.swish),
        layers.ReLU(6),
        layers.GroupNormalization(-1),
        layers.Softmax(),
    )
    assert statements(assert_round_trip(model)) == (
        "rescale (0.5, 0.5, 0.25, 0.25) offset=(-0.5, -1, -0.75, -1); conv 4 3x3 leaky_relu 0.1; "
        "conv 6 1x1 silu; relu6; groupnorm 6; softmax"
    )


def test_operators_nested_models_and_a_shared_activation():
    relu, base = layers.ReLU(), graph(lambda x: layers.Conv2D(4, 1)(x))

    def wire(x):
        x = relu(base(x / 2 - 1))
        return relu(x + layers.Conv2D(4, 3, padding="same")(x))

    assert statements(assert_round_trip(graph(wire))) == (
        "rescale 0.5; rescale 1 offset=-1; conv 4 1x1 relu; residual relu { conv 4 3x3 same }"
    )


def test_a_join_may_take_a_tuple():
    assert_round_trip(graph(lambda x: layers.Concatenate()((x, layers.ReLU()(x)))))


def test_like_branches_get_their_own_weights():
    def wire(x):
        first, second, third = (layers.Conv2D(4, 1)(x) for _ in range(3))
        return layers.Concatenate()([third, layers.Add()([second, layers.ReLU()(first)]), first])

    assert_round_trip(graph(wire))


def test_random_layers_become_augment_and_seeds_are_mentioned():
    model = chain(
        layers.RandomFlip("horizontal"),
        layers.RandomRotation(0.1),
        layers.RandomZoom(0.2),
        layers.RandomTranslation(0.25, 0.25),
        layers.RandomContrast(0.3),
        layers.RandomBrightness(0.4),
        layers.Dropout(0.5, seed=1),
    )
    network = cnnspec.from_keras(model)
    assert statements(network) == (
        "augment { flip; rotate 36; zoom 0.2; shift 2; contrast 0.3; brightness 0.4 }; dropout 0.5"
    )
    assert "seeds are left out" in network.source


class Dense(layers.Layer):
    def call(self, x):
        return x


def twice(layer):
    return graph(lambda x: layer(layer(x)))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (
            lambda: chain(
                layers.Conv2DTranspose(2, 3, dilation_rate=2, name="up"), layers.GaussianNoise(0.1)
            ),
            "(?s)`up`.*GaussianNoise",
        ),
        (lambda: chain(layers.Lambda(lambda x: x)), "Lambda.*Python code"),
        (lambda: chain(Dense()), "not a stock Keras layer"),
        (lambda: chain(layers.Conv1D(2, 3, padding="causal"), shape=(8, 2)), "padding=causal"),
        (lambda: chain(layers.Conv2D(2, 3, data_format="channels_first")), "data_format=channels_first"),
        (lambda: chain(layers.Conv2D(2, 3, dtype="float64")), "dtype=float64"),
        (lambda: chain(layers.Conv2D(2, 3, activation=lambda x: x)), "activation="),
        (
            lambda: chain(layers.Dense(2, kernel_initializer="identity"), shape=(2,)),
            "kernel_initializer=Identity",
        ),
        (lambda: chain(layers.Dense(2, lora_rank=1), shape=(2,)), "lora_rank=1"),
        (lambda: chain(layers.BatchNormalization(axis=1)), "axis=1"),
        (lambda: chain(layers.BatchNormalization(gamma_regularizer="l2")), "gamma_regularizer=L2"),
        (lambda: chain(layers.ReLU(max_value=2, negative_slope=0.1)), "negative_slope=0.1"),
        (lambda: chain(layers.Resizing(4, 4, crop_to_aspect_ratio=True)), "crop_to_aspect_ratio"),
        (lambda: chain(layers.SeparableConv2D(2, 3, depthwise_regularizer="l2")), "pointwise_regularizer"),
        (lambda: chain(layers.Conv2D(2, 3), layers.RandomFlip()), "comes after other layers"),
        (lambda: graph(lambda x: x + layers.RandomFlip()(x)), "one of several paths"),
        (lambda: graph(lambda x: layers.Concatenate(axis=1)([x, x])), "axis=1"),
        (lambda: graph(lambda x: layers.Add()([layers.ReLU()(x), np.ones((1, 8, 8, 4))])), "a constant"),
        (lambda: graph(lambda x: layers.Multiply()((x, x, keras.ops.ones((1, 8, 8, 4))))), "a constant"),
        (lambda: graph(lambda x: keras.ops.softmax(x, axis=None)), "axis=None"),
        (lambda: graph(lambda x: keras.ops.reshape(x, (-1, 256))), "newshape"),
        (lambda: chain(layers.Conv2D(2, 3, activation=layers.ReLU(max_value=0))), "activation=ReLU"),
        (lambda: graph(lambda x: layers.Dropout(0.5)(x, training=True)), "training=True"),
        (lambda: graph(lambda x: [layers.ReLU()(x), layers.ELU()(x)]), "2 outputs"),
        (lambda: twice(layers.Conv2D(4, 1, name="tied")), "`tied`.*shares no weights"),
        (lambda: twice(chain(layers.Conv2D(4, 1))), "shares no weights"),
        (lambda: chain(layers.ReLU(), shape=(None, None, 3)), r"\?x\?x3.*--input"),
    ],
)
def test_what_cannot_be_expressed_is_named(make, named):
    with pytest.raises(ModelError, match=named):
        cnnspec.from_keras(make())


def test_an_open_input_is_given():
    model = chain(layers.Conv2D(2, 3), shape=(None, None, 3))
    network = cnnspec.from_keras(model, input="9x9x3")
    assert network.output_shape == (7, 7, 2)
    rebuilt = cnnspec.compile(network)
    cnnspec.copy_weights(model, rebuilt)
    np.testing.assert_array_equal(rebuilt.get_weights()[0], model.get_weights()[0])
    with pytest.raises(ModelError, match="not 9x9x1"):
        cnnspec.from_keras(model, input="9x9x1")


def test_weights_that_do_not_fit_change_nothing():
    source, target = (cnnspec.compile(f"input 4; dense 3; dense {units}") for units in (2, 5))
    before = target.get_weights()[0]
    with pytest.raises(ModelError, match="dense_1"):
        cnnspec.copy_weights(source, target)
    np.testing.assert_array_equal(target.get_weights()[0], before)


def test_a_layers_name_cannot_reach_the_spec_or_the_terminal():
    saved = json.loads(chain(layers.ReLU()).to_json())
    layer = saved["config"]["layers"][1]
    layer["config"]["name"] = 'x\nuse "secret"\x1b[2J'
    assert statements(cnnspec.from_keras(json.dumps(saved))) == "relu"
    layer["class_name"] = "Odd"
    with pytest.raises(ModelError) as raised:
        cnnspec.from_keras(json.dumps(saved))
    assert "\x1b" not in str(raised.value)
