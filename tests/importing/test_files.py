"""Files from Keras 2 and 3, sound and damaged, and the command."""

import copy
import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import cnnspec
from cnnspec.cli.main import main
from cnnspec.importing.sources import ModelError
from tests.importing.models import assert_round_trip, statements

FIXTURES = Path(__file__).with_name("fixtures")
KERAS_2 = {
    "chain": "rescale 1/255; conv 4 3x3 relu l2=0.0001; pool max 2; sepconv 4 3x3 same bn leaky_relu 0.1; "
    "flatten; dropout 0.3; dense 3 softmax",
    "graph": "conv 4 3x3 silu; residual { dwconv 3x3 same bn relu6 bias=true; conv 4 1x1 init=he_normal }; "
    "concat { branch { conv 2 1x1 }; branch { pool avg 3 same stride=1 } }; "
    "layernorm; pool global avg; dense 3",
}
SPEC = "input 8x8x3; conv 4 3x3 bn relu; residual { conv 4 1x1 l2=0.1 }; pad 1; flatten; dropout 0.5; dense 2"


@pytest.mark.parametrize("file", ["chain.h5", "chain.json", "graph.h5", "graph.json", "graph.keras"])
def test_keras_2_files(file):
    assert statements(cnnspec.from_keras(FIXTURES / f"keras2-{file}")) == KERAS_2[Path(file).stem]


def test_keras_2s_hard_sigmoid_is_another_function():
    with zipfile.ZipFile(FIXTURES / "keras2-graph.keras") as archive:
        text = archive.read("config.json").decode()
    with pytest.raises(ModelError, match="another slope"):
        cnnspec.from_keras(text.replace("swish", "hard_sigmoid"))


def stand_in(group, path=()):
    """A Keras 2 model's layers as far as `copy_weights` uses them, read from its `.h5`."""

    def get_weights():
        own = group[path[0]]
        return [own[name][()] for name in own.attrs["weight_names"] if path[-1] in name.split("/")]

    return SimpleNamespace(get_layer=lambda name: stand_in(group, (*path, name)), get_weights=get_weights)


@pytest.mark.parametrize("name", KERAS_2)
def test_outputs_equal_those_that_keras_2_gave(name):
    path, recorded = FIXTURES / f"keras2-{name}.h5", np.load(FIXTURES / "keras2-outputs.npz")
    rebuilt = cnnspec.compile(cnnspec.from_keras(path))
    with h5py.File(path) as file:
        original = stand_in(file["model_weights"])
        original.to_json = path.with_suffix(".json").read_text
        cnnspec.copy_weights(original, rebuilt)
    np.testing.assert_allclose(rebuilt(recorded["sample"]), recorded[name], atol=1e-4)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_keras_3_files(suffix, tmp_path):
    model = cnnspec.compile(SPEC)
    model.save(tmp_path / f"model{suffix}")
    assert statements(assert_round_trip(model, tmp_path / f"model{suffix}")) == SPEC.partition("; ")[2]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(text).encode(),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
    ],
)
def test_json_as_people_save_it(save, tmp_path):
    (tmp_path / "model.txt").write_bytes(save((FIXTURES / "keras2-graph.json").read_text()))
    assert statements(cnnspec.from_keras(tmp_path / "model.txt")) == KERAS_2["graph"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a `.keras`"),
        (b"<html>", "an HTML page"),
        (b"[" * 100_000, "not a `.keras`"),
        (b'{"accuracy": 1}', "to_json"),
        (b'{"class_name": "MyNet", "config": {}}', "subclassed"),
        ((FIXTURES / "keras2-graph.keras").read_bytes()[:9000], "cannot read"),
        ((FIXTURES / "keras2-graph.h5").read_bytes()[:900], "cannot read"),
    ],
    ids=range(7),
)
def test_files_that_are_no_model(content, message, tmp_path):
    (tmp_path / "model.keras").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        cnnspec.from_keras(tmp_path / "model.keras")


def test_weights_alone(tmp_path):
    cnnspec.compile("input 2; dense 1").save_weights(tmp_path / "model.weights.h5")
    with pytest.raises(ModelError, match="no architecture"):
        cnnspec.from_keras(tmp_path / "model.weights.h5")


def test_any_damage_gives_a_spec_or_our_error():
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    texts = [cnnspec.compile(SPEC).to_json(), (FIXTURES / "keras2-graph.json").read_text()]
    generator, refused = random.Random(0), 0
    for saved in map(json.loads, texts * 200):
        holder, key = generator.choice(list(places(saved)))
        holder[key] = copy.copy(
            generator.choice([None, -1, 0, 1e300, float("nan"), "dense", [], [[]], {}, True])
        )
        try:
            assert cnnspec.from_keras(json.dumps(saved)).layers
        except ModelError as error:
            assert "fault in cnnspec" not in str(error)
            refused += 1
    assert refused > 100


def test_the_command_loads_no_framework(tmp_path):
    program = (
        "import sys; from cnnspec.cli.main import main\n"
        "assert main(['import', *sys.argv[1:]]) == 0\n"
        "assert not {'keras', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    out = tmp_path / "new" / "net.cnn"
    subprocess.run([sys.executable, "-c", program, FIXTURES / "keras2-graph.h5", "-o", out], check=True)
    assert statements(cnnspec.load(out)) == KERAS_2["graph"]


def test_the_command_prints_and_spares_its_source(tmp_path, capsys):
    path, text = tmp_path / "model.json", (FIXTURES / "keras2-chain.json").read_text()
    path.write_text(text)
    assert main(["import", str(path)]) == 0
    assert statements(cnnspec.parse(capsys.readouterr().out)) == KERAS_2["chain"]
    assert main(["import", str(path), "-o", str(path)]) == 2
    assert path.read_text() == text
    assert main(["import", str(tmp_path / "absent.keras")]) == 1
