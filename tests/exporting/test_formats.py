"""Each format runs in its own runtime against Keras; and where files may be written."""

import json
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

import cnnspec
from cnnspec.cli.main import main
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.errors import MissingExtraError
from cnnspec.exporting.formats import FORMATS
from cnnspec.runtime import exporters
from cnnspec.runtime.framework import keras

SPEC = "input 8x8x3; conv 4 3 relu; dense 2"


def in_onnx(path, images):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: images})[0]


def in_litert(path, images):
    runner = Interpreter(str(path)).get_signature_runner()
    return next(iter(runner(**dict.fromkeys(runner.get_input_details(), images)).values()))


def in_tensorflow(path, images):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return loaded.serve(images)


RUNTIMES = {
    "keras": lambda path, images: keras.models.load_model(path)(images),
    "onnx": in_onnx,
    "litert": in_litert,
    "savedmodel": in_tensorflow,
}


@pytest.mark.parametrize("to", RUNTIMES)
def test_a_run_gives_the_same_outputs_from_raw_pixels(to, run, data, tmp_path, capfd):
    images = np.load(data)["x_test"][:7].astype("float32")
    done = cnnspec.export(run.folder, tmp_path / f"model{FORMATS[to].suffix}", to=to)
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [done.path]
    assert "from 0 to 255" in done.notes[0]
    assert "probabilities for: 5, 6, 7" in done.notes[1]
    np.testing.assert_allclose(RUNTIMES[to](done.path, images), run.model(images), atol=1e-4)


@pytest.mark.parametrize("to", RUNTIMES)
def test_every_file_carries_the_card(to, run, tmp_path):
    for _ in range(1 + (to == "savedmodel")):
        path = cnnspec.export(run, tmp_path / f"model{FORMATS[to].suffix}", to=to).path
    if to == "onnx":
        text = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map["cnnspec"]
    else:
        text = (
            path / "assets.extra/cnnspec.json" if path.is_dir() else zipfile.Path(path, "cnnspec.json")
        ).read_text()
    expected = {
        "task": "classification",
        "classes": ["5", "6", "7"],
        "input_shape": [8, 8, 3],
        "fit": "stretch",
        "value_range": [0, 255],
    }
    assert json.loads(text).items() >= expected.items()


def test_a_process_on_jax_exports_files_that_tensorflow_made(data, tmp_path):
    script = f"""if True:
        import cnnspec, numpy as np
        run = cnnspec.train("conv 4 3 bn relu; dense classes", {str(data)!r}, epochs=1, backend="jax")
        for to in ("onnx", "litert", "savedmodel"):
            cnnspec.export(run, to, to=to)
        np.save("expected.npy", run.model(np.ones((1, 8, 8, 3), "float32")))
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert b"XlaCallModule" not in (tmp_path / "savedmodel/saved_model.pb").read_bytes()
    for to in ("onnx", "litert", "savedmodel"):
        result = RUNTIMES[to](tmp_path / to, np.ones((1, 8, 8, 3), "float32"))
        np.testing.assert_allclose(result, np.load(tmp_path / "expected.npy"), atol=1e-4)


def test_a_runs_model_imports_with_its_scaling(run, data):
    rebuilt = cnnspec.compile(cnnspec.from_keras(run.folder))
    cnnspec.copy_weights(run.model, rebuilt)
    images = np.load(data)["x_test"].astype("float32")
    np.testing.assert_allclose(rebuilt(images), run.model(images), atol=1e-6)


def test_the_command_is_quiet_and_says_that_a_spec_has_fresh_weights(tmp_path):
    command = [sys.executable, "-m", "cnnspec", "export", "-", "--to", "onnx", "-o", tmp_path / "net.onnx"]
    result = subprocess.run(command, input="dense classes", capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "fresh, not trained" in result.stdout
    assert "Assumed 10 classes" in result.stdout
    assert in_onnx(tmp_path / "net.onnx", np.ones((2, 32, 32, 3), "float32")).shape == (2, 10)


def test_svg_is_the_reports_diagram(tmp_path):
    network = cnnspec.parse(SPEC)
    path = cnnspec.export(network, tmp_path / "net.svg").path
    assert path.read_text(encoding="utf-8") == diagram_svg(network)
    assert ElementTree.parse(path).getroot().tag == "{http://www.w3.org/2000/svg}svg"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("cnnspec.exporting.formats.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="`litert` extra"):
        cnnspec.export(SPEC, tmp_path / "net", to="litert")


def test_an_operation_that_the_format_lacks_is_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "net.tflite").write_text("earlier")
    with pytest.raises(exporters.ExportError, match="lacks the operation ResizeBicubic"):
        cnnspec.export("input 4x4x1; resize 6 bicubic", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_file_with_wrong_outputs_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(exporters, "_litert", lambda model, path, sample: np.asarray(model(sample)) * 1.1)
    with pytest.raises(exporters.ExportError, match="off Keras's"):
        cnnspec.export(SPEC, tmp_path / "net.tflite")
    assert not list(tmp_path.iterdir())


def test_no_source_is_overwritten(run, tmp_path, capsys):
    (tmp_path / "blocks.cnn").write_text("dense 2")
    (spec := tmp_path / "net.cnn").write_text('use "blocks.cnn"')
    (tmp_path / "link.py").symlink_to(spec)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("keep")
    files = [path for folder in (tmp_path, run.folder) for path in folder.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in files]
    for source, to, out in [
        (spec, "python", spec),
        (spec, "python", tmp_path / "link.py"),
        (spec, "svg", tmp_path / "blocks.cnn"),
        (spec, "savedmodel", tmp_path),
        (spec, "savedmodel", tmp_path / "notes"),
        (spec, "python", tmp_path / "notes"),
        (spec, "keras", tmp_path / "net.h5"),
        (run.folder, "keras", run.folder / "model.keras"),
        (run.folder, "python", run.folder / "spec.cnn"),
        (run.folder, "savedmodel", run.folder),
    ]:
        assert main(["export", str(source), "--to", to, "-o", str(out)]) == 2
        assert out.name in capsys.readouterr().err
    assert [path.read_bytes() for path in files] == before


def test_a_saved_model_replaces_an_earlier_one(tmp_path):
    for units in (2, 3):
        cnnspec.export(f"input 4; dense {units}", tmp_path / "served", to="savedmodel")
    assert in_tensorflow(tmp_path / "served", np.ones((1, 4), "float32")).shape == (1, 3)


@pytest.mark.parametrize("metrics", [None, "{"], ids=["stopped", "damaged"])
def test_a_run_exports_with_its_data_whatever_became_of_its_metrics(run, data, metrics, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "metrics.json").unlink()
    if metrics:
        (folder / "metrics.json").write_text(metrics)
    assert data.name in cnnspec.export(folder, tmp_path / "net.py").path.read_text()
