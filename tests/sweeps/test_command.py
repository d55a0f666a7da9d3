"""A real sweep, killed and resumed."""

import csv
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest
from rich.console import Console

import cnnspec
from cnnspec.cli.main import main
from cnnspec.sweeps.page import sweep_page
from cnnspec.sweeps.result import Sweep
from cnnspec.sweeps.variants import Variant, ranking_table, results_csv
from cnnspec.tasks.classification.task import Classification
from cnnspec.training import finish as finishing

SPEC = """
let width = 4; let rate = 0.1
dense width tanh; dense classes softmax
assert params < 1k
train { optimizer sgd lr=rate; epochs 6 }
"""


@pytest.fixture(scope="module")
def resumed(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    (root / "net.cnn").write_text(SPEC)
    words = ["sweep", str(root / "net.cnn"), "--data", str(data), "--out", str(root / "out")]
    vary = ["--set", "width=4,8,500", "--set", "rate=1e-5,0.3"]
    with subprocess.Popen(
        [sys.executable, "-m", "cnnspec", *words, *vary], stdout=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stdout if "epoch 2/6" in line)
        first.kill()
    before = json.loads((root / "out" / "sweep.json").read_text())["variants"]
    tested, finish = [], finishing.finish
    with (
        pytest.MonkeyPatch.context() as patch,
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as err,
    ):
        patch.setattr(finishing, "finish", lambda *given: tested.append(given) or finish(*given))
        assert main([*words, "--resume", "--json"]) == 0
    return root / "out", json.loads(out.getvalue()), err.getvalue(), before, tested


def test_the_ranking(resumed):
    folder, result, shown, *_ = resumed
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    assert [(row["rate"], row["status"], row["epochs_trained"]) for row in rows[:4]] == [
        *[("0.3", "finished", "6")] * 2,
        *[("1e-5", "stopped", "2")] * 2,
    ]
    assert [(row["width"], row["status"]) for row in rows[4:]] == [("500", "dropped")] * 2
    assert float(rows[0]["val_accuracy"]) >= float(rows[1]["val_accuracy"]) > 0.6
    assert result["winner"] == {"width": rows[0]["width"], "rate": "0.3"}
    assert "width=500 rate=0.3: line 4: the network needs 10,003 parameters" in shown
    assert len((folder / "curves.csv").read_text().splitlines()) == 1 + 6 + 6 + 2 + 2
    assert (folder / "report.html").read_text().count("width=8 rate=1e-5") >= 1


def test_no_epoch_was_lost(resumed):
    _, result, _, before, _ = resumed
    now = {each["number"]: each["history"] for each in result["variants"]}
    assert before[0]["history"]
    for earlier in before:
        # The rows hold their times, so equal rows were not trained again.
        assert now[earlier["number"]][: len(earlier["history"])] == earlier["history"]


def test_only_the_winner_is_tested_and_keeps_weights(resumed):
    folder, *_, tested = resumed
    assert len(tested) == 1
    kept = [path for pattern in ("metrics.json", "*.keras", "*.npz") for path in folder.rglob(pattern)]
    assert {path.parent.name for path in kept} == {"best"}


def test_the_winner_is_the_run_that_train_would_give(resumed):
    folder, result, *_ = resumed
    winner, alone = cnnspec.open_run(folder / "best"), cnnspec.train(folder / "best" / "spec.cnn")
    assert [row["loss"] for row in winner.history] == pytest.approx([row["loss"] for row in alone.history])
    assert winner.test_accuracy == alone.test_accuracy == result["test_accuracy"]


def test_the_library_is_silent_and_needs_no_folder(data, capfd):
    sweep = cnnspec.sweep(SPEC, data, set={"rate": [1e-5, 0.3]}, epochs=2)
    assert sweep.winner.values == {"rate": "0.3"} and sweep.folder is sweep.run.folder is None
    assert sweep.run.model.output_shape == (None, 3)
    assert capfd.readouterr() == ("", "")


(ACCURACY,) = Classification.metrics


def test_text_stays_text():
    row = {"epoch": 1, "loss": 1, "accuracy": 0.5, "val_loss": 1, "val_accuracy": 0.5, "seconds": 1}
    values = {"a": "=1+1", "rank": "<script>", "c": "-1"}
    good = Variant(values, ACCURACY, 1, "finished", "", 1, 1, 1, [row], 1)
    bad = Variant(values, ACCURACY, 2, "dropped", "@SUM(A1) <img src=x>")
    heading, _, cells = csv.reader(results_csv([good, bad], list(values)).splitlines())
    assert heading[:5] == ["rank", "variant", "a", "set_rank", "c"]
    assert (*cells[2:5], cells[-1]) == ("'=1+1", "<script>", "-1", "'@SUM(A1) <img src=x>")
    task = SimpleNamespace(card=SimpleNamespace(task=Classification(())))
    run = SimpleNamespace(
        scores=None, metrics={"samples": {"validation": 9}, "test_accuracy": None}, trained=task
    )
    page = sweep_page("<b>net", Sweep([good, bad], run, None), list(values))
    assert "&lt;script&gt;" in page and not any(tag in page for tag in ("<script", "<img", "<b>net"))


def test_a_narrow_terminal_breaks_no_figure():
    row = {"val_loss": 1, "val_accuracy": 0.902, "seconds": 1}
    values = {"optimizer": "sgd momentum=0.9", "augment": "[bold]shift", "kernel_size": "3x3", "width": "16"}
    console = Console(file=StringIO(), width=80)
    console.print(
        ranking_table(
            [Variant(values, ACCURACY, 1, "finished", "", 1234567, 10944, 1, [row], 1)], list(values), 80
        )
    )
    assert all(
        word in console.file.getvalue() for word in ("90.20%", "1,234,567", "finished", "=[bold]shift")
    )
