"""`--to python`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cnnspec
from cnnspec.compiler.settings.forms import OPTIMIZERS, SCHEDULES
from cnnspec.layers.registry import BUILT_IN
from cnnspec.runtime.framework import keras
from cnnspec.training.history import rates

ROOT = Path(__file__).parents[2]
SPECS = sorted((ROOT / "specs").glob("*.cnn"))
EXAMPLES = [text for kind in BUILT_IN for text in kind.examples]
NET = "input 8x8x3; conv 4 3 relu; pool global avg; dense 3"
EVERYTHING = f"""{NET}
augment {{ flip both; shift 1; rotate 10; zoom 0.1; cutout 2; brightness 0.1; contrast 0.1; noise 0.01 }}
train {{ optimizer muon adam_lr=0.05; schedule linear warmup=0.1; label_smoothing 0.1; class_weight balanced
  early_stop patience=3; scaling standard; fit pad; epochs 4 }}"""


def script(source, path, **options):
    cnnspec.export(source, path, **options)
    return runpy.run_path(str(path))


def described(model):
    """Each layer's class, options and inputs, without the names."""
    layers = [layer for layer in model.layers if not isinstance(layer, keras.layers.InputLayer)]
    places = {id(layer.output): index for index, layer in enumerate(layers)}
    return [
        (
            type(layer),
            json.dumps(layer.get_config() | {"name": ""}),
            [places.get(id(tensor)) for tensor in keras.tree.flatten(layer.input)],
        )
        for layer in layers
    ]


@pytest.mark.parametrize("source", [*SPECS, *EXAMPLES], ids=lambda source: getattr(source, "name", source))
def test_build_model_equals_the_compiled_model(source, tmp_path):
    network = cnnspec.load(source) if isinstance(source, Path) else cnnspec.parse(source)
    build_model = script(network, tmp_path / "net.py")["build_model"]
    # The weights' values play no part here, and VGG-16 has half a gigabyte of them.
    with keras.StatelessScope(initialize_variables=False):
        assert described(build_model()) == described(cnnspec.compile(network))


def test_a_chain_is_sequential_with_shapes_and_without_defaults(tmp_path):
    cnnspec.export("input 32x32x3; conv 32 3x3 relu; pool max 2; dense 10 softmax", tmp_path / "net.py")
    assert """    return keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Conv2D(32, (3, 3), activation="relu"),  # 30x30x32
            layers.MaxPooling2D((2, 2)),  # 15x15x32
            layers.Flatten(),  # 7200
            layers.Dense(10, activation="softmax"),  # 10
        ]
    )""" in (tmp_path / "net.py").read_text()


@pytest.mark.parametrize(
    "settings", [["--isolated"], ["--config", ROOT / "pyproject.toml"]], ids=["ruff's", "ours"]
)
def test_scripts_pass_ruff(settings, run, tmp_path):
    trainings = [
        f"{NET}; train {{ optimizer sgd lr=0.1; schedule {name}; validation 0 }}" for name in SCHEDULES
    ]
    wide = f"input 4x2; concat {{ {'branch { conv 2 1 };' * 14} }}"
    far = f'{NET}; train {{ data "/{"far away/" * 20}"; precision mixed }}'
    for index, source in enumerate([*SPECS, *EXAMPLES, *trainings, EVERYTHING, wide, far, run]):
        cnnspec.export(source, tmp_path / f"net{index}.py")
    for command in (["check"], ["format", "--diff"]):
        result = subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--no-cache", *settings, tmp_path],
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout[:3000]


