"""Predicting and evaluating from `model.onnx`."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import cnnspec
from cnnspec.cli.main import main
from cnnspec.inference.predictor import Predictor
from cnnspec.layers import registry
from cnnspec.runtime.build import weights_of

FORMAT_1 = Path(__file__).parents[1] / "training/format1"


def modules_of(*arguments):
    script = "import sys; from cnnspec.cli.main import main; assert not main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_one_picture_needs_no_framework_parser_or_page(trained):
    heavy = {"tensorflow", "keras", "onnx", "lark", "rich", "jinja2"}
    assert not heavy & modules_of("predict", trained.run.folder, trained.paths[0])


def test_an_older_run_needs_no_framework():
    assert not {"tensorflow", "keras"} & modules_of("evaluate", FORMAT_1 / "finished", "--data", "digits")


@pytest.mark.parametrize("name", ["finished", "awkward", "signals"])
def test_an_older_runs_weights_are_read_as_keras_reads_them(name):
    model = cnnspec.open_model(FORMAT_1 / name)
    stored = model.weights
    assert "keras_model" not in vars(model)
    np.testing.assert_equal(stored, weights_of(model.keras_model, model.program))


@pytest.mark.parametrize("count", [1, 20_000])
def test_onnx_runtime_agrees_with_keras(trained, count):
    samples = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)
    model = cnnspec.open_model(trained.run.folder)
    fast = np.concatenate(list(Predictor(model).outputs([samples], count)))
    plain = model.keras_model(samples.astype("float32"))
    np.testing.assert_allclose(fast, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("any_size", [False, True])
def test_the_file_alone_gives_the_runs_answers(trained, any_size, tmp_path):
    path = cnnspec.export(trained.run.folder, tmp_path / "alone.bin", to="onnx", any_size=any_size).path
    assert cnnspec.predict(path, trained.paths) == cnnspec.predict(trained.run, trained.paths)
    assert (
        cnnspec.evaluate(path, trained.data).to_json()
        == cnnspec.evaluate(trained.run, trained.data).to_json()
    )
    session = onnxruntime.InferenceSession(path)
    names = [end.name for end in (*session.get_inputs(), *session.get_outputs())]
    assert names == ["image" if any_size else "input", "logits"]


def test_a_file_that_lists_few_samples_still_scores_only_unseen_ones(tmp_path):
    generator, labels = np.random.default_rng(0), np.arange(600) % 2
    data = generator.normal(labels[:, None], 1, (600, 20)), labels
    run = cnnspec.train("dense classes", data, epochs=1, out=tmp_path / "run")
    alone = cnnspec.evaluate(file := run.folder / "model.onnx", data)
    assert (alone.split, alone.accuracy, alone.samples) == ("held-out", run.test_accuracy, run.scores.samples)
    said = " ".join(cnnspec.evaluate(file, (data[0][:100], labels[:100])).notes)
    assert cnnspec.evaluate(file, (data[0][:500], labels[:500])).split == "all"
    assert "trained on some of these" in said and "lists 100 of its" in said


def test_threads_share_one_model(trained):
    model = cnnspec.open_model(trained.run.folder / "model.onnx")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: cnnspec.predict(model, path)[0], trained.paths))
    assert answers == [cnnspec.predict(trained.run, path)[0] for path in trained.paths]


def test_a_changed_file_is_opened_anew_and_a_damaged_one_refused(trained, tmp_path):
    path = Path(shutil.copy(trained.run.folder / "model.onnx", tmp_path))
    assert cnnspec.predict(path, trained.paths[0])
    content = path.read_bytes()
    place = content.index(max((each.raw_data for each in onnx.load(path).graph.initializer), key=len))
    for damaged in (content[:place] + b"\1\2\3\4" + content[place + 4 :], content[:500], b""):
        path.write_bytes(damaged)
        with pytest.raises(cnnspec.RunError, match="damaged"):
            cnnspec.predict(path, trained.paths[0])


def test_a_file_from_elsewhere_is_named_as_such(trained, tmp_path):
    with pytest.raises(cnnspec.RunError, match="classes are not known"):
        cnnspec.open_model(cnnspec.export("dense 3", tmp_path / "fresh.onnx").path)
    folder = shutil.copytree(trained.run.folder, tmp_path / "run")
    shutil.copy(FORMAT_1 / "finished/model.keras", folder)
    with pytest.raises(cnnspec.RunError, match="another model"):
        cnnspec.predict(folder, trained.paths[0])
    (folder / "model.onnx").unlink()
    assert cnnspec.evaluate(folder, "digits").loss == cnnspec.evaluate(FORMAT_1 / "finished", "digits").loss


@pytest.mark.parametrize("call", [("GaussianNoise", {"stddev": 0.1}), ("UnitNormalization", {})])
def test_a_hosts_kind_predicts_and_exports_where_it_is_not_registered(call, trained, tmp_path, capsys):
    @dataclass(frozen=True)
    class Own(cnnspec.Layer):
        word = "own"

        def lower(self, shape):
            return [cnnspec.Call(f"layers.{call[0]}", call[1])]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_layers", registry.layer_words())
        cnnspec.register_layer(Own)
        spec = "input 12x16x3; normalize; conv 4 3 bn gelu; conv 4 3 groups=2; own; dense classes softmax"
        run = cnnspec.train(spec, trained.data, epochs=1, out=tmp_path / "run")
    lone, expected = shutil.copy(run.folder / "model.keras", tmp_path), np.max(run.model(trained.pixels[:1]))
    for number, source in enumerate((run.folder, lone)):
        exported = tmp_path / f"{number}.onnx"
        assert main(["export", str(source), "-o", str(exported)]) == 0
        for model in (source, exported):
            capsys.readouterr()
            assert main(["predict", str(model), str(trained.paths[0]), "--json"]) == 0
            assert json.loads(capsys.readouterr().out)[0]["confidence"] == pytest.approx(expected, abs=1e-4)
    assert (run.folder / "model.onnx").is_file()
    assert main(["export", str(run.folder), "--to", "python"]) == 1
