"""What transfer learning saves: frozen layers, nested bases and ConvNeXt's own layers."""

import json
import random

import pytest

import cnnspec
from cnnspec.compiler.editing import format_text
from cnnspec.runtime.framework import keras
from tests.importing.models import assert_round_trip, statements
from tests.importing.test_specs import chain, graph

layers = keras.layers


@pytest.mark.parametrize(
    "text",
    [
        "rescale 0.5; frozen { repeat 2 { conv 4 3x3 same bn relu; pool max 2 } }; pool global avg; dense 2",
        "frozen { conv 4 1x1 }; batchnorm; conv 4 1x1; frozen { batchnorm }",
        "residual relu { frozen { conv 8 3x3 same } }",
        "frozen { residual relu { conv 8 3x3 same } }",
        "add { branch { frozen { conv 8 3x3 same }; conv 8 1x1 }; branch { frozen { conv 8 1x1 } } }",
        "frozen { conv 4 1x1 }; as x1; conv 4 3x3 same as x2; add x1; multiply x2 input",
        "frozen { conv 4 1x1 as x1; conv 4 3x3 same as x2; add x1; multiply x2 input }; conv 2 1x1",
        "block unit(filters) { residual { conv filters 1x1 relu; conv 4 1x1 } }; "
        "frozen { unit 2; repeat 2 { unit 4 } }; unit 8",
    ],
)
def test_frozen_layers_come_back_word_for_word(text):
    network = assert_round_trip(cnnspec.compile(f"input 8x8x4; {text}"))
    assert statements(network) == text
    assert format_text(network.source) == network.source


def test_any_layers_may_be_frozen():
    model = cnnspec.compile(
        "input 8x8x4; conv 4 1 bn prelu; residual relu { conv 8 3 same bn relu; conv 8 1 bn }\n"
        "add { branch { conv 4 1 bn relu }; branch { conv 4 1 bn relu } }\n"
        "conv 4 1 as a; conv 4 3 same bn as b; add a; multiply b input; dense 2"
    )
    generator = random.Random(0)
    for _ in range(10):
        for layer in model.layers:
            layer.trainable = generator.random() < 0.4
        assert_round_trip(model)


def test_the_tutorials_model():
    base = keras.applications.MobileNetV2((32, 32, 3), alpha=0.35, include_top=False, weights=None)
    base.trainable = False
    augmentation = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.2)])

    def wire(x):
        x = base(keras.applications.mobilenet_v2.preprocess_input(augmentation(x)), training=False)
        return layers.Dense(1)(layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x)))

    network = cnnspec.from_keras(graph(wire, (32, 32, 3)))
    assert network.trainable_params == 1281
    assert statements(network).count("frozen") == 1
    assert statements(network).endswith("}; pool global avg; dropout 0.2; dense 1")
    assert "block unit" in network.source


def test_a_layer_of_a_frozen_base_may_train():
    base = chain(layers.Conv2D(4, 1), layers.Conv2D(2, 1))
    base.trainable = False
    base.layers[1].trainable = True
    assert statements(assert_round_trip(graph(base))) == "frozen { conv 4 1x1 }; conv 2 1x1"


@pytest.mark.parametrize(("version", "obeyed"), [("3.13.2", False), ("3.16.0", True), (None, True)])
def test_training_false_means_what_it_did_in_that_keras(version, obeyed):
    base = chain(layers.BatchNormalization(), layers.Dropout(0.5))
    saved = json.loads(graph(lambda x: layers.Dropout(0.1)(base(x, training=False))).to_json())
    network = cnnspec.from_keras(json.dumps(saved | {"keras_version": version}))
    assert statements(network) == "batchnorm; " + "dropout 0.5; " * (not obeyed) + "dropout 0.1"
    assert ("updates its statistics" in network.source) == obeyed


def test_convnexts_own_layers():
    from keras.src.applications.convnext import ConvNeXtBlock

    model = graph(ConvNeXtBlock(4, drop_path_rate=0.1, layer_scale_init_value=0.5, name="block"))
    assert statements(assert_round_trip(model)) == (
        "residual { conv 4 7x7 same groups=4; layernorm epsilon=1e-6; conv 16 1x1 gelu; conv 4 1x1; "
        "layerscale 0.5; dropout 0.1 samples }"
    )
