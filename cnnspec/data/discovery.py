"""Works out which reader a path needs."""

from pathlib import Path

from cnnspec.data.arrays import read_npz
from cnnspec.data.samples import Found


def read_path(path: Path) -> Found:
    return read_npz(path)
