"""The programs in docs/shipping.md run as they are shown, and give cnnspec's answer."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cnnspec

PAGE = (Path(__file__).parents[2] / "docs/shipping.md").read_text("utf-8")


def check_program(language, name, command, run, folder):
    cnnspec.export(run, folder / "net.onnx", any_size=True)
    (folder / name).write_text(re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1])
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)).resize((61, 45))
    (exif := image.getexif())[274] = 6
    image.save(folder / "turned.jpg", exif=exif)
    image.convert("LA").save(folder / "grey.png")
    for picture in ("turned.jpg", "grey.png"):
        said = subprocess.run(
            [command, name, picture], cwd=folder, capture_output=True, text=True, check=True
        )
        (expected,), (label, confidence) = cnnspec.predict(run, folder / picture), said.stdout.split()
        assert (label, float(confidence)) == (expected.label, pytest.approx(expected.confidence, abs=2e-3))


def test_python(run, tmp_path):
    check_program("python", "label.py", sys.executable, run, tmp_path)


@pytest.mark.network
def test_javascript(run, tmp_path):
    install = re.search(r"`(npm install .*?)`", PAGE)[1].split()
    subprocess.run([*install, "--prefix", "."], cwd=tmp_path, check=True, capture_output=True)
    check_program("js", "label.mjs", "node", run, tmp_path)
