"""What works for classification works for each of the other tasks."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import cnnspec
from cnnspec.cli.main import main
from cnnspec.training.plan import make_plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request
from tests.tasks.made import scenes, write_for
from tests.training.running import assert_same_weights

MEASURES = {
    "regression": ["mae", "rmse", "r2"],
    "multilabel": ["f1", "map"],
    "segmentation": ["miou"],
    "image": ["psnr"],
}
ANSWERS = {"regression": {"values"}, "multilabel": {"labels", "scores"}}
GOOD = {
    "regression": ("r2", 0.8),
    "multilabel": ("f1", 0.9),
    "segmentation": ("miou", 0.9),
    "image": ("psnr", 20),
}
EPOCHS = 14


@pytest.fixture(scope="module", params=MEASURES)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(folder / "cache"))
        data, spec = write_for(request.param, folder / "data")
        return request.param, data, spec, cnnspec.train(spec, data, epochs=EPOCHS, out=folder / "run")


def test_it_learns_and_says_what_it_understood(case):
    task, data, spec, run = case
    name, good = GOOD[task]
    assert run.metrics["task"] == task == cnnspec.check(spec, data=data).data["task"]
    assert run.metrics[f"test_{name}"] > good
    assert f"task {task}" in run.spec
    low, high = run.scores.interval
    assert low <= run.metrics[f"test_{MEASURES[task][0]}"] <= high
    assert not any("calibrated" in note for note in run.metrics["notes"])


@pytest.mark.parametrize("case", ["regression"], indirect=True)
def test_an_explained_number_is_no_confidence(case):
    picture = scenes(1)[0][0]
    (found,), (answer,) = cnnspec.explain(case[3], picture), cnnspec.predict(case[3], picture)
    assert (found.confidence, found.value) == (None, pytest.approx(answer.values[0], rel=1e-3))


def test_the_report_judges_it_against_its_baseline(case):
    page = (case[3].folder / "report.html").read_text()
    assert "clearly better than the baseline" in page and 'id="predictions"' in page and "ccuracy" not in page
    assert "baseline" in cnnspec.open_run(case[3].folder)._repr_html_()


@pytest.mark.parametrize("file", ["", "model.onnx"])
def test_evaluate_repeats_the_test(case, file, capsys):
    task, data, _, run = case
    assert main(["evaluate", str(run.folder / file), "--data", str(data), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    for name in MEASURES[task]:
        assert found[name] == pytest.approx(run.metrics[f"test_{name}"], rel=1e-4)
    assert main(["evaluate", str(run.folder), "--data", str(data), "--csv"]) == 0
    assert MEASURES[task][0].removeprefix("m" * (task == "segmentation")) in capsys.readouterr().out


def test_the_last_epochs_validation_is_what_scoring_gives(case):
    """The figures of the training step and those of the scorer are worked out apart."""
    task, _, spec, _ = case
    x, masks = scenes(60)
    y = {
        "regression": x.mean(axis=(1, 2, 3)),
        "multilabel": x[:, 5, 5] > 99,
        "segmentation": masks,
        "image": 255 - x,
    }[task]
    run = cnnspec.train(spec, (x, y), epochs=1)

    plan = make_plan(Request.of(spec, (x, y), {"epochs": 1}))
    validation = plan.dataset.validation
    scores = plan.task.score(run.trained.session.outputs(validation.chunks()), validation).to_json()
    for name in ("loss", *(metric.name for metric in plan.task.metrics)):
        assert scores[name] == pytest.approx(run.history[-1][f"val_{name}"], rel=2e-3)


def test_onnx_and_keras_agree_and_predict_has_the_tasks_keys(case, tmp_path, capsys):
    task, data, _, run = case
    x = scenes(3, seed=5)[0].astype("float32")
    session = onnxruntime.InferenceSession(run.folder / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["cnnspec"])["task"] == task
    expected = np.asarray(cnnspec.open_run(run.folder).model(x))
    np.testing.assert_allclose(session.run(None, {"input": x})[0], expected, rtol=1e-4, atol=1e-3)
    out = [] if task in ANSWERS else ["-o", str(tmp_path)]
    words = ["predict", str(run.folder), str(next(data.rglob("*.png"))), *out]
    assert main([*words, "--json"]) == 0
    (answer,) = json.loads(capsys.readouterr().out)
    assert answer.keys() == {"path"} | ANSWERS.get(task, {"output"})
    for form in ([], ["--csv"]):
        assert main([*words, *form]) == 0 and len(capsys.readouterr().out.splitlines()) == 2
    assert main([*words, "--top", "2"]) == (0 if task == "classification" else 2)


def test_int8_keeps_the_score(case, tmp_path):
    task, _, _, run = case
    done = cnnspec.export(run.folder, tmp_path / "small.onnx", int8=True)
    assert done.comparison.int8.score == pytest.approx(done.comparison.float32.score, rel=0.1)
    assert cnnspec.open_model(done.path).card.task_name == task


def test_an_interrupted_run_resumes_to_the_same_weights(case, tmp_path, monkeypatch):
    _, data, spec, run = case

    def interrupt(self, row, stats):
        if row["epoch"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(cnnspec.Interrupted):
        patch.setattr(Reporter, "epoch_ended", interrupt)
        cnnspec.train(spec, data, epochs=EPOCHS, out=tmp_path / "run")
    early = cnnspec.evaluate(tmp_path / "run", data)
    cnnspec.train(run.spec, out=tmp_path / "run", resume=True)
    assert_same_weights(run.folder, tmp_path / "run")
    assert early.loss > run.test_loss


def test_a_sweep_ranks_the_better_variant_first_and_folds_and_compare_work(case):
    _, data, spec, run = case
    tried = {"optimizer": ["sgd lr=1e-9", "adam lr=0.02"]}
    found = cnnspec.sweep(spec, data, set=tried, epochs=2, batch=4, bn_momentum=0.5)
    assert found.winner.values == {"optimizer": "adam lr=0.02"} and "may be chance" in found.remarks[0]
    poor = cnnspec.train(spec, data, epochs=1, optimizer="sgd lr=1e-9", folds=2)
    assert len(poor.metrics["folds"]["scores"]) == 2
    compared = cnnspec.compare(poor, run)
    assert compared.gaps[0].better == str(run.folder) and compared.gaps[0].significant
    assert compared.runs[1].score == pytest.approx(compared.runs[1].test_score, rel=1e-4)


@pytest.mark.parametrize("source", ["run", "spec"])
def test_the_exported_script_trains(case, source, tmp_path, capsys):
    task, data, spec, run = case
    path = tmp_path / "net.py"
    cnnspec.export(*((run.folder, path) if source == "run" else (spec, path)), data=data)
    for words in (["check", "--select", "E,F,W,I,B"], ["format", "--diff"]):
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *words, "--isolated", path], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
    if source == "run":
        runpy.run_path(str(path))["train"](str(data), 1, run.folder / "model.keras")
        score = float(re.search(r"Test \w+: ([\d.]+)", capsys.readouterr().out)[1])
        assert score < 10_000 if task == "regression" else score > (22 if task == "image" else 80)
    else:
        assert runpy.run_path(str(path))["train"](str(data), 1).output_shape[1:] == run.trained.output_shape


def test_with_no_spec_the_written_one_suits_the_data(case):
    task, data, _, _ = case
    checked = cnnspec.check(cnnspec.init(data), data=data)
    assert checked.ok and not checked.diagnostics and checked.network.train.task == task


@pytest.mark.parametrize("ending", ["dense classes softmax", "conv 7 1 softmax", "dense 9"])
def test_a_wrong_ending_is_refused_with_the_right_one(case, ending):
    task, data, _, _ = case
    right = {"regression": "dense 1", "multilabel": "dense classes sigmoid"}.get(task, "classes")
    (error,) = (
        each
        for each in cnnspec.check(f"conv 4 3 same relu; {ending}", data=data).diagnostics
        if each.severity == "error"
    )
    assert right in error.help
