import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cnnspec
from cnnspec.cli.main import main
from cnnspec.compiler.lower import lower
from cnnspec.inference.grad_cam import GradCam, Heat, logit_shares
from cnnspec.inference.maps import Grid
from cnnspec.runtime.build import model_from, with_fresh_variables
from tests.training.running import run_command

OLD = Path(__file__).parents[1] / "training" / "format1"
QUICK = "train { optimizer adam lr=0.03; epochs 6; batch 16 }"


def patches(sides, samples=160):
    """The class is the channel of a bright patch. Also gives each patch's centre."""
    generator = np.random.default_rng(0)
    x, y = generator.integers(40, size=(samples, *sides, 3)).astype("uint8"), np.arange(samples) % 2
    corners = generator.integers(1, np.subtract(sides, 4), size=(samples, len(sides)))
    for row, label, corner in zip(x, y, corners, strict=True):
        row[(*(slice(at, at + 4) for at in corner), label)] = 255
    return x, y, corners + 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("explained") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(out.with_name("cache")))
        spec = f"conv 8 3 relu; pool max 2; conv 8 3 same relu; pool global avg; dense 2 softmax; {QUICK}"
        cnnspec.train(spec, patches((20, 20))[:2], fit="pad", out=out)
    return out


def assert_on_the_patches(run, sides, **options):
    x, y, centres = (part[:12] for part in patches(sides))
    found = cnnspec.explain(run, x, **options)
    assert [each.label for each in found] == list(map(str, y))
    misses = np.abs(np.array([each.peak for each in found]) * sides - centres).max(axis=1)
    assert (misses <= 3).sum() >= 10
    return found


def test_the_heat_is_on_the_patch(folder):
    assert assert_on_the_patches(folder, (20, 20))[0].layers == ("conv2d_1",)
    assert assert_on_the_patches(folder, (20, 20), layer="conv1")[0].layers == ("conv2d",)


@pytest.mark.parametrize(
    ("sides", "head"), [((40,), "dense 2"), ((10, 10, 10), "pool global max; dense 1 sigmoid")]
)
def test_signals_volumes_and_other_heads(sides, head, tmp_path):
    run = cnnspec.train(f"conv 8 3 relu; {head}; {QUICK}", patches(sides)[:2])
    found = assert_on_the_patches(run, sides, out=tmp_path)
    assert found[0].heat.shape == sides and len(list(tmp_path.glob("*.png"))) == 12


def test_a_class_that_is_asked_for_has_its_own_patch(folder):
    both = np.zeros((20, 20, 3), "uint8")
    both[2:6, 2:6, 0] = both[13:17, 13:17, 1] = 255
    first, second = (cnnspec.explain(folder, Image.fromarray(both), label=name)[0] for name in "01")
    assert max(first.peak) < 0.4 < 0.6 < min(second.peak)
    assert first.confidence + second.confidence == pytest.approx(1)


def test_the_maps_of_all_scales_add_up_to_the_logit():
    network = cnnspec.parse(
        "input 16x16x3; conv 4 3 same relu as fine; pool max 2; conv 4 3 same relu\n"
        "concat { branch { pool global avg }; branch { from fine; pool global avg } }; dense 2 softmax"
    )
    program = lower(network)
    weights = with_fresh_variables(program, {}, 0)
    cam, x = GradCam(program, weights), patches((16, 16))[0][:1].astype("float32")
    fronts = np.asarray(model_from(cam.front, weights)(x))
    (heat,) = cam(fronts, logit_shares([1], 2), (16, 16))
    assert len(heat.maps) == 2
    total = sum(values.sum() for values, _ in heat.maps)
    assert total == pytest.approx(float(cam.head(fronts)[0, 1]), rel=1e-3)


@pytest.mark.parametrize(("fit", "place"), [("stretch", (25, 50)), ("pad", (0, 50)), ("crop", (25, 75))])
def test_the_heat_is_placed_as_the_sample_was_fitted(fit, place):
    values = np.zeros((10, 10))
    values[2, 2] = 1
    heat = Heat([(values, Grid.filling((10, 10, 1)))], (20, 20))
    hot = heat.over((100, 200), fit)
    assert np.unravel_index(hot.argmax(), hot.shape) == pytest.approx(place, abs=1)


def test_the_command_on_jax_keeps_shapes_and_overwrites_nothing(folder, tmp_path):
    photo = np.zeros((120, 240, 3), "uint8")
    photo[60:108, 180:228, 1] = 255
    for name in ("a/x.png", "b/x.png", "x-heat.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(photo).save(tmp_path / name)
    (tmp_path / "a" / "broken.png").write_text("no")
    words = ("explain", folder, "a", "b/x.png", "x-heat.png", "-o", ".", "--json")
    done = run_command(*words, cwd=tmp_path, env=os.environ | {"KERAS_BACKEND": "jax"})
    found = json.loads(done.stdout)
    assert done.returncode == 0 and "broken.png" in done.stderr
    assert [each["output"] for each in found] == ["x-heat-2.png", "x-heat-3.png", "x-heat-heat.png"]
    assert Image.open(tmp_path / found[0]["output"]).size == (240, 120)
    np.testing.assert_array_equal(Image.open(tmp_path / "x-heat.png"), photo)
    assert found[0]["label"] == "1" and found[0]["peak"] == pytest.approx((0.7, 0.85), abs=0.2)
    here = cnnspec.explain(folder, tmp_path / "b" / "x.png")[0]
    assert here.peak == pytest.approx(found[0]["peak"], abs=0.02)


@pytest.mark.parametrize("name", ["finished", "signals"])
def test_an_older_run(name):
    shape = cnnspec.open_model(OLD / name).card.input_shape
    x = np.random.default_rng(0).random((2, *shape))
    found = cnnspec.explain(OLD / name, x)
    assert [each.label for each in found] == cnnspec.predict(OLD / name, x).labels
    assert found[0].heat.shape == shape[:-1]


@pytest.mark.parametrize(
    ("run", "words", "message"),
    [
        ("model.onnx", [], "give its run's folder"),
        ("", ["--class", "cat"], "no class `cat`; it has 0, 1"),
        ("", ["--layer", "dense"], "those are conv2d_1, max_pooling2d, conv2d"),
        ("", ["-o", "x.npy"], "is a file"),
    ],
)
def test_what_cannot_be_explained_is_refused(folder, tmp_path, monkeypatch, capsys, run, words, message):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", patches((20, 20))[0][:2])
    assert main(["explain", str(folder / run), "x.npy", "-o", "out", *words]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_a_network_without_a_convolution_is_refused():
    program = lower(cnnspec.parse("input 8x8x1; pool max 2; dense 2"))
    with pytest.raises(cnnspec.UsageError, match="no convolution"):
        GradCam(program, {})
