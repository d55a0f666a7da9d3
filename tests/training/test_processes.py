"""`cnnspec train` as people run it, kill it and resume it."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import cnnspec
from tests.training.running import SPEC, assert_same_weights, blobs, command, run_command

LONG = """conv 8 3 bn relu; pool max 2; dropout 0.2; dense classes
augment { shift 1 }
train { data digits; epochs 40 }"""


def test_the_one_line_spec_trains_and_plain_keras_agrees(tmp_path):
    x, y = blobs(300, (12, 12, 3), 10)
    np.savez(tmp_path / "data.npz", x_train=x[:200], y_train=y[:200], x_test=x[200:], y_test=y[200:])
    spec = "conv 32 3x3 relu; pool max 2; dense 10 softmax"
    done = run_command(
        "train", "-", "--data", "data.npz", "--epochs", 1, "--explain", input=spec, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    for expected in (
        "train {",
        "epoch 1/1",
        "img/s",
        "Precision",
        "test accuracy",
        "report: runs/stdin-1/report.html",
        "after max_pool",
    ):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout
    script = """import sys; sys.modules["cnnspec"] = None
import keras, numpy as np
data = np.load("data.npz")
model = keras.models.load_model("runs/stdin-1/model.keras")
print((model(data["x_test"]).numpy().argmax(1) == data["y_test"]).mean())"""
    plain = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert float(plain.stdout) == cnnspec.open_run(tmp_path / "runs/stdin-1").test_accuracy


def test_an_unsuitable_spec_is_refused_before_the_framework_loads(tmp_path):
    script = """import sys
from cnnspec.cli.main import main
print(main(["train", "-", "--data", "digits"]), sys.modules.keys() & {"keras", "tensorflow", "jax"})"""
    done = subprocess.run(
        [sys.executable, "-c", script], input="dense 1 softmax", cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "1 set()\n"
    assert "<stdin>:1" in done.stderr and not list(tmp_path.iterdir())


def test_json_output_stays_json_when_training_is_refused(tmp_path):
    done = run_command("train", "-", "--data", "DIGITS", "--json", input="dense 7", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["diagnostics"][0]["code"]) == (1, "wrong-classes")


def epochs_done(folder):
    history = folder / "history.csv"
    return len(history.read_text().splitlines()) - 1 if history.exists() else 0


def stopped_when(condition, stop, *words):
    process = subprocess.Popen(command("train", *words), stdout=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)
    process.send_signal(stop)
    return process.communicate(timeout=200)[0], process.returncode


@pytest.mark.slow
def test_killed_and_interrupted_runs_end_with_the_same_weights(tmp_path):
    (spec := tmp_path / "net.cnn").write_text(LONG)
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert run_command("train", spec, "--out", whole).returncode == 0
    words = (spec, "--out", broken, "--resume")
    stopped_when((broken / "run.json").exists, signal.SIGKILL, *words)
    stopped_when(lambda: epochs_done(broken) >= 3, signal.SIGKILL, *words)
    target = epochs_done(broken) + 2
    said, status = stopped_when(lambda: epochs_done(broken) >= target, signal.SIGTERM, *words)
    assert status == 143 and "the best so far" in said and (broken / "model.keras").exists()
    target = epochs_done(broken) + 3
    said, status = stopped_when(lambda: epochs_done(broken) >= target, signal.SIGINT, *words)
    assert status == 130 and "the best so far" in said and "--resume" in said
    assert cnnspec.evaluate(broken / "model.keras", "digits").accuracy > 0.8
    stopped_when((broken / "metrics.json").exists, signal.SIGKILL, *words)
    done = run_command("train", *words, "--json")
    assert [row["epoch"] for row in json.loads(done.stdout)["history"]] == list(range(1, 41))
    assert_same_weights(whole, broken)
    assert (broken / "report.html").exists() and epochs_done(broken) == 40


def test_jax_follows_tensorflow(tmp_path):
    """The backends draw different first weights, so both start from the same ones here."""
    script = """import json, sys, numpy as np
from cnnspec.runtime.backends.device import find_device
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import make_plan
from cnnspec.training.request import Request
from cnnspec.training.reporter import Reporter
spec = "conv 8 3 bn tanh; pool avg 2; dense 16 tanh; dense classes softmax"
spec += "; augment { flip; rotate 9; cutout 2; noise 0.02 }"
device = find_device()
loop = TrainingLoop(make_plan(Request.of(spec, "digits", {"epochs": 2, "batch": 128})), device)
generator, state = np.random.default_rng(0), loop.trainer.state
weights = [generator.normal(0, 0.2, w.shape).astype("float32") for w in state.weights]
loop.trainer.state = state._replace(weights=weights)
rows = [loop.run_epoch(Reporter())[0] for _ in range(2)]
print(json.dumps([device.description, [row[key] for row in rows for key in ("loss", "val_loss")]]))"""
    results = {}
    for backend in ("tensorflow", "jax"):
        environment = os.environ | {"KERAS_BACKEND": backend, "XDG_CACHE_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        assert done.stderr == ""
        results[backend] = json.loads(done.stdout)
        assert backend in results[backend][0].lower()
    assert results["jax"][1] == pytest.approx(results["tensorflow"][1], rel=2e-3)


def test_a_model_trained_on_jax_opens_on_tensorflow(tmp_path):
    flags = ("--data", "digits", "--backend", "jax", "--epochs", 5, "--augment", "noise 0.02", "--out", "run")
    done = run_command(
        "train", "-", *flags, input=SPEC, cwd=tmp_path, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    )
    assert (done.returncode, done.stderr) == (0, "") and "(JAX)" in done.stdout
    run = cnnspec.open_run(tmp_path / "run")
    assert cnnspec.evaluate(run.folder, "digits").accuracy == run.test_accuracy > 0.85
