"""Whole runs on data that would mislead a careless default."""

import json
import os
import zipfile

import numpy as np
import pytest
from PIL import Image

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.tasks.classification.calibration import score_weights
from tests.data.files import noise, write_folders, write_image
from tests.training.running import SPEC, blobs
from tests.training.test_plan import plan

SIGNAL_NET = "conv 8 7 relu; pool global avg; dense classes softmax"
LABELS = np.arange(300) % 3


def waves():
    generator = np.random.default_rng(0)
    phases = np.arange(48) * (0.2 + 0.3 * LABELS[:, None]) + 6 * generator.random((300, 1))
    return (np.sin(phases) + 0.3 * generator.standard_normal(phases.shape))[..., None]


def scaled(x, **settings):
    """The training values as the network gets them."""
    made = plan(SIGNAL_NET, (x, LABELS), **settings)
    scaling, train = made.scaling, made.dataset.train
    values = train.take(range(len(train))) * np.float32(scaling.scale) + np.float32(scaling.offset)
    return values.clip(-1, 1) * scaling.bound if scaling.bound else values


def with_codes(x, *codes):
    x = x.copy()
    for place, code in enumerate(codes):
        x[::40, place] = code
    return x


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}])
@pytest.mark.parametrize(
    "x",
    [
        waves() + 1e6,
        waves() + 1e12,
        waves() * 1e-9,
        (waves() + 9) * 1e-5,
        np.rint(waves() * 20 + 30_000).astype(np.uint16),
        with_codes(waves(), -99999),
        with_codes(waves() * 5 + 20, -999, -9999, 1e20),
        np.concatenate([waves() * 1e-6, with_codes(waves() + 1e5, -1)], -1),
    ],
)
def test_signals_in_any_unit_reach_the_network_near_0_and_1(x, settings):
    values = scaled(x, **settings)
    assert np.abs(values.mean((0, 1))).max() < 0.1 and np.abs(values).max() < 6
    assert values.std((0, 1)) == pytest.approx(1, abs=0.42)


def test_rare_spikes_are_signal_and_are_not_clipped():
    x = waves()
    x[:, 5, 0] += LABELS * 100
    assert plan(SIGNAL_NET, (x, LABELS)).scaling.bound is None


def test_the_saved_model_clips_missing_value_codes(tmp_path):
    x = with_codes(waves() * 1e-4, -99999)
    run = cnnspec.train(SIGNAL_NET, (x, LABELS), epochs=20, augment="noise 0.05", out=tmp_path / "run")
    assert run.test_accuracy > 0.9 and "-99999 lie far outside" in " ".join(run.metrics["notes"])
    assert (np.asarray(run.model(x[::40])).argmax(1) == LABELS[::40]).mean() > 0.8
    cnnspec.export(tmp_path / "run", tmp_path / "net.py")
    assert "hard_tanh" in (tmp_path / "net.py").read_text()


def test_only_a_rescale_of_the_input_replaces_scaling():
    late = plan("conv 4 3; residual { conv 4 3 same; rescale 0.1 }; dense classes")
    assert late.scaling is not None and plan("rescale 1/16; dense classes").scaling is None


@pytest.mark.parametrize(
    ("ending", "steps"),
    [
        ("dense 3 softmax", ["dense"]),
        ("dense 1 sigmoid", ["dense"]),
        ("conv 3 1 relu; pool global avg; softmax", ["conv2d"]),
        ("dense 3; batchnorm; dropout 0.1", ["batch_normalization"]),
        ("conv 3 1 tanh; pool global avg", []),
        ("residual { conv 3 1 }; pool global avg", []),
    ],
)
def test_the_weights_that_scale_the_scores(ending, steps):
    program = lower(cnnspec.parse(f"input 4x4x3; {ending}"))
    paths = {weight.rpartition("/")[0] for weight in score_weights(program)}
    assert [step.name for step in program.steps if step.path in paths] == steps


@pytest.mark.parametrize("ending", ["dense 2 softmax", "dense 1"])
@pytest.mark.parametrize("distance", [0.8, 3.5])
def test_confidence_matches_accuracy_in_the_saved_model(tmp_path, ending, distance):
    labels = np.arange(12_000) % 2
    x = np.random.default_rng(0).normal(size=(12_000, 4)) + distance * (labels[:, None] - 0.5)
    cnnspec.train(ending, (x, labels), epochs=2, validation=0.4, out=tmp_path / "run")
    found = cnnspec.evaluate(tmp_path / "run" / "model.keras", (x, labels))
    assert found.accuracy > 0.7 and found.confidence == pytest.approx(found.accuracy, abs=0.02)


