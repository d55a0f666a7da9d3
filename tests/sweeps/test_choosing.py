"""Halving, searching and resuming, on made-up learning curves in place of a network's."""

import json
import math
from itertools import count
from types import SimpleNamespace

import optuna
import pytest

import cnnspec
from cnnspec.artifacts.weights import Checkpoint
from cnnspec.sweeps.runner import Runner
from cnnspec.tasks.classification.task import Classification
from cnnspec.training.loop import TrainingLoop as RealLoop

SPEC = """
let width = 4; let lr = 0.01
dense width relu; dense classes softmax
assert params < 2k
train { optimizer sgd lr=lr; epochs 9 }
"""


class Script:
    """Wider is better, and so is a rate near 0.01."""

    def __init__(self):
        self.epochs, self.tested, self.kill_at, self.diverging = [], [], None, set()

    def fitting(script, plan, *_):
        width, rate = plan.network.layers[-2].output_shape[0], plan.settings.optimizer.options["lr"]

        class TrainingLoop:
            resume, train = RealLoop.resume, RealLoop.train
            trainer = SimpleNamespace(close=lambda: None, restore=lambda _: None, paths=[])
            is_done = property(lambda self: len(self.history) >= plan.epochs)
            final_epoch = property(lambda self: len(self.history))

            def __init__(self):
                self.plan, self.history = plan, []

            def run_epoch(self, _):
                epoch = len(self.history) + 1
                if len(script.epochs) == script.kill_at:
                    script.kill_at = None
                    raise KeyboardInterrupt
                if width in script.diverging and epoch == 5:
                    raise cnnspec.RunError("the loss became NaN")
                script.epochs.append((width, rate, epoch))
                accuracy = 0.5 + width / 400 + epoch / 100 - abs(math.log10(rate) + 2) / 10
                figures = {"loss": 1, "accuracy": 0.5, "val_loss": 1 - accuracy, "val_accuracy": accuracy}
                self.history.append({"epoch": epoch, **figures, "seconds": 1})
                return self.history[-1], None

            def checkpoint(self):
                return Checkpoint(self.history, {}, {})

        return TrainingLoop()

    def test_and_save(self, winner, folder):
        self.tested.append(winner.values)
        return SimpleNamespace(
            metrics={"samples": {"validation": 60}, "test_accuracy": None, "test_loss": None},
            trained=SimpleNamespace(card=SimpleNamespace(task=Classification(()))),
            scores=None,
            folder=None,
        )


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr("cnnspec.training.loop.TrainingLoop", script.fitting)
    monkeypatch.setattr(Runner, "test_and_save", script.test_and_save)
    return script


def outcome(sweep):
    return [(each.values, each.status, each.epochs_trained) for each in sweep.variants]


def test_halving_trains_twelve_then_four_then_two(script, data):
    sweep = cnnspec.sweep(SPEC, data, set={"width": "1..12"})
    assert [int(each.values["width"]) for each in sweep.variants] == list(range(12, 0, -1))
    assert [each.epochs_trained for each in sweep.variants] == [9] * 2 + [3] * 2 + [1] * 8
    assert [each.status for each in sweep.variants] == ["finished"] * 2 + ["stopped"] * 10
    assert script.tested == [{"width": "12"}]


@pytest.mark.parametrize(("widths", "full"), [("1..3", False), ("1..7", True)])
def test_a_tiny_grid_or_full_stops_nothing(script, data, widths, full):
    sweep = cnnspec.sweep(SPEC, data, set={"width": widths}, full=full)
    assert {(each.status, each.epochs_trained) for each in sweep.variants} == {("finished", 9)}


def test_if_the_finalists_diverge_the_next_best_wins(script, data):
    script.diverging = {5, 4}
    sweep = cnnspec.sweep(SPEC, data, set={"width": "1..5"})
    assert outcome(sweep)[0] == ({"width": "3"}, "finished", 9)
    assert [(each.status, each.reason) for each in sweep.variants[-2:]] == [
        ("failed", "the loss became NaN")
    ] * 2


def test_if_all_diverge_it_says_so(script, data):
    script.diverging = {1, 2}
    with pytest.raises(cnnspec.RunError, match="no variant could be trained to the end: the loss became NaN"):
        cnnspec.sweep(SPEC, data, set={"width": [1, 2]})


def test_a_search_tries_distinct_fit_variants_and_stops_most(script, data, capfd):
    level = optuna.logging.get_verbosity()
    sweep = cnnspec.sweep(SPEC, data, set={"width": "2..200", "lr": "1e-5..1"}, trials=20)
    tried = [each for each in sweep.variants if each.status != "dropped"]
    assert len({tuple(each.values.values()) for each in tried}) == len(tried) == 20
    assert all(each.params < 2000 for each in tried)
    assert len(script.epochs) < 20 * 9 * 2 / 3
    assert sweep.winner is max(tried, key=lambda each: each.history[0]["val_accuracy"])
    assert 0.001 < float(sweep.winner.values["lr"]) < 0.1
    assert capfd.readouterr() == ("", "") and optuna.logging.get_verbosity() == level


def test_a_search_ends_when_the_grid_is_used_up(script, data):
    sweep = cnnspec.sweep(SPEC, data, set={"width": [2, 4, 8, 500]}, trials=10)
    assert sorted(each.values["width"] for each in sweep.variants if each.history) == ["2", "4", "8"]
    assert sweep.variants[-1].status == "dropped"


@pytest.mark.parametrize(
    "asked", [{"set": {"width": "1..9"}}, {"set": {"width": "2..200", "lr": "1e-4..1"}, "trials": 6}]
)
def test_a_sweep_killed_again_and_again_repeats_no_epoch_and_ends_the_same(script, data, tmp_path, asked):
    whole = cnnspec.sweep(SPEC, data, **asked)
    epochs, script.epochs = script.epochs, []
    for kills in count():
        script.kill_at = 4 * kills + 2
        try:
            resumed = cnnspec.sweep(SPEC, data, out=tmp_path, resume=True, **({} if kills else asked))
            break
        except KeyboardInterrupt:
            assert json.loads((tmp_path / "sweep.json").read_text())["variants"]
    assert kills > 3
    assert script.epochs == epochs
    assert outcome(resumed) == outcome(whole)


def test_resuming_refuses_another_sweep(script, data, tmp_path):
    cnnspec.sweep(SPEC, data, set={"width": [1, 2]}, out=tmp_path)
    before = (tmp_path / "sweep.json").read_text()
    with pytest.raises(cnnspec.RunError, match="add `--resume`"):
        cnnspec.sweep(SPEC, data, set={"width": [1, 2]}, out=tmp_path)
    with pytest.raises(cnnspec.RunError, match="`--set` is not what the sweep began with"):
        cnnspec.sweep(SPEC, data, set={"width": [1, 3]}, out=tmp_path, resume=True)
    with pytest.raises(cnnspec.RunError, match=r"layer 2 was .*relu.* and is now .*tanh"):
        cnnspec.sweep(SPEC.replace("relu", "tanh"), data, out=tmp_path, resume=True)
    with pytest.raises(cnnspec.RunError, match="`epochs 9` is now `epochs 2`"):
        cnnspec.sweep(SPEC, data, out=tmp_path, resume=True, epochs=2)
    with pytest.raises(cnnspec.CnnspecError):
        cnnspec.sweep(SPEC.replace("2k", "30"), data, out=tmp_path, resume=True)
    assert (tmp_path / "sweep.json").read_text() == before
