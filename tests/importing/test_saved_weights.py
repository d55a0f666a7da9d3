"""Weights read from files as data, and their pairing with a spec's layers."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import cnnspec
from cnnspec.importing.saved_weights import matched_weights, saved_layers
from cnnspec.importing.sources import ModelError
from cnnspec.runtime.framework import keras
from tests.importing.models import randomize, statements

layers = keras.layers
FIXTURES = Path(__file__).with_name("fixtures")
TEACHABLE = FIXTURES / "keras2-teachable.h5"
BODY = (
    "pad after=1; conv 4 3x3 bn relu6 stride=2; residual { dwconv 3x3 same bn relu6 bias=true; conv 4 1x1 }"
)


def outputs(path, network, sample):
    """Those of the network, with all of its weights from the file."""
    matched, model = matched_weights(path, network), cnnspec.compile(network)
    assert list(matched) == [node.name for node in network.layers if node.weights]
    for node in network.layers:
        own = [layer for layer in model.layers if layer.name in (node.name, f"{node.name}_bn")]
        weights = [weight for layer in own for weight in layer.weights]
        for weight, array in zip(weights, matched.get(node.name, []), strict=True):
            weight.assign(array)
    return np.asarray(model(sample))


def saved(model, path):
    randomize(model)
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(path)
    return path


def assert_same_outputs(model, path, text):
    sample = np.random.default_rng(0).normal(size=(2, *model.input_shape[1:])).astype("float32")
    np.testing.assert_allclose(outputs(path, cnnspec.parse(text), sample), model(sample), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("keras2-teachable.h5", "teachable"),
        ("keras2-teachable-weights.h5", "teachable"),
        ("teachable-tfjs", "teachable"),
        ("keras2-transfer.h5", "transfer"),
        ("keras2-transfer.keras", "transfer"),
        ("keras2-graph.keras", "graph"),
    ],
)
def test_outputs_equal_those_that_keras_2_gave(file, name):
    recorded = np.load(
        FIXTURES / ("keras2-outputs.npz" if name == "graph" else "keras2-transfer-outputs.npz")
    )
    network = cnnspec.from_keras(FIXTURES / file.replace("-weights", ""))
    np.testing.assert_allclose(
        outputs(FIXTURES / file, network, recorded["sample"]), recorded[name], atol=1e-4
    )


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_partly_frozen_base_from_keras_2(suffix):
    assert statements(cnnspec.from_keras(FIXTURES / f"keras2-transfer{suffix}")) == (
        f"augment {{ flip; rotate 36 }}; rescale 1/127.5; rescale 1 offset=-1; frozen {{ {BODY} }}; "
        "conv 4 1x1; pool global avg; dropout 0.2; dense 2"
    )


def test_layers_have_their_names_and_kinds():
    first, norm = saved_layers(FIXTURES / "teachable-tfjs" / "model.json")[0], saved_layers(TEACHABLE)[-3]
    assert first[:2] == ("sequential/model1/stem/conv", "Conv2D")
    assert (norm.kind, [array.shape for array in norm.arrays]) == ("BatchNormalization", [(4,)] * 4)


@pytest.mark.parametrize(
    ("text", "fresh"),
    [
        (
            f"input 20x20x3; frozen {{ {BODY} }}; conv 4 1; pool global avg; dense 5 relu; dense 7",
            ["dense_1"],
        ),
        (f"input 8x8x1; {BODY}; conv 4 1; pool global max; dense 5", ["conv2d"]),
        (f"input 8x8x3; {BODY}; pool global avg; dense 4", ["dense"]),
        (f"input 8x8x3; {BODY}; conv 4 3 same; conv 4 1", ["conv2d_2", "conv2d_3"]),
    ],
)
def test_an_edited_spec_takes_what_is_still_the_same(text, fresh):
    network = cnnspec.parse(text)
    matched = matched_weights(TEACHABLE, network)
    assert [node.name for node in network.layers if node.weights and node.name not in matched] == fresh
    original = matched_weights(TEACHABLE, cnnspec.from_keras(TEACHABLE))
    for name, arrays in matched.items():
        np.testing.assert_equal(arrays, original[name])


@pytest.fixture(scope="module")
def branched():
    inputs = keras.Input((6, 6, 4))
    tanh, relu, last, first = (
        layers.Conv2D(4, 1, activation=f)(inputs) for f in ("tanh", "relu", None, None)
    )
    x = layers.Concatenate()([first, layers.Add()([tanh, relu]), last])
    return keras.Model(inputs, layers.Dense(2)(layers.GlobalAveragePooling2D()(x)))


SUM = "branch { add { branch { conv 4 1 relu }; branch { conv 4 1 tanh } } }"
BRANCHED = (
    f"input 6x6x4; concat {{ branch {{ conv 4 1 }}; {SUM}; branch {{ conv 4 1 }} }}; pool global avg; dense 2"
)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_like_branches_pair_by_place(branched, suffix, tmp_path):
    assert_same_outputs(branched, saved(branched, tmp_path / f"model{suffix}"), BRANCHED)


def test_like_branches_are_left_out_without_an_architecture(branched, tmp_path):
    path = saved(branched, tmp_path / "model.weights.h5")
    assert list(matched_weights(path, cnnspec.parse(BRANCHED))) == ["dense"]


def test_one_of_two_like_branches_is_left_out(branched, tmp_path):
    path = saved(branched, tmp_path / "model.keras")
    assert matched_weights(path, cnnspec.parse("input 6x6x4; conv 4 1; pool global avg; dense 2")) == {}


def test_a_long_chain_pairs_by_order(tmp_path):
    text = "input 4; repeat 12 { dense 4 bn tanh }"
    model = cnnspec.compile(text)
    assert_same_outputs(model, saved(model, tmp_path / "model.weights.h5"), text)


def test_an_order_that_freezing_shuffled_is_not_trusted(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file.attrs["layer_names"] = ["base"]
        shapes = {"last/kernel:0": (4, 4), "first/kernel:0": (3, 4), "middle/kernel:0": (4, 4)}
        file.create_group("base").attrs["weight_names"] = list(shapes)
        for name, shape in shapes.items():
            file["base"][name] = np.zeros(shape, "float32")
    network = cnnspec.parse("input 3; repeat 3 { dense 4 bias=false }")
    assert list(matched_weights(tmp_path / "weights.h5", network)) == ["dense"]


@pytest.mark.parametrize("bias", ["bias=true", ""])
def test_other_spellings_of_the_same_net(bias, tmp_path):
    model = keras.Sequential(
        [
            keras.Input((6, 6, 4)),
            layers.GaussianNoise(0.1),
            layers.Conv2D(4, 3, groups=4),
            layers.BatchNormalization(),
            layers.Dense(3, use_bias=False),
        ]
    )
    text = f"input 6x6x4; dwconv 3 bn {bias}; conv 3 1"
    assert_same_outputs(model, saved(model, tmp_path / "model.keras"), text)


@pytest.fixture
def tfjs(tmp_path):
    """Changes a copy of the TF.js model, and gives its folder."""
    folder = shutil.copytree(FIXTURES / "teachable-tfjs", tmp_path / "model")
    text = (folder / "model.json").read_text()

    def changed(change):
        content = json.loads(text)
        change(content)
        (folder / "model.json").write_text(json.dumps(content))
        return folder

    return changed


def test_a_model_that_tfjs_itself_saved_with_quantized_weights(tmp_path):
    options = {"name": "d", "units": 2, "batch_input_shape": [None, 1]}
    topology = {"class_name": "Sequential", "config": [{"class_name": "Dense", "config": options}]}
    weights = [
        {"name": "d/bias", "quantization": {"dtype": "uint8", "scale": 0.5, "min": -1}, "shape": [2]},
        {"name": "d/kernel", "quantization": {"dtype": "float16"}, "shape": [1, 2]},
    ]
    manifest = [{"paths": ["./weights.bin"], "weights": [w | {"dtype": "float32"} for w in weights]}]
    (tmp_path / "model.json").write_text(json.dumps({"modelTopology": topology, "weightsManifest": manifest}))
    (tmp_path / "weights.bin").write_bytes(bytes([0, 5]) + np.array([3, 4], "<f2").tobytes())
    kernel, bias = matched_weights(tmp_path, cnnspec.from_keras(tmp_path))["dense"]
    assert (kernel.tolist(), bias.tolist()) == ([[3, 4]], [-1, 1.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(format="graph-model"), "TF.js graph model"),
        (lambda saved: saved.pop("weightsManifest"), "no weights"),
        (lambda saved: saved["weightsManifest"][0]["paths"].append("../other.bin"), "outside its folder"),
        (lambda saved: saved["weightsManifest"][0]["paths"].append("absent.bin"), "needs the shard"),
        (lambda saved: saved["weightsManifest"][0]["paths"].pop(), "its shards have 1,000"),
    ],
)
def test_tfjs_models_that_are_refused(change, message, tfjs):
    with pytest.raises(ModelError, match=message):
        saved_layers(tfjs(change))


def test_any_damage_gives_weights_or_our_error(tfjs):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    def damage(content):
        holder, key = generator.choice(list(places(content)))
        holder[key] = generator.choice([None, -1, 0, 1e300, "dense", [], [[]], {}, True])

    generator, network, refused = random.Random(0), cnnspec.from_keras(TEACHABLE), 0
    for _ in range(200):
        try:
            matched_weights(tfjs(damage), network)
        except ModelError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda group, other: group.__setitem__("0", h5py.ExternalLink(other, "/")), "HDF5 link"),
        (lambda group, other: group.create_dataset("0", (1,), "f4", external=other), "another file"),
        (lambda group, other: group.create_dataset("0", (1 << 31,), "f4", chunks=True), "over 4 GiB"),
        (lambda group, other: group.create_dataset("0", data="text"), "plain numbers"),
        (lambda group, other: group.create_group("0"), "damaged"),
        (lambda group, other: None, "no weights"),
    ],
)
def test_hdf5_files_that_are_refused(make, message, tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        make(file.create_group("layers/dense/vars"), str(tmp_path / "other"))
    with pytest.raises(ModelError, match=message):
        saved_layers(tmp_path / "model.h5")


def test_no_framework_loads():
    program = (
        "import sys, pathlib; from cnnspec.importing.saved_weights import saved_layers\n"
        "assert saved_layers(pathlib.Path(sys.argv[1]))\n"
        "assert not {'keras', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, TEACHABLE], check=True)
