"""Where a result goes: never over what it was made from, and whole or not at all."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cnnspec.artifacts.folder import RECORD, RUN_FILES, RunFolder
from cnnspec.errors import CnnspecError, UsageError

_SAVED_MODEL = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


@contextmanager
def writing(path: Path, sources: Iterable[Path], name: str = "draft", folder: bool = False) -> Iterator[Path]:
    """A path called `name` to write to, which takes the place of `path` if no error is raised."""
    real = path.resolve()
    if real.name in RUN_FILES and RunFolder(real.parent).has(RECORD):
        raise UsageError(f"writing to {path} would overwrite a file of that run; choose another path")
    if real.exists():
        for source in sources:
            if source.exists() and (real.samefile(source) or source.resolve().is_relative_to(real)):
                raise UsageError(f"writing to {path} would overwrite {source}; choose another path")
        if not (real.is_dir() if folder else real.is_file()):
            raise UsageError(
                f"{path} exists, and is not a {'folder' if folder else 'file'}; choose another path"
            )
        if folder and not {entry.name for entry in real.iterdir()} <= _SAVED_MODEL:
            raise UsageError(f"{path} holds more than a SavedModel; choose a new or empty folder")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".cnnspec-") as scratch:
            draft = Path(scratch, name)
            yield draft
            if real.is_dir():
                real.replace(Path(scratch, "replaced"))
            draft.replace(real)
    except OSError as error:
        raise CnnspecError(f"cannot write {path}: {error.strerror or error}") from error
