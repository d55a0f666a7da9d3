"""Writing a file whole or not at all, and finding out whether one is whole."""

import os
import shutil
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path, suffix: str | None = None, label: str | None = None) -> Iterator[Path]:
    """A path to write a file or folder to, which takes the place of `path` once it is whole and on the disk.

    Under a lock, give a fixed `label`, so that the draft of a killed process is written over.
    """
    label = f"{os.getpid()}-{threading.get_ident()}" if label is None else label
    draft = path.with_name(f"{PARTIAL}{label}-{path.stem[:100]}{path.suffix if suffix is None else suffix}")
    try:
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if path.is_dir() and draft.is_dir():
            shutil.rmtree(path)
        draft.replace(path)
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def is_whole_zip(path: Path) -> bool:
    """Whether every member has its checksum. The libraries that read models skip that test."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return archive.testzip() is None
        except Exception:  # A damaged header raises errors of many kinds.
            return False
