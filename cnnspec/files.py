"""Writing a file whole or not at all, and finding out whether one is whole."""

import os
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on the disk."""
    draft = draft or path.with_name(f".partial-{os.getpid()}-{threading.get_ident()}-{path.name}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_whole_zip(path: Path) -> bool:
    """Whether every member has its checksum. The libraries that read models skip that test."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return archive.testzip() is None
        except Exception:  # A damaged header raises errors of many kinds.
            return False
