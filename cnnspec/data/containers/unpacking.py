"""The folder in the cache that a container is unpacked into, and the limits on what goes there."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from filelock import FileLock
from xxhash import xxh3_128_hexdigest

from cnnspec.data.storage import forget_unused, room_for
from cnnspec.errors import DataError
from cnnspec.files import PARTIAL
from cnnspec.text import byte_size, printable

MOST_BYTES, MOST_FILES = 50 * 10**9, 2_000_000
ALWAYS_ALLOWED, MOST_GROWTH = 10**9, 100
"""Past the first, in bytes, the content may be only so many times the container's size."""
_VERSION = 1


class Unpacker:
    """Writes plain files below one folder, and nothing else."""

    def __init__(self, folder: Path, sources: Sequence[Path]) -> None:
        self._folder, self._name, self._bytes, self._files = folder, sources[0], 0, 0
        packed = sum(source.stat().st_size for source in sources)
        self._limit = min(MOST_BYTES, max(ALWAYS_ALLOWED, MOST_GROWTH * packed))

    def require_room(self, size: int, files: int = 0) -> None:
        """For so much more."""
        if self._bytes + size > self._limit or self._files + files > MOST_FILES:
            limit = byte_size(self._limit) if self._bytes + size > self._limit else f"{MOST_FILES:,} files"
            raise DataError(
                f"{self._name} unpacks to more than the limit of {limit}; unpack it yourself, and pass "
                "the folder"
            )

    def write(self, name: str, content: IO[bytes], size: int) -> None:
        """`content` gives no more than `size` bytes."""
        parts = PurePosixPath(name.replace("\\", "/")).parts
        if not parts or ".." in parts or any(PureWindowsPath(part).anchor for part in parts):
            raise DataError(f"{self._name} has a file that would lie outside its folder: {printable(name)}")
        self.require_room(size, 1)
        self._bytes, self._files = self._bytes + size, self._files + 1
        (path := self._folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)


def unpacked(sources: Sequence[Path], fill: Callable[[Unpacker], None]) -> Path:
    """It is filled again only when a source has changed."""
    statuses = [(str(source.resolve()), source.stat()) for source in sources]
    stamps = [(name, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for name, own in statuses]
    folder = room_for(0) / f"{xxh3_128_hexdigest(ascii((_VERSION, stamps)).encode())}.unpacked"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            forget_unused(room_for(sum(stamp[1] for stamp in stamps)))
            shutil.rmtree(draft := folder.with_name(f"{PARTIAL}cache-{folder.name}"), ignore_errors=True)
            try:
                draft.mkdir()
                fill(Unpacker(draft, sources))
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        os.utime(folder)
    return folder