def test_without_validation_data_labels_are_not_smoothed():
    made = plan(validation=0)
    assert (made.settings.label_smoothing, made.settings.calibration) == (0, None)
    assert "not calibrated" in " ".join(made.notes)


@pytest.fixture(scope="module")
def memorized(tmp_path_factory):
    """A run on photos with random labels, in a folder whose name must not travel."""
    root = tmp_path_factory.mktemp("private-name")
    photos = np.stack([Image.fromarray(noise(n, (6, 6, 3))).resize((96, 96), 3) for n in range(80)])
    for index, photo in enumerate(photos):
        (folder := root / "data" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(folder / f"{index}.jpg", quality=95)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(root / "cache"))
        run = cnnspec.train(
            "input 8x8x3; dense 64 relu; dense classes", root / "data", epochs=15, out=root / "run"
        )
    return run, photos, np.arange(80) % 2


def test_training_scores_the_pixels_that_predict_gets(memorized):
    run = memorized[0]
    test = plan(run.spec, None).dataset.test
    found = cnnspec.predict(run, [run.folder.parent / "data" / test.name(i) for i in range(len(test))])
    assert -np.log(found.probabilities[range(len(test)), test.targets]).mean() == pytest.approx(
        run.test_loss, 1e-5
    )


def test_evaluate_knows_training_samples_in_any_encoding(memorized):
    run, photos, labels = memorized
    for x in (photos, photos / 255, photos[:, ::2, ::2]):
        whole = cnnspec.evaluate(run.folder, (x, labels))
        assert (whole.split, whole.samples) == ("held-out", run.scores.samples)
    parts = [cnnspec.evaluate(run, (photos[at : at + 10], labels[:10])) for at in range(0, 80, 10)]
    assert sum(part.trained_on for part in parts) == 80 - run.scores.samples
    assert all("flatters" in " ".join(part.notes) for part in parts)


def test_a_model_file_holds_no_path(memorized, tmp_path):
    run = memorized[0]
    assert "private-name" in run.spec and "private-name" in cnnspec.open_run(run.folder).spec
    cnnspec.export(run.folder, tmp_path / "copy.keras")
    for path in (run.folder / "model.keras", run.folder / "report.html", tmp_path / "copy.keras"):
        assert b"private-name" not in path.read_bytes()
    with zipfile.ZipFile(tmp_path / "copy.keras") as archive:
        assert cnnspec.parse(json.loads(archive.read("cnnspec.json"))["spec"]).train.epochs == 15


def test_a_damaged_model_is_refused_everywhere(memorized, tmp_path):
    run, photos, _ = memorized
    content = (run.folder / "model.keras").read_bytes()
    for at in (40, len(content) // 2, len(content) - 900, len(content) - 60):
        (path := tmp_path / "m.keras").write_bytes(content[:at] + b"\xff" * 16 + content[at + 16 :])
        with pytest.raises(cnnspec.RunError, match="damaged"):
            cnnspec.predict(path, photos[0])
        with pytest.raises(cnnspec.RunError, match="damaged"):
            cnnspec.export(path, tmp_path / "out.keras")


def test_folder_names_that_are_not_utf8(tmp_path):
    root = tmp_path / os.fsdecode(b"donn\xe9es")
    names = [os.fsdecode(b"ch\xeane"), "pin"]
    write_folders(root, " ".join(names), count=8)
    path = write_image(root / "pin" / os.fsdecode(b"\xff.png"))
    run = cnnspec.train(SPEC, root, epochs=1, out=root.parent / os.fsdecode(b"r\xe9"))
    assert list(cnnspec.open_run(run.folder).classes) == names and (run.folder / "report.html").is_file()
    assert cnnspec.evaluate(run.folder, root).accuracy == run.test_accuracy
    assert cnnspec.predict(run.folder, path)[0].label in names
    assert cnnspec.export(run.folder, tmp_path / "net.py").path.is_file()


def test_a_run_resumes_in_the_precision_that_it_began_with():
    large = plan("input 64x64x1; conv 256 3 relu; conv 256 3 relu; pool global avg; dense classes", blobs())
    assert large.for_device(False, "mixed").settings.precision == "mixed"
    assert large.for_device(True, "float32").settings.precision == "float32"
