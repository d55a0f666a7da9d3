"""The real weights, from the hub."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import cnnspec
from cnnspec.backbones.catalog import BACKBONES
from cnnspec.backbones.hub import on_disk
from cnnspec.compiler.lower import lower
from cnnspec.ir.program import Program
from cnnspec.runtime.build import weights_of
from cnnspec.runtime.framework import keras
from tests.data.files import write_image
from tests.onnx_backend.running import in_onnx

pytestmark = pytest.mark.network
TIMM = dict(np.load(Path(__file__).with_name("timm_features.npz")))


@pytest.mark.parametrize("case", TIMM)
def test_features_are_timms_in_keras_and_in_onnx(case):
    name, size = case.split()
    network = cnnspec.parse(f"input {size}x3; backbone {name}; dense 1")
    model, program = cnnspec.compile(network), lower(network)
    pixels = np.random.default_rng(0).integers(0, 256, (1, *network.input_shape)).astype("float32")
    without_head = Program(program.input_shape, program.steps[:-1])
    for ours in (
        keras.Model(model.inputs[0], model.layers[-1].input)(pixels),
        in_onnx(without_head, weights_of(model, program), pixels),
    ):
        assert np.abs(ours[0] - TIMM[case]).max() < 1e-4 * np.abs(TIMM[case]).max()
    assert on_disk(BACKBONES[name].repository).stat().st_size == BACKBONES[name].download_bytes


def stripes(folder):
    """Classes that only a texture tells apart, in grey."""
    generator = np.random.default_rng(0)
    for number in range(80):
        wave = np.sin(np.arange(96) * generator.uniform(0.4, 1) + generator.uniform(0, 6))
        pixels = 128 + 60 * (wave[:, None] if number % 2 else wave) + generator.normal(0, 30, (96, 96))
        write_image(folder / str(number % 2) / f"{number}.png", pixels.clip(0, 255).astype("uint8"))
    return folder


def test_a_folder_with_no_spec_records_the_weights_that_it_used(tmp_path):
    run = cnnspec.train(data=stripes(tmp_path / "data"), out=tmp_path / "run")
    assert run.test_accuracy == 1
    file = on_disk(repository := BACKBONES["convnext_tiny"].repository)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert run.metrics["pretrained"] == [{"source": repository, "sha256": digest, "licence": "Apache-2.0"}]


def test_a_local_file_beside_the_spec_and_its_path_stays_private(tmp_path):
    cnnspec.compile("input 32x32x3; backbone mobilenetv4_small")
    shutil.copy(on_disk(BACKBONES["mobilenetv4_small"].repository), tmp_path / "w.safetensors")
    text = 'input 96x96x1; backbone mobilenetv4_small weights="w.safetensors"; dense classes'
    (tmp_path / "net.cnn").write_text(text)
    run = cnnspec.train(tmp_path / "net.cnn", stripes(tmp_path / "data"), out=tmp_path / "run")
    assert run.test_accuracy == 1 and f'frozen weights="{tmp_path}/w.safetensors"' in run.spec
    assert str(tmp_path).encode() not in (run.folder / "model.onnx").read_bytes()
    with pytest.raises(cnnspec.RunError, match="does not hold timm's `resnet18`"):
        cnnspec.compile(f'backbone resnet18 weights="{tmp_path}/w.safetensors"')


def test_a_repository_of_another_architecture_is_refused():
    with pytest.raises(cnnspec.RunError, match="holds a resnet50"):
        cnnspec.compile('backbone resnet18 weights="timm/resnet50.a1_in1k"')
