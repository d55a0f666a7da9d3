"""The data sets that have a name: where they are kept, and what their classes are called."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from cnnspec.data.readers.arrays import read_npz
from cnnspec.data.samples import ArraySamples, RawDataset, RawSplit
from cnnspec.errors import DataError, FrameworkError

Download = Callable[[str, Path], None]
"""Fetches the named set and writes it to the path, as an `.npz` with Keras's keys."""

_DIGITS = tuple("0123456789")
_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR100 = """
apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster
man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck
pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger
tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
_FASHION = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"

SHAPES = {"digits": (8, 8, 1), "mnist": (28, 28, 1), "fashion_mnist": (28, 28, 1)}
SHAPES |= {"cifar10": (32, 32, 3), "cifar100": (32, 32, 3)}
CLASS_NAMES = {
    "cifar10": tuple(_CIFAR10.split()),
    "cifar100": tuple(_CIFAR100.split()),
    "mnist": _DIGITS,
    "fashion_mnist": tuple(_FASHION.split(",")),
    "digits": _DIGITS,
}


def named_set(source: str | os.PathLike[str]) -> str | None:
    """The set that is meant, however it is spelled (`CIFAR-10`), unless a file has that other spelling."""
    if source in CLASS_NAMES:
        return str(source)
    letters = str(source).lower().replace("-", "").replace("_", "")
    meant = next((name for name in CLASS_NAMES if name.replace("_", "") == letters), None)
    return None if meant and Path(source).exists() else meant


def data_folder() -> Path:
    return Path(os.environ.get("CNNSPEC_DATA") or platformdirs.user_cache_dir("cnnspec")).expanduser()


def read_named(name: str, download: Download | None) -> RawDataset:
    if name == "digits":
        table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), np.uint8, delimiter=",")
        return RawDataset(
            {"train": RawSplit(ArraySamples.of(table[:, :-1].reshape(-1, 8, 8), name), table[:, -1])}
        )
    path = data_folder() / f"{name}.npz"
    if not path.exists():
        way_out = (
            f"Put it at {path}, with the arrays x_train, y_train, x_test and y_test, or set CNNSPEC_DATA "
            "to the folder that has it. `digits` needs no download"
        )
        if download is None:
            raise DataError(f"{name} is not on this machine; `cnnspec train` downloads it. {way_out}")
        try:
            download(name, path)
        except FrameworkError:
            raise
        except Exception as error:  # Keras raises a bare Exception when it is offline.
            raise DataError(f"{name} could not be downloaded ({error}). {way_out}") from error
    found = read_npz(path)
    for part in found.parts.values():
        if part.labels is not None and not np.isin(part.labels, range(len(CLASS_NAMES[name]))).all():
            raise DataError(
                f"{path} is not {name}: its labels are not all from 0 to {len(CLASS_NAMES[name]) - 1}"
            )
    return found
