"""Models come back with the same parameters and, given the same weights, the same outputs."""

import pytest

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.layers.registry import BUILT_IN
from cnnspec.runtime.framework import keras
from tests.importing.models import assert_round_trip
from tests.importing.round_trips import APPLICATIONS, survives

STRUCTURE = {
    "VGG16": "repeat 3 { conv 256 3x3 same relu }",
    "ResNet50": "repeat 5 { unit 256 }",
    "MobileNetV2": "residual {",
    "DenseNet121": "repeat 24 {",
    "EfficientNetB0": "dropout rate samples",
    "InceptionV3": "bn relu scale=false",
    "Xception": "repeat 8 {",
    "ConvNeXtTiny": "layerscale",
}


@pytest.mark.parametrize(("name", "side"), APPLICATIONS.items())
def test_keras_applications(name, side):
    make = getattr(keras.applications, name)
    model = make(weights=None, input_shape=(side, side, 3), classes=5, classifier_activation=None)
    text = assert_round_trip(model, largest_input=255).source
    assert STRUCTURE[name] in text
    assert " as " not in text
    assert len(text.splitlines()) < 130


def test_random_specs():
    assert sum(survives(seed) for seed in range(80)) > 40


@pytest.mark.parametrize("text", [text for kind in BUILT_IN for text in kind.examples])
def test_every_kind_has_its_way_back(text):
    def weighted_calls(network):
        calls = [step.call for step in lower(network).steps]
        return [
            (call.target, call.options.keys())
            for call in calls
            if "Conv" in call.target or "Dense" in call.target
        ]

    imported = assert_round_trip(cnnspec.compile(text))
    assert weighted_calls(imported) == weighted_calls(cnnspec.parse(text))
