import csv
import json
import random
import shutil
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import cnnspec
from cnnspec import DataError, RunError
from cnnspec.artifacts.keras_file import add_card
from cnnspec.artifacts.trained_model import TrainedModel
from cnnspec.cli.main import main
from tests.data.files import loaded, write_image


def command(capsys, *words):
    status = main(list(map(str, words)))
    return status, *capsys.readouterr()


def test_every_form_of_input_gives_the_same_probabilities(trained, tmp_path):
    run, pixels = trained.run, trained.pixels
    expected = cnnspec.predict(run, trained.paths)
    assert expected.labels == trained.labels
    np.savez(tmp_path / "a.npz", x=pixels)
    np.save(tmp_path / "one.npy", pixels[0])
    opened = Image.fromarray(pixels[0])
    batches = [pixels, list(pixels), pixels / 255, pixels.transpose(0, 3, 1, 2), tmp_path / "a.npz"]
    for given in [*batches, pixels[0], opened, tmp_path / "one.npy", trained.paths[0]]:
        found = cnnspec.predict(run, given).probabilities
        assert len(found) == (60 if any(given is batch for batch in batches) else 1)
        assert np.allclose(found, expected.probabilities[: len(found)], atol=0.01)


def test_prediction_feeds_the_model_what_training_did(trained):
    test = loaded(trained.data, (8, 8, 3), fit="pad").test
    logits = np.exp(np.asarray(trained.run.model(test.take(range(len(test))).astype("float32"))))
    found = cnnspec.predict(trained.run, [trained.data / test.name(i) for i in range(len(test))])
    assert np.allclose(found.probabilities, logits / logits.sum(axis=1, keepdims=True), atol=1e-5)


def test_the_model_file_alone_is_enough(trained, tmp_path, capsys):
    alone, before = shutil.copy(trained.run.folder / "model.keras", tmp_path / "m.keras"), random.getstate()
    status, out, _ = command(
        capsys, "predict", alone, trained.paths[1], trained.data / "blue", "--json", "--top", 9
    )
    first, *rest = json.loads(out)
    assert (status, first["path"], first["label"]) == (0, str(trained.paths[1]), "green")
    assert [each["label"] for each in rest] == ["blue"] * 20 and first["confidence"] > 1 / 3
    assert sum(each["confidence"] for each in first["top"]) == pytest.approx(1, abs=1e-5)
    assert random.getstate() == before


def test_a_folder_of_runs_or_a_picture_in_the_runs_place_is_named_as_such(trained, capsys):
    run, picture = trained.run.folder, trained.paths[0]
    assert f"name one of them: {run.name}" in command(capsys, "predict", run.parent, picture)[2]
    assert "the run comes first" in command(capsys, "predict", picture, run)[2]


def test_csv_and_table(trained, capsys):
    _, out, _ = command(capsys, "predict", trained.run.folder, trained.paths[0], "--csv", "--top", 2)
    heading, row = csv.reader(out.splitlines())
    assert heading == ["path", "label", "confidence", "label_2", "confidence_2"] and row[1] == "'=red"
    _, out, _ = command(capsys, "predict", trained.run.folder, trained.paths[2])
    assert out.splitlines()[1].split()[:2] == [str(trained.paths[2]), "blue"]


def test_unreadable_files_are_named_and_cost_no_other_result(trained, tmp_path, capsys):
    good, bad = shutil.copy(trained.paths[1], tmp_path), tmp_path / "bad.jpg"
    bad.touch()
    assert cnnspec.predict(trained.run, tmp_path).unreadable == {str(bad): "empty file"}
    with pytest.raises(DataError, match=r"bad\.jpg \(empty file\)"):
        cnnspec.predict(trained.run, [good, bad])
    status, out, errors = command(capsys, "predict", trained.run.folder, bad, good, "--json")
    assert (status, [each["label"] for each in json.loads(out)]) == (1, ["green"]) and "bad.jpg" in errors
    with pytest.raises(DataError, match="no file or folder"):
        cnnspec.predict(trained.run, tmp_path / "absent.png")


def test_evaluate_scores_what_training_held_out(trained, capsys):
    _, out, _ = command(capsys, "evaluate", trained.run.folder, "--data", trained.data, "--json")
    result = json.loads(out)
    assert (result["split"], result["samples"], result["accuracy"]) == (
        "held-out",
        9,
        trained.run.test_accuracy,
    )
    assert result["loss"] == pytest.approx(trained.run.test_loss, abs=1e-5)


