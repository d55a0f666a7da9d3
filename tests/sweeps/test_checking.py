import subprocess
import sys

import numpy as np
import pytest

import cnnspec
from cnnspec.cli.main import main
from cnnspec.sweeps.checking import Checker
from cnnspec.sweeps.space import Range, Space
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request

SPEC = """let width = 4
let k = 3
let act = relu
let rate = 0.1
conv width k act
dense classes softmax
assert params < 1k
train { optimizer sgd lr=rate }
"""


@pytest.mark.parametrize(
    ("given", "axis"),
    [
        ("16,32,64", ("16", "32", "64")),
        (" 16 , 32,\u00a064,", ("16", "32", "64")),
        ("relu,elu,relu", ("relu", "elu")),
        ('(1, 2),round(3, 4),"a,b"', ("(1, 2)", "round(3, 4)", '"a,b"')),
        ("1..4", Range(1, 4)),
        ("1e-4 .. 1/10", Range(1e-4, 0.1)),
        (".1...5", Range(0.1, 0.5)),
        ([16, "3x3", (5, 5), 0.5], ("16", "3x3", "5x5", "0.5")),
        (np.array([0.5, 0.25]), ("0.5", "0.25")),
        (8, ("8",)),
    ],
)
def test_values(given, axis):
    space = Space.of({"x": given})
    assert space.axes["x"] == axis
    assert Space.of(space.written) == space


def test_a_range_with_points_is_of_all_numbers():
    assert Space.of({"x": "0..1"}).size == 2
    assert Space.of({"x": "0.0..1.0"}).size == float("inf")


def checker(data, **vary):
    return Checker(Request.of(SPEC, data, {}), Space.of(vary), Reporter())


def test_unfit_variants_are_dropped_with_the_reason(data):
    check = checker(data, width="4,400", k="3,3x3,9", act="relu,rleu").check
    first = check({"width": "4", "k": "3", "act": "relu"})
    assert (first.status, first.params, first.macs) == ("training", 40 + 51, 144 + 48)
    for change, reason in [
        ({"width": "400"}, "line 7: the network needs 8,803 parameters"),
        ({"k": "9"}, "line 5: a 9x9 kernel does not fit"),
        ({"act": "rleu"}, "rleu"),
        ({"k": "3x3"}, "the same network and settings as width=4 k=3 act=relu"),
    ]:
        variant = check(first.values | change)
        assert variant.status == "dropped" and reason in variant.reason


def test_settings_vary_by_name_or_through_let_and_share_the_data(data):
    own = checker(data, rate="0.1,0.5", batch="8,16")
    one, other = (own.plan(own.check({"rate": r, "batch": b})) for r, b in (("0.1", "8"), ("0.5", "16")))
    assert [(plan.settings.optimizer.options["lr"], plan.batch) for plan in (one, other)] == [
        (0.1, 8),
        (0.5, 16),
    ]
    assert one.dataset is other.dataset


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("", 2, "say what to vary"),
        ("--set width=", 2, "has no values"),
        ("--set width=1,2 --set width=3", 2, "twice"),
        ("--set widht=1,2", 1, "did you mean `width`"),
        ("--set width=9..2", 2, "the lower first"),
        ("--set rate=0.1..0.5", 2, "--trials"),
        ("--set width=1..1M --set k=1..1M", 2, "1,000,000,000,000 variants"),
        ("--set width=1,2 --trials 0", 2, "from 1 to"),
        ("--set width=1,2 --validation 0", 2, "ranks on the validation data"),
        ("--set batch=8,16 --batch 4", 2, "keep one"),
        ("--set width=400,500", 1, "over-budget"),
        ("--set width=400..5000 --trials 2", 1, "over-budget"),
        ("--set width=1,2 --resume", 2, "--out"),
    ],
)
def test_refusals_leave_nothing_behind(data, tmp_path, monkeypatch, capsys, flags, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(SPEC)
    assert main(["sweep", "net.cnn", "--data", str(data), *flags.split()]) == status
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["net.cnn"]


def test_the_data_cannot_vary(data):
    spec = 'let where = "x"; dense classes softmax; train { data where }'
    with pytest.raises(cnnspec.UsageError, match="`data` cannot differ"):
        cnnspec.sweep(spec, set={"where": [f'"{data}"', '"digits"']})


def test_checking_loads_no_framework(data):
    program = f"""
import sys, cnnspec
try:
    cnnspec.sweep({SPEC!r}, {str(data)!r}, set={{"width": [400, 500]}})
except cnnspec.SpecError:
    print(sorted({{"keras", "tensorflow", "jax", "optuna"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
