import inspect
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cnnspec
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, OPTIMIZERS, TRAIN_FORMS
from cnnspec.compiler.settings.reading import parse_augment, parse_setting, settings_text
from cnnspec.compiler.settings.values import Augment, Choice, EarlyStop, TrainSettings
from cnnspec.errors import UsageError
from cnnspec.runtime.framework import keras


def test_every_field_has_a_form():
    assert list(TRAIN_FORMS) == [field.name for field in fields(TrainSettings)]
    assert list(AUGMENT_FORMS) == [field.name for field in fields(Augment)]


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"muon", "ridge"}))
def test_an_optimizers_options_are_kerass(name):
    theirs = set(inspect.signature(type(keras.optimizers.get(name))).parameters)
    theirs -= {"name", "kwargs", "loss_scale_factor", "gradient_accumulation_steps"}
    assert set(OPTIMIZERS[name].by_key) - {"lr"} == theirs


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("optimizer", "Adam learning_rate=1e-3", Choice("adam", {"lr": 0.001})),
        ("optimizer", "sgd(momentum=0.9) nesterov", Choice("sgd", {"momentum": 0.9, "nesterov": True})),
        ("schedule", "step every=3 factor=1/2", Choice("step", {"every": 3, "factor": 0.5})),
        *[("early_stop", "", EarlyStop()), ("early_stop", "3 val_accuracy", EarlyStop(3, "val_accuracy"))],
        *[
            ("validation", "0", 0.0),
            ("epochs", "1k", 1000),
            ("fit", "PAD", "pad"),
            ("data", "a b; c", "a b; c"),
        ],
    ],
)
def test_a_flag(name, text, value):
    assert parse_setting(name, text) == value


@pytest.mark.parametrize(
    ("name", "text"), [("epochs", "0"), ("epochs", "1; seed 2"), ("optimizer", "adam rho=1")]
)
def test_a_bad_flag(name, text):
    with pytest.raises(UsageError):
        parse_setting(name, text)


@pytest.mark.parametrize(
    "path", ["mnist", "photos/train", "./x.npz", "~/2024-05", r"C:\new\é", "007", "1/2", "true"]
)
def test_a_path_needs_no_quotes(path):
    assert cnnspec.parse(f"relu; train {{ data {path} }}").train.data == path


def test_augment():
    assert (
        parse_augment("flip; shift 4")
        == parse_augment("augment { flip; shift 4 }")
        == Augment("horizontal", 4)
    )


shares = st.floats(0, 1, exclude_max=True)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.builds(
        TrainSettings,
        data=st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1),
        optimizer=st.builds(
            Choice, st.just("sgd"), st.fixed_dictionaries({"momentum": shares, "nesterov": st.booleans()})
        ),
        early_stop=st.builds(EarlyStop, patience=st.integers(0, 99), min_delta=shares),
        label_smoothing=shares,
        seed=st.integers(0, 2**32 - 1),
        fit=st.sampled_from([None, "pad"]),
    ),
    st.none() | st.builds(Augment, flip=st.sampled_from([None, "both"]), zoom=shares),
)
def test_written_settings_read_back_exactly(train, augment):
    network = cnnspec.parse("relu\n" + settings_text(train, augment))
    assert (network.train, network.augment) == (train, augment)
