"""Frozen layers, cached features, and starting from earlier weights."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import cnnspec
from cnnspec.runtime.framework import keras
from cnnspec.tasks.ridge import fit_ridge
from cnnspec.training import features, loop
from cnnspec.training.plan import make_plan
from cnnspec.training.request import Request
from tests.training.running import assert_same_weights, blobs

BASE = "conv 8 3 same bn relu as early; pool max 2"
LATE = "conv 8 3 same bn relu; pool max 2"
DATA = blobs(200)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    spec = f"{BASE}; {LATE}; dense classes softmax"
    return cnnspec.train(spec, DATA, epochs=3, out=tmp_path_factory.mktemp("base") / "run")


@pytest.fixture
def computed(monkeypatch):
    """The number of samples that went through frozen layers in each call."""
    counts, plain = [], features.with_features

    def counting(split, name, shape, function, *rest):
        def counted(chunks):
            for batch in function(chunks):
                counts.append(len(batch))
                yield batch

        return plain(split, name, shape, counted, *rest)

    monkeypatch.setattr(features, "with_features", counting)
    return counts


@pytest.mark.parametrize(
    ("rest", "augment"),
    [
        (f"{LATE}; dense classes", "flip both"),
        (f"{LATE}; dense classes", "flip; shift 1; noise 0.1"),
        ("conv 8 3 same; upsample 2; concat early input; dense classes", ""),
    ],
)
def test_cached_features_train_as_the_plain_model_does(base, rest, augment, computed):
    options = {"weights": base.folder, "epochs": 2, "optimizer": "sgd lr=0.01", "augment": augment}
    options |= {"head_epochs": 1, "tune_rate": 0.5}
    plain = cnnspec.train(f"frozen {{ {BASE} }}; {rest}", blobs(200, classes=4), optimize=False, **options)
    assert not computed
    fast = cnnspec.train(f"frozen {{ {BASE} }}; {rest}", blobs(200, classes=4), **options)
    assert computed
    for path, values in plain.weights.items():
        np.testing.assert_allclose(fast.weights[path], values, atol=1e-4, err_msg=path)
        if path.startswith("conv1/"):
            assert fast.weights[path].tobytes() == values.tobytes() == base.weights[path].tobytes()
    assert fast.test_loss == pytest.approx(plain.test_loss, abs=1e-3)


def test_a_later_run_shares_the_features_and_mends_damaged_ones(base, computed, tmp_path, capsys):
    frozen = f"frozen {{ {BASE}; {LATE} }}"
    first = cnnspec.train(
        f"{frozen}; dense classes softmax",
        DATA := blobs(200, seed=1, classes=4),
        weights=base.folder,
        out=tmp_path / "run",
        progress=True,
    )
    said = capsys.readouterr().out
    assert "\nsolved  loss " in said and "img/s" not in said
    assert "optimizer ridge" in first.spec and first.test_accuracy > 0.9 and sum(computed) == 200
    assert cnnspec.evaluate(first.folder, DATA).loss == pytest.approx(first.test_loss, abs=1e-4)
    other = cnnspec.train(
        f"{frozen}; dense 9 relu; dense classes", DATA, weights=base.folder, seed=1, epochs=2
    )
    assert len(other.history) == 2 and sum(computed) == 200
    file = max(Path(os.environ["CNNSPEC_CACHE"]).glob("*.features"), key=os.path.getsize)
    file.write_bytes((content := file.read_bytes())[:40] + b"????" + content[44:-9])
    again = cnnspec.train(first.folder / "spec.cnn", DATA, out=tmp_path / "again")
    assert sum(computed) == 202
    for path, values in first.weights.items():
        np.testing.assert_allclose(again.weights[path], values, atol=1e-4)


def test_a_stopped_run_resumes_to_the_same_weights(base, tmp_path, monkeypatch):
    spec, data = f"frozen {{ {BASE} }}; {LATE}; dropout 0.2; dense classes", blobs(200, classes=2)
    options = {"weights": base.folder, "epochs": 3, "augment": "flip"}
    cnnspec.train(spec, data, out=tmp_path / "whole", **options)
    plain = loop.TrainingLoop.run_epoch

    def stopping(self, reporter):
        if len(self.history) == 2:
            raise KeyboardInterrupt
        return plain(self, reporter)

    with monkeypatch.context() as patch, pytest.raises(cnnspec.Interrupted):
        patch.setattr(loop.TrainingLoop, "run_epoch", stopping)
        cnnspec.train(spec, data, out=tmp_path / "cut", **options)
    assert b"conv1/kernel" not in (tmp_path / "cut/checkpoint.safetensors").read_bytes()
    with pytest.raises(cnnspec.RunError, match="frozen"):
        cnnspec.train(spec.replace("frozen", "repeat 1"), data, out=tmp_path / "cut", resume=True)
    cnnspec.train(spec, data, out=tmp_path / "cut", resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")


def test_it_says_what_was_taken_and_other_classes_get_a_fresh_head(base):
    spec, still = f"{BASE}; {LATE}; dense classes softmax", {"optimizer": "sgd lr=1e-12", "epochs": 1}
    same = cnnspec.train(spec, DATA, weights=base.folder / "weights.safetensors", **still)
    assert "3 layers (conv1, conv2, dense1). None is fresh." in " ".join(same.metrics["notes"])
    assert same.trained.card.scaling == base.trained.card.scaling and same.test_accuracy == base.test_accuracy
    renamed = cnnspec.train(spec, (DATA[0], DATA[1] + 7), weights=base.folder / "model.keras", **still)
    assert "2 layers (conv1, conv2). Fresh: dense1." in " ".join(renamed.metrics["notes"])
    with pytest.raises(cnnspec.RunError, match="no layer of"):
        cnnspec.train("dense classes", DATA, weights=base.folder)


def test_what_the_earlier_run_learned_from_never_tests_the_next(base, tmp_path):
    spec, (x, y), fresh = f"{BASE}; {LATE}; dense classes", DATA, blobs(260)[0][200:]
    data = (
        (x[:100], y[:100]),
        (np.concatenate([x[100:], fresh]), np.concatenate([y[100:], np.arange(200, 260) % 3])),
    )
    run = cnnspec.train(spec, data, weights=base.folder, epochs=1, out=tmp_path / "run")
    assert run.scores.samples <= 60 + base.scores.samples and "Left out of the test" in " ".join(
        run.metrics["notes"]
    )
    assert cnnspec.evaluate(run, (x[100:130], y[100:130])).trained_on > 15
    assert cnnspec.train(spec, data, weights=run.folder, epochs=1).scores.samples == run.scores.samples
    with pytest.raises(cnnspec.UsageError, match="flatter"):
        cnnspec.train(spec, DATA, weights=base.folder, folds=2)


def test_a_run_brings_its_own_layers_for_new_classes(base, tmp_path):
    run = cnnspec.train(data=blobs(100, classes=5, seed=3), weights=base.folder, epochs=1)
    assert len(run.classes) == 5 and "Fresh: dense1." in " ".join(run.metrics["notes"])
    exported = cnnspec.export(
        f'input 8x8x1; {BASE}; train {{ weights "{base.folder}" }}', tmp_path / "a.keras"
    )
    np.testing.assert_equal(
        keras.models.load_model(exported.path).get_weights()[0], base.weights["conv1/kernel"]
    )


def test_fresh_backbones_train_whole_and_get_bytes_through_a_layer_before_them():
    text = "input 32x32x4; conv 3 1; backbone mobilenetv4_small weights=none; dense classes"
    plan = make_plan(Request.of(text, blobs(60, (32, 32, 4)), {}))
    assert plan.scaling is None and not any(step.frozen for step in plan.program.steps)


def test_a_file_from_keras_itself(tmp_path):
    layers = [
        keras.Input((8, 8, 1)),
        keras.layers.Conv2D(4, 3),
        keras.layers.Flatten(),
        keras.layers.Dense(7),
    ]
    (model := keras.Sequential(layers)).save(tmp_path / "theirs.keras")
    run = cnnspec.train("frozen { conv 4 3 }; dense classes", DATA, weights=tmp_path / "theirs.keras")
    np.testing.assert_array_equal(run.weights["conv1/kernel"], model.get_weights()[0])
    assert "does not say how its input was scaled" in " ".join(run.metrics["notes"])


def test_a_backbone_gets_bytes_and_stays_frozen_in_every_export(tmp_path):
    x, y = blobs(60, (32, 32, 1))
    spec = "input 32x32x1; backbone mobilenetv4_small weights=none frozen; dense classes softmax"
    run = cnnspec.train(spec, (x / 255, y), out=tmp_path / "run")
    assert run.trained.card.scaling.scale == 255 and "Frozen, but with fresh" in " ".join(
        run.metrics["notes"]
    )
    assert len(keras.models.load_model(run.folder / "model.keras").trainable_weights) == 2
    script = runpy.run_path(str(cnnspec.export(run, tmp_path / "net.py").path))
    (rebuilt := script["build_model"]()).load_weights(run.folder / "model.keras")
    assert len(rebuilt.trainable_weights) == 2
    np.testing.assert_allclose(
        rebuilt(x[:4] / 255), cnnspec.predict(run, x[:4] / 255).probabilities, atol=1e-4
    )
    with pytest.raises(cnnspec.DataError, match="black to white"):
        cnnspec.train(spec, (x / 10 - 9, y))
    with pytest.raises(cnnspec.RunError, match="no layer of"):
        cnnspec.train(spec.replace("v4_small", "v3_large"), (x, y), weights=run.folder)


@pytest.mark.parametrize("text", ["conv 4 3; dense classes", "frozen { conv 4 3 }; dense classes l2=0.1"])
def test_ridge_is_refused_where_it_would_solve_something_else(text):
    with pytest.raises(cnnspec.UsageError, match="lone plain `dense`"):
        cnnspec.train(text, DATA, optimizer="ridge")


@pytest.mark.parametrize("width", [5, 40])
def test_ridge_gives_what_a_fit_without_the_sample_gives(width):
    generator, tried = np.random.default_rng(0), []
    x, y, weights = generator.normal(3, 2, (20, width)), generator.normal(size=(20, 2)), 1 + np.arange(20) % 2
    fitted = fit_ridge([x], y, weights, lambda outputs: tried.append(outputs) or len(tried) != 6)
    shares = weights / weights.sum()
    design = np.c_[(x - shares @ x) / np.sqrt(shares @ (x - shares @ x) ** 2), np.ones(20)]

    def solved(rows):
        weighted = design[rows].T * 20 * shares[rows]
        return design @ np.linalg.solve(
            weighted @ design[rows] + np.diag([0.3 * 10**0.5 * width] * width + [0]), weighted @ y[rows]
        )

    np.testing.assert_allclose(x @ fitted.kernel + fitted.bias, solved(slice(None)), atol=1e-8)
    np.testing.assert_allclose(fitted.left_out[0], solved(slice(1, None))[0], atol=1e-8)