def test_other_data_is_scored_whole_with_classes_matched_by_name(trained, tmp_path):
    for number, label in ((1, "Green"), (4, "Green"), (2, "blue"), (7, "blue")):
        write_image(tmp_path / label / f"{number}.png", trained.pixels[number] + 1)
    result = cnnspec.evaluate(trained.run, tmp_path)
    assert (result.split, result.samples, result.accuracy) == ("all", 4, 0.75)
    with pytest.raises(DataError, match="does not know: pink"):
        cnnspec.evaluate(trained.run, (trained.pixels[:2], ["pink", "green"]))


def test_scoring_on_training_images_is_said(trained, tmp_path):
    shutil.copytree(trained.data, tmp_path / "test")
    shutil.copytree(trained.data, tmp_path / "train")
    assert "flatters" in " ".join(cnnspec.evaluate(trained.run, tmp_path).notes)


@pytest.mark.parametrize("peak", [1, 16, 255])
def test_pixels_reach_the_model_on_the_scale_it_was_trained_on(trained, tmp_path, peak):

    brightness = cnnspec.compile(spec := "input 192; dense 1")
    brightness.set_weights([np.full((192, 1), 1 / 192 / peak), np.zeros(1)])
    card = replace(
        trained.run.trained.card,
        spec=spec,
        scaling=None,
        classes=("dark", "light"),
        head="sigmoid",
        input_shape=(192,),
        value_scale=1 / peak,
        whites={},
        whole=peak > 1,
        dimmest=peak,
    )
    grey = np.full((20, 20, 3), 204, np.uint8)
    for given in (write_image(tmp_path / "a.png", grey), grey, grey / 255, grey / 255 * peak):
        (result,) = cnnspec.predict(SimpleNamespace(trained=TrainedModel(card, in_memory=brightness)), given)
        assert (result.label, result.confidence) == ("light", pytest.approx(0.8, abs=1e-4))
    with pytest.raises(DataError, match="not plain pixels"):
        cnnspec.predict(
            SimpleNamespace(trained=TrainedModel(replace(card, bounded=False))), tmp_path / "a.png"
        )


def test_a_model_that_holds_code_is_refused(trained, tmp_path):
    from cnnspec.runtime.framework import keras

    layers = [keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x[:, 0, 0], output_shape=(3,))]
    keras.Sequential(layers).save(tmp_path / "a.keras")
    with pytest.raises(RunError, match="not saved by `cnnspec train`"):
        cnnspec.predict(tmp_path / "a.keras", trained.pixels)
    add_card(tmp_path / "a.keras", trained.run.trained.card)
    with pytest.raises(RunError, match=r"cannot be opened.*[Ll]ambda"):
        cnnspec.predict(tmp_path / "a.keras", trained.pixels)


@pytest.mark.parametrize(
    ("card", "message"), [("{", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 9}', "format 9")]
)
def test_a_damaged_card_is_refused(tmp_path, card, message):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("cnnspec.json", card)
    with pytest.raises(RunError, match=message):
        cnnspec.evaluate(tmp_path, "digits")


def test_training_writes_the_report(trained):
    page = (trained.run.folder / "report.html").read_text("utf-8")
    assert f"<b>{trained.run.test_accuracy:.1%}</b> of 9 test samples" in page
    assert page.count('alt="filter') == page.count('alt="map') == 4


def test_a_download_is_stored_for_later_runs(tmp_path, monkeypatch):
    from cnnspec.runtime.framework import keras

    x, y = np.arange(4 * 784).astype(np.uint8).reshape(4, 28, 28), np.arange(4)
    monkeypatch.setattr(keras.datasets.mnist, "load_data", lambda: ((x, y), (x[:1], y[:1])))
    monkeypatch.setenv("CNNSPEC_DATA", str(tmp_path / "new"))
    from cnnspec.data.info import survey
    from cnnspec.runtime.named_download import download

    assert survey("mnist", download=download).counts == survey("mnist").counts == {"train": 4, "test": 1}
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mnist.npz"]


def test_many_samples_get_what_a_few_do(trained):
    few, many = (cnnspec.predict(trained.run, np.tile(trained.pixels, (n, 1, 1, 1))) for n in (1, 70))
    assert np.allclose(many.probabilities, np.tile(few.probabilities, (70, 1)), atol=1e-5)
