"""Masks and target pictures: reading them, moving them, and making them at any size."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import cnnspec
from cnnspec.cli.main import main
from cnnspec.compiler.settings.values import Augment
from cnnspec.inference.tiles import in_tiles
from cnnspec.runtime.augment import augmented, moved_targets
from cnnspec.tasks.segmentation.mirroring import survives_mirroring
from cnnspec.training.batches import draw_augment_params
from tests.tasks.made import LOCAL, TINTS, by_number, planned, save, scenes, write_pairs

SPEC = f"{LOCAL}; conv classes 1 softmax"
IMAGES, MASKS = scenes(24)
BINARY = (MASKS > 0).astype(np.uint8)
RISING = np.array([[0, 0, 0], [0, 0, 200], [0, 200, 0], [200, 0, 0]], np.uint8)


@pytest.mark.parametrize(
    ("masks", "options", "classes"),
    [
        (MASKS, {}, "0 1 2 3"),
        (MASKS * 85, {}, "0 85 170 255"),
        (MASKS.astype(np.uint16) * 300, {}, "0 300 600 900"),
        (np.repeat(MASKS[..., None], 3, -1), {}, "0 1 2 3"),
        (MASKS, {"palette": TINTS}, "0 1 2 3"),
        (RISING[MASKS], {}, "#000000 #0000c8 #00c800 #c80000"),
        (np.concatenate([RISING[MASKS], 255 * BINARY[..., None]], -1), {}, "#000000 #0000c8 #00c800 #c80000"),
    ],
)
def test_masks_as_people_have_them(tmp_path, masks, options, classes):
    plan = planned(SPEC, write_pairs(tmp_path, IMAGES, masks, **options))
    assert plan.task.classes == tuple(classes.split())
    np.testing.assert_array_equal(by_number(plan), MASKS)
    assert np.array_equal(
        plan.task.written(MASKS[0]).reshape(16, 16, -1)[..., 0], masks[0].reshape(16, 16, -1)[..., 0]
    )


def test_each_file_with_a_palette_of_its_own(tmp_path):
    write_pairs(tmp_path, IMAGES, MASKS)
    for number, mask in enumerate(MASKS):
        order = np.random.default_rng(number).permutation(4).astype(np.uint8)
        save(tmp_path / f"masks/{number}.png", order[mask], RISING[np.argsort(order)])
    np.testing.assert_array_equal(by_number(planned(SPEC, tmp_path)), MASKS)


@pytest.mark.parametrize(
    ("masks", "names"),
    [
        (BINARY * 255, ("{}.png", "{}_mask.png")),
        (BINARY > 0, ("train/img_{}.png", "train_masks/mask_{}.gif")),
        (BINARY * 255, ("Images/{}.png", "Ground Truth/{}.jpg")),
        (
            BINARY[..., None] * np.array([0, 0, 0, 255], np.uint8),
            ("JPEGImages/{}.png", "SegmentationClass/{}.png"),
        ),
        (BINARY, ("images/train/{}.png", "annotations/train/{}.tif")),
    ],
)
def test_layouts_of_two_classes(tmp_path, masks, names):
    plan = planned(f"{LOCAL}; conv 1 1 sigmoid", write_pairs(tmp_path, IMAGES, masks, names))
    np.testing.assert_array_equal(by_number(plan), BINARY)


@pytest.mark.parametrize(
    "masks",
    [
        MASKS,
        MASKS[..., None].astype(float),
        np.eye(4)[MASKS],
        np.moveaxis(np.eye(4, dtype=bool)[MASKS], -1, 1),
    ],
)
def test_masks_as_arrays(masks):
    np.testing.assert_array_equal(by_number(planned(SPEC, (IMAGES, masks))), MASKS)


def test_a_value_to_ignore(tmp_path):
    holed = MASKS.copy()
    holed[:, :3] = 255
    plan = planned(SPEC, write_pairs(tmp_path, IMAGES, holed))
    assert len(plan.task.classes) == 4 and "255 is not scored" in " ".join(plan.notes)
    np.testing.assert_array_equal(by_number(plan), holed)
    assert planned(SPEC, tmp_path, ignore="none").task.classes[-1] == "255"
    assert planned(f"{SPEC}; train {{ ignore 0 }}", tmp_path).task.classes == ("1", "2", "3", "255")
    below = planned(SPEC, (IMAGES, MASKS.astype(int) - 1))
    assert cnnspec.parse(below.spec_text).train.ignore == "-1"


def test_ignored_positions_count_for_nothing():
    plan = planned(SPEC, (IMAGES, np.where(MASKS == 3, 255, MASKS)))
    train = plan.dataset.train
    outputs = np.eye(3, dtype=np.float32)[train.take_targets(range(len(train))) % 255]
    scores = plan.task.score([outputs], train)
    assert (scores.miou, scores.pixel_accuracy, scores.loss) == (1, 1, 0)


def test_a_missing_or_wrong_sized_mask_is_named(tmp_path):
    write_pairs(tmp_path, IMAGES, MASKS)
    (tmp_path / "masks/3.png").unlink()
    save(tmp_path / "masks/4.png", MASKS[4, :12])
    (tmp_path / "masks/5.png").write_bytes(b"")
    reasons = {each["path"]: each["reason"] for each in cnnspec.check(SPEC, data=tmp_path).data["unreadable"]}
    assert (
        reasons["images/3.png"] == "it has no mask"
        and "masks/5.png cannot be read" in reasons["images/5.png"]
    )
    assert reasons["images/4.png"] == "its mask masks/4.png is 12x16, not 16x16"


@pytest.mark.parametrize(
    ("masks", "names", "cause"),
    [
        (RISING[MASKS], ("images/{}.png", "masks/{}.jpg"), "is a JPEG"),
        (MASKS, ("images/{}.png", "masks/other{}.png"), "do not pair up"),
        (
            [own * (255 if n % 2 else 1) for n, own in enumerate(BINARY)],
            ("images/{}.png", "masks/{}.png"),
            "with 255",
        ),
    ],
)
def test_unclear_masks_are_refused(tmp_path, masks, names, cause):
    with pytest.raises(cnnspec.DataError, match=cause):
        planned(SPEC, write_pairs(tmp_path, IMAGES, masks, names))


@pytest.mark.parametrize("names", [("with_mask", "without_mask"), ("mask", "no_mask"), ("noisy", "clean")])
def test_classes_that_sound_like_pairs_stay_classes(tmp_path, names):
    write_pairs(tmp_path, IMAGES, scenes(24, seed=1)[0], [f"{name}/{{}}.png" for name in names])
    assert planned("dense classes softmax", tmp_path).task.classes == tuple(sorted(names))


def test_masks_in_class_folders_are_never_samples(tmp_path):
    for kind, own in (("oak", slice(12)), ("pine", slice(12, None))):
        write_pairs(tmp_path / kind, IMAGES[own], MASKS[own], ("{}.png", "{}_mask.png"))
    assert cnnspec.check("dense classes", data=tmp_path).data["class_counts"] == {
        "train": {"oak": 12, "pine": 12}
    }
    assert planned(SPEC, tmp_path).task.name == "segmentation"


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
def test_a_fitted_mask_has_no_new_value_and_lies_on_its_picture(fit):
    _, masks = scenes(12, (20, 32))
    plan = planned(
        f"input 48x48x3; {SPEC}", (TINTS.astype(np.uint8)[masks], masks * 2), fit=fit, group="none"
    )
    train = plan.dataset.train
    pictures, fitted = train.take(range(len(train))), train.take_targets(range(len(train)))
    assert set(np.unique(fitted)) == {0, 1, 2, 3} | ({255} if fit == "pad" else set())
    nearest = np.abs(pictures[..., None, :] - TINTS).sum(-1).argmin(-1)
    assert (nearest == fitted)[fitted != 255].mean() > 0.97


@pytest.mark.parametrize("augment", [Augment("both", 3), Augment("horizontal", 2, rotate=40, zoom=0.3)])
def test_masks_move_with_their_pictures(augment):
    moves, pictures = draw_augment_params(augment, (16, 16, 3), 24, 0, 1), TINTS[MASKS]
    moved = np.asarray(moved_targets(MASKS * 3, moves, are_masks=True))
    assert set(np.unique(moved)) == {0, 3, 6, 9} and (moved != MASKS * 3).mean() > 0.1
    changed = np.asarray(augmented(pictures, moves, augment, 255))
    assert (np.abs(changed[..., None, :] - TINTS).sum(-1).argmin(-1) * 3 == moved).mean() > 0.97
    np.testing.assert_allclose(moved_targets(pictures, moves, are_masks=False), changed)


def test_left_and_right_are_not_mirrored():
    sided = np.where(BINARY, 1 + (np.arange(16) >= 8), 0)
    assert survives_mirroring(planned(SPEC, scenes(100)).dataset.train, 4)
    assert not survives_mirroring(planned(SPEC, (IMAGES, sided)).dataset.train, 3)


@pytest.mark.parametrize(
    ("own", "sides", "factor"), [((70, 45), (16, 16), 1), ((9, 40), (16, 12), 2), ((9, 20, 11), (8, 8, 8), 1)]
)
def test_tiles_give_what_the_whole_would(own, sides, factor):
    def net(rows):
        blurred = (rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 2)) / 3
        return np.kron(blurred, np.ones((1, *[factor] * len(own), 1), np.float32))

    sample = np.random.default_rng(0).random((*own, 2), np.float32)
    tiled = np.concatenate(list(in_tiles(sample, sides, (factor,) * len(own), lambda tiles: map(net, tiles))))
    inner = (slice(factor, -factor),) * len(own)
    assert tiled.shape == net(sample[None])[0].shape
    np.testing.assert_allclose(tiled[inner], net(sample[None])[0][inner], atol=2e-3)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    images, masks = scenes(80)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(folder / "cache"))
        data = write_pairs(folder / "data", images, masks, palette=RISING)
        return cnnspec.train(SPEC, data, epochs=25, augment="flip; shift 3", out=folder / "run")


@pytest.mark.parametrize("sides", [(16, 16), (20, 14), (150, 201)])
def test_masks_are_written_at_each_pictures_own_size(run, tmp_path, sides, capsys):
    (picture,), (mask,) = scenes(1, sides, seed=3)
    save(tmp_path / "a.png", picture)
    assert (
        main(["predict", str(run.folder), str(tmp_path / "a.png"), "-o", str(tmp_path / "out"), "--overlay"])
        == 0
    )
    said = capsys.readouterr()
    assert ("in tiles" in said.err) == (sides[0] > 100) and "a.overlay.jpg" in said.out
    written = Image.open(tmp_path / "out/a.png")
    assert (np.asarray(written) == mask).mean() > 0.93 and written.getpalette()[
        :12
    ] == RISING.ravel().tolist()
    assert Image.open(tmp_path / "out/a.overlay.jpg").size == sides[::-1]
    np.testing.assert_array_equal(cnnspec.predict(run, picture)[0].pixels, written)


def with_task(run, monkeypatch, **change):
    task = replace(run.trained.card.task, **change)
    monkeypatch.setattr(type(run.trained.card), "task", property(lambda _: task))


@pytest.mark.parametrize(
    ("change", "overlay", "is_told"),
    [
        ({"palette": ()}, False, True),
        ({"palette": ()}, True, False),
        ({}, False, False),
        ({"palette": (), "classes": ("0", "85", "170", "255")}, False, False),
    ],
)
def test_a_mask_that_looks_black_points_to_the_overlay(run, tmp_path, change, overlay, is_told, monkeypatch):
    with_task(run, monkeypatch, **change)
    made = cnnspec.predict(run, IMAGES[0], out=tmp_path, overlay=overlay)
    assert any("looks black" in note for note in made.notes) == is_told
    assert [made[0].overlay] == (list(tmp_path.glob("*.jpg")) or [None])


@pytest.mark.parametrize(
    ("usual", "sides", "is_tiled"),
    [((12, 16), (48, 64), False), ((12, 16), (48, 90), True), ((16, 16), (64, 64), True)],
)
def test_the_same_frame_with_more_pixels_is_not_tiled(run, usual, sides, is_tiled, monkeypatch):
    with_task(run, monkeypatch, usual_sides=usual)
    made = cnnspec.predict(run, scenes(1, sides)[0][0])
    assert made[0].pixels.shape == sides and any("in tiles" in note for note in made.notes) == is_tiled


def test_the_default_folder_has_the_runs_name_and_is_never_left_empty(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["predict", str(run.folder), "a.png"]) == 1 and not (tmp_path / "predictions").exists()
    save(tmp_path / "a.png", IMAGES[0])
    assert main(["predict", str(run.folder / "model.onnx"), "a.png"]) == 0
    assert (tmp_path / "predictions/run-1/a.png").is_file()


def test_no_file_of_the_users_is_written_over(run, tmp_path):
    write_pairs(tmp_path, IMAGES[:2], MASKS[:2])
    for folder in ("images", "masks"):
        with pytest.raises(cnnspec.UsageError, match="would replace"):
            cnnspec.predict(run, tmp_path / "images", out=tmp_path / folder)
    for _ in range(2):
        made = cnnspec.predict(run, [tmp_path / "images", tmp_path / "masks"], out=tmp_path / "out")
    assert len({each.output for each in made}) == 4 and made[0].output == tmp_path / "out/images/0.png"


def test_volumes(tmp_path):
    volumes, masks = scenes(30, (8, 8, 8))
    run = cnnspec.train(
        "conv 8 1 relu; conv classes 1 softmax",
        (volumes, masks),
        epochs=20,
        augment="flip",
        out=tmp_path / "run",
    )
    (large,), (mask,) = scenes(1, (20, 9, 14), seed=1)
    (made,) = cnnspec.predict(run, large, out=tmp_path / "out")
    assert run.test_miou > 0.9 and (np.load(made.output) == mask).mean() > 0.95
    assert "mIoU" in (run.folder / "report.html").read_text()


def test_a_denoiser_is_scored_on_noisy_samples(tmp_path):
    for number, pixels in enumerate(scenes(40)[0]):
        save(tmp_path / f"{number}.png", pixels)
    run = cnnspec.train(
        f"{LOCAL}; conv 3 3 same init=zeros; add input", tmp_path, epochs=8, augment="noise 0.1"
    )
    assert run.scores.baseline_kind == "input" and 20 < run.scores.baseline < 21 < run.test_psnr < 30
    assert cnnspec.evaluate(run, tmp_path).psnr == pytest.approx(run.test_psnr, rel=1e-4)
    with pytest.raises(cnnspec.DataError, match="no class folders"):
        planned("dense classes", tmp_path)


def test_super_resolution_from_pairs_or_from_the_pictures_alone(tmp_path):
    spec, small = f"input 8x8x3; {LOCAL}; tconv 3 2 sigmoid stride=2", IMAGES[:, ::2, ::2]
    write_pairs(tmp_path, small, IMAGES, ("LR/{}x2.png", "HR/{}.png"))
    for data in (tmp_path, tmp_path / "HR"):
        np.testing.assert_array_equal(by_number(planned(spec, data)), IMAGES)
    run = cnnspec.train(spec, tmp_path, epochs=1, augment="shift 1")
    made = cnnspec.predict(run, np.zeros((21, 30, 3), np.uint8))[0].pixels
    assert made.shape == (42, 60, 3) and made.dtype == np.uint8
    (error,) = cnnspec.check(f"{LOCAL}; conv 3 1", data=tmp_path).diagnostics
    assert "`upsample 2 bilinear`" in error.help


def test_an_autoencoder_needs_no_labels():
    run = cnnspec.train("input 64; dense 16 tanh; dense 64 sigmoid", "digits", epochs=3)
    assert run.scores.baseline_kind == "mean" and run.test_psnr > run.scores.baseline + 2
    assert cnnspec.predict(run, np.zeros((8, 8), np.uint8))[0].pixels.shape == (8, 8, 1)


@pytest.mark.parametrize(
    ("spec", "offers"),
    [
        (
            "input 30x45x3; repeat 1 { as a; pool max 4; upsample 4; concat a }",
            ["`input 32x44x3`", "`pad before=1x0 after=1`"],
        ),
        ("input 15x3; as a; pool max 2 same; tconv 3 2 stride=2; add a", ["`input 16x3`", "`crop after=1`"]),
        ("input 16x16x3; as a; pool max 2; concat a", ["`upsample 2`"]),
    ],
)
def test_a_skip_whose_sides_differ_is_offered_what_works(spec, offers):
    (error,) = cnnspec.check(spec).diagnostics
    assert all(offer in error.help for offer in offers) and len(error.fixes) == len(offers)
    for (edit,) in (fix.edits for fix in error.fixes):
        assert cnnspec.check(spec[: edit.span.start] + edit.text + spec[edit.span.end :]).ok
