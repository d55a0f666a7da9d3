import re
from dataclasses import replace

import pytest

import cnnspec
from cnnspec.compiler.settings import Augment
from cnnspec.report.verdict import advice, findings, fitness
from tests.report.outcomes import SOUND, outcome_of

OVERFITTING = [(0.7, 0.7, 0.5), (0.9, 0.72, 0.6), (0.99, 0.7, 0.9)]


@pytest.mark.parametrize(
    ("epochs", "found", "suggested"),
    [
        (SOUND, "sound", "Nothing stands out"),
        (OVERFITTING, "overfitting", "dropout 0.3"),
        ([(0.6, 0.6, 0.6), (0.7, 0.7, 0.5)], "improving", "epochs 10"),
        ([(0.7, 0.7, 0.5), (0.7, 0.69, 0.5)], "underfitting", "Double the filters"),
        ([(0.5, 0.5, 0.7), (0.505, 0.52, 0.7)], "not learning", "tenfold"),
    ],
)
def test_the_diagnosis_and_its_advice(epochs, found, suggested):
    outcome, _ = outcome_of(epochs=epochs)
    assert fitness(outcome) == found and suggested in " ".join(advice(outcome))
    for block in re.findall(r"<code>(\w+ \{.*?\})</code>", " ".join(advice(outcome))):
        assert cnnspec.check(f"conv 4 3 relu; dense 2\n{block}").ok


def test_advice_leaves_out_what_the_spec_has():
    outcome, _ = outcome_of(epochs=OVERFITTING, spec="conv 4 3 relu; dropout 0.1; dense classes")
    given = " ".join(advice(replace(outcome, augment=Augment(shift=1))))
    assert "Raise the <code>dropout" in given and "augment" not in given and "Add <code>dropout" not in given


def test_accuracy_is_set_against_the_majority_baseline():
    balanced, _ = outcome_of()
    assert re.search(r"75\.0%.* 300 test.*69\.8% to 79\.6%.*is clearly better.*50\.0%", findings(balanced)[0])
    lopsided, _ = outcome_of(names=["cat"] * 9 + ["dog"], validation=0)
    assert "worse than" in findings(lopsided)[0] and "class_weight balanced" in advice(lopsided)[0]
    assert "cannot be judged" in findings(lopsided)[-1]
