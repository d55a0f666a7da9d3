"""Small data sets whose targets a small net can learn in seconds."""

import csv
import re

import numpy as np
from PIL import Image

from cnnspec.training.plan import make_plan
from cnnspec.training.request import Request

SIDE = 16
BODY = "conv 12 3 relu"
LOCAL = "conv 8 3 same relu"
TINTS = np.array([[30, 30, 30], [200, 40, 40], [40, 200, 40], [40, 40, 200]])


def scenes(count=120, sides=(SIDE, SIDE), seed=0):
    """Up to three tinted boxes on noise, with the mask of their classes."""
    generator = np.random.default_rng(seed)
    masks = np.zeros((count, *sides), np.uint8)
    for mask in masks:
        for _ in range(max(1, mask.size // SIDE ** len(sides))):
            for kind in np.flatnonzero(generator.random(3) < 0.6) + 1:
                mask[
                    tuple(slice(start, start + 6) for start in generator.integers(np.subtract(sides, 5)))
                ] = kind
    return (TINTS[masks] + generator.integers(50, size=(*masks.shape, 3))).astype(np.uint8), masks


def tags_of(masks):
    return np.stack([(masks == kind).any(axis=(1, 2)) for kind in (1, 2, 3)], axis=1)


def save(path, pixels, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(path, **options)


def write_table(folder, headings, rows, images=None, **options):
    images = scenes(len(rows))[0] if images is None else images
    for number, pixels in enumerate(images):
        save(folder / f"images/{number}.png", pixels)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        lines = [(f"images/{number}.png", *row) for number, row in enumerate(rows)]
        csv.writer(file, **options).writerows([("file", *headings), *lines])
    return folder


def write_pairs(folder, inputs, targets, names=("images/{}.png", "masks/{}.png"), **options):
    for number, (pixels, target) in enumerate(zip(inputs, targets, strict=True)):
        save(folder / names[0].format(number), pixels)
        save(folder / names[1].format(number), target, **options)
    return folder


def write_for(task, folder):
    """The data, and a spec that suits it."""
    images, masks = scenes()
    if task == "regression":
        rows = [(250_000 + 900 * int((mask > 0).sum()),) for mask in masks]
        return write_table(folder, ["price"], rows, images), f"{BODY}; pool global avg; dense 1"
    if task == "multilabel":
        rows = [("|".join(np.array(["red", "green", "deep blue"])[own]),) for own in tags_of(masks)]
        return write_table(folder, ["tags"], rows, images), f"{BODY}; pool global max; dense classes sigmoid"
    if task == "segmentation":
        return write_pairs(folder, images, masks), f"{LOCAL}; conv classes 1 softmax"
    names = ("inputs/{}.png", "targets/{}.png")
    return write_pairs(folder, images, TINTS.astype(np.uint8)[masks], names), f"{LOCAL}; conv 3 1"


def planned(spec, data, **settings):
    return make_plan(Request.of(spec, data, settings))


def by_number(plan):
    """Each sample's target, in the order of the numbers in the samples' names."""
    splits = filter(None, (plan.dataset.train, plan.dataset.validation, plan.dataset.test))
    found = {
        int(re.findall(r"\d+", split.name(index))[0]): split.take_targets([index])[0]
        for split in splits
        for index in range(len(split))
    }
    return np.array([found[number] for number in sorted(found)])
