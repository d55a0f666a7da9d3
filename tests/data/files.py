"""Writes small data sets, and reads them back as a user's run would."""

import zlib

import numpy as np
from PIL import Image

from cnnspec.data.dataset import load
from cnnspec.data.info import survey
from cnnspec.tasks.binding import Binding


def noise(seed, shape=(8, 8, 3)):
    return np.random.default_rng(zlib.crc32(str(seed).encode(errors="replace"))).integers(
        0, 256, shape, np.uint8
    )


def write_image(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(path) if pixels is None else pixels).save(path, "PNG")
    return path


def write_folders(root, folders, count=4):
    for folder in folders.split():
        for number in range(count):
            write_image(root / folder / f"{number}.png")
    return root


def targets_of(found):
    return Binding.of(found).task.encode(found)


def loaded(source, shape=None, **options):
    found = survey(source)
    return load(found, targets_of(found), shape or found.shape, **options)


def contents(dataset):
    """Each sample's name, with its class and its values, over all splits."""
    return {
        split.name(index): (dataset.classes[split.targets[index]], split.take([index])[0])
        for split in (dataset.train, dataset.validation, dataset.test)
        if split
        for index in range(len(split))
    }


def pairs(dataset):
    return sorted((label, values.ravel().tolist()) for label, values in contents(dataset).values())


def said(dataset):
    return " ".join(dataset.notes)
