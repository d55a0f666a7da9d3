"""The run folder. Every file appears whole or not at all, and one process at a time writes them."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from cnnspec.data.samples import Array
from cnnspec.errors import RunError
from cnnspec.files import is_whole_zip, replacing
from cnnspec.training.history import Epoch

FORMAT = 2
RECORD = "run.json"
METRICS = "metrics.json"
_CHECKPOINT = "checkpoint.npz"
RUN_FILES = (RECORD, METRICS, _CHECKPOINT, "model.keras", "spec.cnn", "history.csv", "report.html")
_LOCK = ".lock"
_PARTIAL = ".partial-"


@dataclass(frozen=True)
class Checkpoint:
    history: list[Epoch]
    state: list[Array]
    best: list[Array]


def fresh_folder(parent: Path, stem: str) -> Path:
    """Creates the first free `parent/stem-N`; two processes cannot both get one."""
    parent.mkdir(parents=True, exist_ok=True)
    taken = [path.name.removeprefix(f"{stem}-") for path in parent.iterdir() if path.name.startswith(stem)]
    numbers = count(max((int(number) for number in taken if number.isdecimal()), default=0) + 1)
    while True:
        try:
            (path := parent / f"{stem}-{next(numbers)}").mkdir()
        except FileExistsError:
            continue
        return path


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def require_usable(self, resume: bool, record: str = RECORD) -> None:
        """Refuse a folder that holds anything but the work to be resumed."""
        if self.path.exists() and not self.path.is_dir():
            raise RunError(f"{self.path} is a file; `--out` names a folder")
        if self.has(record):
            if not resume:
                raise RunError(f"{self.path} already holds a run; choose another `--out`, or add `--resume`")
        elif any(path.name != _LOCK and not path.name.startswith(_PARTIAL) for path in self.path.glob("*")):
            raise RunError(f"{self.path} holds other files; `--out` names a new or empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies, so a killed run leaves none behind."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise RunError(f"another process is training in {self.path}; choose another `--out`") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        try:
            # Under the lock one draft name serves, so that a killed run's draft is written over.
            with replacing(self.path / name, self.path / f"{_PARTIAL}{name}") as draft:
                yield draft
        except OSError as error:
            raise RunError(
                f"cannot write {self.path / name}: {error.strerror or error}. "
                "What was written before is whole; once that is put right, go on with `--resume`"
            ) from error

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8", newline="")

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write_text(name, json.dumps({"format": FORMAT} | content, indent=1) + "\n")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
            version = content["format"]
        except (ValueError, KeyError, TypeError):
            raise RunError(f"{self.path / name} is damaged") from None
        if version not in range(1, FORMAT + 1):
            raise RunError(f"{self.path} has format {version}, and this cnnspec reads up to {FORMAT}")
        return dict(content)

    def write_history(self, history: list[Epoch]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(history[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(history)
        self.write_text("history.csv", text.getvalue())

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        arrays: dict[str, Any] = {f"state{index}": array for index, array in enumerate(checkpoint.state)}
        arrays |= {f"best{index}": array for index, array in enumerate(checkpoint.best)}
        with self.writing(_CHECKPOINT) as path:
            np.savez(path, history=json.dumps(checkpoint.history), **arrays)

    def read_checkpoint(self) -> Checkpoint | None:
        if not self.has(_CHECKPOINT):
            return None
        path = self.path / _CHECKPOINT
        if is_whole_zip(path):
            with suppress(ValueError, KeyError), np.load(path) as saved:
                state, best = ([saved[key] for key in saved if key.startswith(p)] for p in ("state", "best"))
                return Checkpoint(json.loads(saved["history"].item()), state, best)
        raise RunError(f"{path} is damaged; delete it to start the run again")

    def drop_checkpoint(self) -> None:
        (self.path / _CHECKPOINT).unlink(missing_ok=True)

    @property
    def is_finished(self) -> bool:
        return self.has(METRICS) and not self.has(_CHECKPOINT)