def test_it_trains_where_cnnspec_cannot_be_imported(data, tmp_path):
    spec = f'{NET} softmax; train {{ data "{data}"; optimizer adam lr=0.05; epochs 6 }}'
    cnnspec.export(spec, tmp_path / "net.py")
    (tmp_path / "cnnspec.py").write_text("raise ImportError")
    command = [sys.executable, "net.py", "--out", "trained.keras"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Classes: [5, 6, 7]" in result.stdout, result.stderr
    assert "Test accuracy: 100.00%" in result.stdout
    arrays, model = np.load(data), keras.models.load_model(tmp_path / "trained.keras")
    assert (np.argmax(model(arrays["x_test"]), axis=1) + 5 == arrays["y_test"]).all()


def test_every_setting_at_once(data, tmp_path):
    model = script(EVERYTHING, tmp_path / "net.py")["train"](data)
    assert "Muon optimizer is not in Keras" in (tmp_path / "net.py").read_text()
    assert not any("Random" in type(layer).__name__ for layer in model.layers)
    arrays = np.load(data)
    assert (np.argmax(model(arrays["x_test"]), axis=1) + 5 == arrays["y_test"]).mean() > 0.9


def test_image_folders_and_one_unit(tmp_path, capsys):
    for split in ("Training", "Testing"):
        for name, level in (("dark", 20), ("light", 230)):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for index in range(10):
                Image.new("RGB", (12, 9), (level + index,) * 3).save(folder / f"{index}.png")
    spec = "input 4x4x1; dense 1; train { optimizer adam lr=0.3; epochs 30; scaling standard; validation 0 }"
    script(spec, tmp_path / "net.py")["train"](tmp_path / "photos")
    assert "Test accuracy: 100.00%" in capsys.readouterr().out


def test_named_sets_give_their_shape_and_are_read_from_the_cache(tmp_path, monkeypatch):
    images, labels = np.full((20, 28, 28), 200, "uint8"), np.arange(20) % 10
    np.savez(tmp_path / "mnist.npz", x_train=images, y_train=labels, x_test=images[:5], y_test=labels[:5])
    monkeypatch.setenv("CNNSPEC_DATA", str(tmp_path))
    names = script("dense classes; train { data mnist }", tmp_path / "net.py")
    splits, white = names["load_data"](names["DATA"])
    assert white == 255
    assert {split: x.shape for split, (x, _) in splits.items()} == {
        "train": (18, 28, 28, 1),
        "val": (2, 28, 28, 1),
        "test": (5, 28, 28, 1),
    }


class TrainingLoop(Exception):
    """Stops a script where it would start to train."""


def compiled_by(spec, data, tmp_path, monkeypatch):
    def fit(model, *arrays, **options):
        raise TrainingLoop(model, options)

    monkeypatch.setattr(keras.Sequential, "fit", fit)
    with pytest.raises(TrainingLoop) as stop:
        script(spec, tmp_path / "net.py")["train"](data)
    return stop.value.args


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name not in ("muon", "ridge")])
def test_each_optimizer_is_keras_own_at_its_default_rate(name, data, tmp_path, monkeypatch):
    model, _ = compiled_by(
        f"{NET}; train {{ optimizer {name}; schedule cosine }}", data, tmp_path, monkeypatch
    )
    stock = keras.optimizers.get(name)
    assert type(model.optimizer) is type(stock)
    assert float(model.optimizer.learning_rate) == pytest.approx(float(stock.learning_rate))


@pytest.mark.parametrize(
    "schedule",
    ["cosine warmup=0.2 floor=0.1", "linear floor=0.1", "linear warmup=0.2", "exponential", "step every=3"],
)
def test_schedules_follow_ours(schedule, data, tmp_path, monkeypatch):
    spec = f"{NET}; train {{ optimizer sgd lr=1; schedule {schedule}; batch 18; validation 0 }}"
    model, options = compiled_by(spec, data, tmp_path, monkeypatch)
    for epoch in (1, 4, 9):
        model.optimizer._iterations.assign(10 * epoch + 5)
        for callback in options.get("callbacks", ()):
            callback.on_train_batch_begin(5, {})
        ours = rates(cnnspec.parse(spec).train.schedule, [{}] * epoch, 10, 10)[5]
        # Keras's warm-up starts from 0, one step behind ours.
        assert float(model.optimizer.learning_rate) == pytest.approx(ours, rel=0.07 if epoch == 1 else 1e-4)


def test_bn_momentum_is_a_matter_of_training(data, tmp_path, monkeypatch):
    spec = "input 8x8x3; batchnorm; batchnorm momentum=0.5; dense 3; train { bn_momentum 0.8 }"
    model, _ = compiled_by(spec, data, tmp_path, monkeypatch)
    assert [layer.momentum for layer in model.layers[-1].layers[:2]] == [0.8, 0.5]


def test_a_runs_script_takes_the_runs_weights(run, data, tmp_path):
    model = script(run.folder, tmp_path / "net.py")["build_model"]()
    model.load_weights(run.folder / "model.keras")
    images = np.load(data)["x_test"].astype("float32")
    np.testing.assert_allclose(model(images), run.model(images), atol=1e-6)


def test_users_text_stays_text(tmp_path):
    odd = "a'''\"\"\"\\N{x}\u2028😀$fit"
    spec = tmp_path / f"{odd}\nraise SystemExit.cnn"
    spec.write_text(f'{NET}; train {{ data "{odd.replace(chr(34), chr(34) * 2)}" }}', encoding="utf-8")
    assert script(spec, tmp_path / "net.py")["DATA"] == str(tmp_path / odd)
