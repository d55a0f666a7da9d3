from dataclasses import dataclass

import pytest

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.errors import UsageError
from cnnspec.layers import registry


@pytest.fixture(autouse=True)
def forget_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_layers", registry.layer_words())


@dataclass(frozen=True)
class Noise(cnnspec.Layer):
    word = "gaussian"
    stddev: float
    seed: int = 1

    def lower(self, shape):
        return [cnnspec.Call("layers.GaussianNoise", {"stddev": self.stddev, "seed": self.seed})]


def test_a_plain_dataclass_becomes_a_statement():
    cnnspec.register_layer(Noise)
    (step,) = lower(cnnspec.parse("gaussian 0.1 seed=3")).steps
    assert (step.name, step.call.options, step.output_shape) == (
        "gaussian",
        {"stddev": 0.1, "seed": 3},
        (32, 32, 3),
    )


def test_a_registered_kind_gets_suggestions_and_checks():
    cnnspec.register_layer(Noise)
    found = cnnspec.check("gausian 0.1\ngaussian\ngaussian 0.1 seed=0.5").diagnostics
    assert [error.code for error in found] == ["unknown-statement", "missing-argument", "bad-value"]
    assert "`gaussian`" in found[0].help


@pytest.mark.parametrize("word", ["conv", "repeat", "Upper", "two words"])
def test_a_word_that_is_taken_or_unwritable_is_refused(word):
    with pytest.raises(UsageError, match="cannot name a layer"):
        cnnspec.register_layer(type("Other", (Noise,), {"word": word}))


@pytest.mark.parametrize("members", [{"word": "idle"}, {"lower": Noise.lower}])
def test_a_kind_needs_a_word_and_a_lowering(members):
    with pytest.raises(UsageError, match="must have a `word` and a `lower`"):
        cnnspec.register_layer(dataclass(frozen=True)(type("Partial", (cnnspec.Layer,), members)))
