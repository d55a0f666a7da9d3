from types import SimpleNamespace

import numpy as np
import pytest

import cnnspec
from tests.data.files import noise, write_image

COLOURS = {"=red": (190, 0, 0), "green": (0, 190, 0), "blue": (0, 0, 190)}


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    """A run on a folder of three colours, with the pictures and labels that it holds."""
    root = tmp_path_factory.mktemp("colours")
    labels = list(COLOURS) * 20
    pixels = np.array([noise(n, (12, 16, 3)) // 4 + np.uint8(COLOURS[c]) for n, c in enumerate(labels)])
    paths = [write_image(root / "data" / c / f"{n}.png", pixels[n]) for n, c in enumerate(labels)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(root / "cache"))
        spec = "input 8x8x3; conv 4 3x3 relu; pool max 2; dense classes"
        run = cnnspec.train(spec, root / "data", out=root / "run", epochs=8, fit="pad")
        yield SimpleNamespace(run=run, data=root / "data", paths=paths, pixels=pixels, labels=labels)
