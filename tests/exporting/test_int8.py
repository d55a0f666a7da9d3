"""int8 files: their size and score, what stays in float, and the refusals."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

import cnnspec
from cnnspec.artifacts.trained_model import TrainedModel
from cnnspec.cli.main import main
from cnnspec.compiler.file_size import onnx_size
from cnnspec.errors import ExportError
from cnnspec.exporting.int8 import _layers_in_words

SPEC = "conv 16 3 same bn relu; conv 32 3 same bn relu; pool max 2; dense 64 relu; dense classes softmax"


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return cnnspec.train(SPEC, "digits", epochs=6, out=tmp_path_factory.mktemp("int8") / "run")


def with_wide_range(run, factor):
    """The same function, but one channel of the first map dwarfs the rest, as in a MobileNet."""
    model = cnnspec.open_model(run.folder).keras_model
    norm, second = model.get_layer("conv2d_bn"), model.get_layer("conv2d_1")
    scale = np.where(np.arange(16) == np.argmax(norm.beta.numpy()), factor, 1).astype("float32")
    norm.gamma.assign(norm.gamma * scale), norm.beta.assign(norm.beta * scale)
    second.kernel.assign(second.kernel / scale[:, None])
    return TrainedModel(run.trained.card, in_memory=model)


def test_the_command_reports_both_models_and_the_file_stands_alone(digits, tmp_path, capsys):
    path = tmp_path / "small.onnx"
    assert main(["export", str(digits.folder), "--int8", "-o", str(path)]) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("validation accuracy", "float32", "int8", " ms", " kB"))
    onnx.checker.check_model(path, full_check=True)
    assert path.stat().st_size < 0.4 * (digits.folder / "model.onnx").stat().st_size
    assert path.stat().st_size <= onnx_size(digits.trained.network, len(SPEC), int8=True)
    assert cnnspec.evaluate(path, "digits").accuracy >= digits.test_accuracy - 0.01
    with pytest.raises(cnnspec.UsageError, match="already"):
        cnnspec.export(path, tmp_path / "again.onnx", int8=True)


def test_the_score_is_that_of_the_runs_own_validation_split(digits, tmp_path):
    done = cnnspec.export(digits, tmp_path / "small.onnx", int8=True)
    assert done.comparison.float32.score == pytest.approx(digits.history[-1]["val_accuracy"])
    assert f"scored on {digits.metrics['samples']['validation']} samples" in done.notes[-1]


def test_sensitive_layers_stay_in_float(digits, tmp_path):
    done = cnnspec.export(with_wide_range(digits, 3000), tmp_path / "small.onnx", int8=True)
    assert "Of 4 layers, 2 compute in int8" in done.notes[-1]
    assert done.comparison.int8.size < 0.5 * done.comparison.float32.size
    assert cnnspec.evaluate(done.path, "digits").accuracy >= digits.test_accuracy - 0.01


def test_stored_layers_are_counted_only_if_there_are_some():
    assert _layers_in_words(9, 7, 0).endswith("the most sensitive compute in float.")
    assert _layers_in_words(9, 7, 1).endswith("in float, 1 of them from int8 weights.")


def test_litert_holds_integers_only(digits, tmp_path):
    done = cnnspec.export(digits.folder, tmp_path / "small.tflite", int8=True)
    interpreter = Interpreter(str(done.path))
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [1, 8, 8, 1]
    assert done.comparison.int8.score >= done.comparison.float32.score - 0.01 > 0.9


def test_a_file_that_loses_too_much_is_refused(digits, tmp_path):
    with pytest.raises(ExportError, match=r"loses more than 1 point.*ONNX"):
        cnnspec.export(with_wide_range(digits, 3000), tmp_path / "small.tflite", int8=True)
    assert not list(tmp_path.iterdir())


def test_any_size_is_refused_where_a_byte_is_not_a_share_of_255(digits, tmp_path):
    with pytest.raises(cnnspec.UsageError, match="other values"):
        cnnspec.export(digits, tmp_path / "any.onnx", any_size=True)


def test_with_any_size_and_never_over_the_data(run, data, tmp_path):
    path = cnnspec.export(run, tmp_path / "small.onnx", int8=True, any_size=True).path
    assert cnnspec.evaluate(path, data).accuracy >= run.test_accuracy - 0.02
    with pytest.raises(cnnspec.UsageError, match="would overwrite"):
        cnnspec.export(run, data, to="onnx", int8=True)


def test_a_run_on_arrays_is_given_them_again(data, tmp_path):
    arrays = dict(np.load(data))
    run = cnnspec.train("dense classes", arrays, epochs=2, validation=0)
    with pytest.raises(cnnspec.UsageError, match="--data"):
        cnnspec.export(run, tmp_path / "small.onnx", int8=True)
    assert (
        "training accuracy" in cnnspec.export(run, tmp_path / "small.onnx", int8=True, data=arrays).notes[2]
    )


@pytest.mark.parametrize(
    ("source", "name", "option", "words"),
    [
        ("dense 3", "a.onnx", "int8", "needs a run"),
        ("dense 3", "a.keras", "int8", "is for `onnx` and `litert`"),
        ("dense 3", "a.tflite", "any_size", "is for `onnx`"),
        ("input 9x2; dense 3", "a.onnx", "any_size", "is for pictures"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(source, name, option, words, tmp_path):
    with pytest.raises(cnnspec.UsageError, match=words):
        cnnspec.export(source, tmp_path / name, **{option: True})


def test_each_long_step_shows_its_progress(digits, tmp_path):
    shown = {}
    cnnspec.export(
        with_wide_range(digits, 3000),
        tmp_path / "small.onnx",
        int8=True,
        progress=lambda label, done, total: shown.update({label: done / total}),
    )
    steps = ["Calibrating", "Scoring float32 on training samples", "Finding the sensitive layers"]
    assert all(shown[step] == 1 for step in [*steps, "Scoring int8 in 2 of 4 layers on validation samples"])
