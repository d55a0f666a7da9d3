"""`backbone`, `frozen` and their names, with no download."""

import json
from dataclasses import dataclass

import pytest

import cnnspec
from cnnspec.backbones import hub
from cnnspec.backbones.catalog import BACKBONES
from cnnspec.cli.main import main
from cnnspec.layers import registry

# timm's counts, with its classifier of 1,000 classes.
PARAMETERS = {
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "mobilenetv3_large": 5_483_032,
    "mobilenetv4_small": 3_774_024,
    "efficientnet_b0": 5_288_548,
    "convnext_tiny": 28_589_128,
}


@pytest.mark.parametrize("name", BACKBONES)
def test_each_has_timms_parameters_and_names_its_scales(name):
    network = cnnspec.parse(f"backbone {name}; dense 1000")
    assert (network.input_shape, network.diagnostics) == ((224, 224, 3), ())
    assert network.trainable_params == PARAMETERS[name]
    for stride in (4, 8, 16, 32):
        cut = cnnspec.parse(f"backbone {name}; from stride{stride}")
        assert (cut.output_shape[0], cut.diagnostics) == (224 // stride, ())


def test_tune_counts_stages_from_the_end():
    ways = ("frozen", "tune=0", "tune=1", "tune=2", "tune=5", "tune=all", "")
    counts = [cnnspec.parse(f"backbone resnet18 {way}; dense 1").trainable_params - 513 for way in ways]
    assert counts == [0, 0, 8_393_728, 10_493_440, *[11_176_512] * 3]


@pytest.mark.parametrize(
    ("rest", "kinds"),
    [
        ("dense 2", ["pool", "dense", "dense"]),
        ("dropout 0.1; dense 2", ["pool", "dense", "dropout", "dense"]),
        ("pool global max; dense 2", ["pool", "dense"]),
        ("conv 2 1 relu; dense 2", ["conv", "flatten", "dense"]),
    ],
)
def test_the_neck_comes_only_before_a_dense(rest, kinds):
    network = cnnspec.parse(f"backbone mobilenetv3_large; {rest}")
    assert [node.kind for node in network.layers if not node.frames] == kinds and not network.diagnostics


def test_frozen_layers_count_as_in_keras_and_keep_their_paths():
    text = "input 8x8x1; FROZEN { conv 4 3 bn prelu; residual { conv 4 3 same } }; dense 2"
    network, model = cnnspec.parse(text), cnnspec.compile(text)
    assert network.trainable_params == sum(w.numpy().size for w in model.trainable_weights) == 290
    assert network.paths == cnnspec.parse(text.replace("FROZEN", "repeat 1")).paths


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("backbone resnet19", "unknown-word"),
        ("backbone", "missing-argument"),
        ("backbone resnet18 frozen tune=1", "conflict"),
        ("backbone convnext_tiny tune=5", "bad-value"),
        ("backbone resnet18 std=(1, 2)", "bad-value"),
        ("input 64x64x5; backbone resnet18", "needs-map"),
        ("input 16x16x3; backbone convnext_tiny; dense 2", "window-too-large"),
        ("backbone convnext_tiny; from stride2", "unknown-name"),
        ("backbone resnet18; unit 8", "unknown-statement"),
        ("rescale 1/255; backbone resnet18", "rescale-before-backbone"),
        ("frozen", "syntax"),
    ],
)
def test_mistakes(text, code):
    (found,) = cnnspec.check(text).diagnostics
    assert (found.code, found.file) == (code, "<spec>")


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("block backbone(n) { conv n 3 }; backbone 5", (30, 30, 5)),
        ("block frozen { conv 5 3 }; block layerscale { pool max 2 }; frozen; layerscale", (15, 15, 5)),
        ("let backbone = relu; let frozen = 3; backbone; conv frozen 1", (32, 32, 3)),
        ("input 64x64x3 as stride8; backbone resnet18; from stride8; relu", (64, 64, 3)),
        ("block layerscale { flatten }; layerscale; reshape 224x224x3; backbone convnext_tiny", (7, 7, 768)),
    ],
)
def test_a_users_own_names_win(text, shape):
    assert cnnspec.parse(text).output_shape == shape


def test_a_hosts_own_kind_wins(monkeypatch):
    monkeypatch.setattr(registry, "_layers", registry.layer_words())

    @cnnspec.register_layer
    @dataclass(frozen=True)
    class Own(cnnspec.Layer):
        word = "backbone"

        def lower(self, shape):
            return [cnnspec.Call("layers.Identity")]

    network = cnnspec.parse("backbone")
    assert (network.layers[0].layer, network.input_shape) == (Own(), (32, 32, 3))


def test_with_no_network_the_message_says_what_to_fetch(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(hub, "on_disk", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(
        cnnspec.RunError, match=r"resnet18\.a1_in1k/resolve/main/model\.safetensors.*weights="
    ):
        cnnspec.train("backbone resnet18; dense classes", "digits")


def test_a_file_that_is_not_safetensors_is_never_unpickled(tmp_path):
    (tmp_path / "w.pth").write_bytes(b"\x80\x02}q\x00.")
    with pytest.raises(cnnspec.RunError, match="not a safetensors file"):
        cnnspec.compile(f'backbone resnet18 weights="{tmp_path}/w.pth"')


def test_the_command_lists_them(capsys):
    assert main(["backbones", "--json"]) == 0
    listed = {each["name"]: each for each in json.loads(capsys.readouterr().out)}
    assert list(listed) == list(BACKBONES) and listed["resnet18"]["params"] == 11_176_512
