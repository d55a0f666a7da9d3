"""Where a result goes: never over what it was made from, and whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cnnspec.artifacts.card import CARD_FILE
from cnnspec.artifacts.folder import RECORD, RUN_FILES, RunFolder
from cnnspec.errors import CnnspecError, UsageError
from cnnspec.exporting.model_files import SAVED_MODEL_EXTRAS
from cnnspec.files import replacing

_SAVED_MODEL = {"saved_model.pb", "fingerprint.pb", "variables", "assets", SAVED_MODEL_EXTRAS}


@contextmanager
def writing(path: Path, sources: Iterable[Path], suffix: str) -> Iterator[Path]:
    """A path with this suffix to write to, which then takes the place of `path`. No suffix: a folder."""
    real, folder = path.resolve(), not suffix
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
        extras = {entry.name for entry in real.glob(f"{SAVED_MODEL_EXTRAS}/*")} - {CARD_FILE}
        if folder and (extras or not {entry.name for entry in real.iterdir()} <= _SAVED_MODEL):
            raise UsageError(f"{path} holds more than a SavedModel; choose a new or empty folder")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with replacing(real, suffix) as draft:
            yield draft
    except OSError as error:
        raise CnnspecError(f"cannot write {path}: {error.strerror or error}") from error
