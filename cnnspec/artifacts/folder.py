"""The run folder. Every file appears whole or not at all, and one process at a time writes them."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from cnnspec.artifacts import migrations
from cnnspec.artifacts.weights import Checkpoint
from cnnspec.errors import RunError, UsageError
from cnnspec.files import PARTIAL, replacing

RECORD, METRICS, SPEC, HISTORY, REPORT = "run.json", "metrics.json", "spec.cnn", "history.csv", "report.html"
MODEL, ONNX_MODEL, WEIGHTS = "model.keras", "model.onnx", "weights.safetensors"
FOLDS, RESULTS, _CHECKPOINT = "folds.json", "test_results.npy", "checkpoint.safetensors"
_CHECKPOINTS = (_CHECKPOINT, migrations.FORMAT_1_CHECKPOINT)
RUN_FILES = (
    RECORD,
    METRICS,
    SPEC,
    HISTORY,
    REPORT,
    MODEL,
    ONNX_MODEL,
    WEIGHTS,
    FOLDS,
    RESULTS,
    *_CHECKPOINTS,
)
_LOCK = ".lock"


class WriteError(RunError):
    """The folder cannot be written, though what it holds is whole."""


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
        elif any(path.name != _LOCK and not path.name.startswith(PARTIAL) for path in self.path.glob("*")):
            raise RunError(f"{self.path} holds other files; `--out` names a new or empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies, so a killed run leaves none behind."""
        from filelock import FileLock, Timeout  # Predicting does without it.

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
            with replacing(self.path / name, label="run") as draft:
                yield draft
        except OSError as error:
            raise WriteError(
                f"cannot write {self.path / name}: {error.strerror or error}. "
                "What was written before is whole; once that is put right, go on with `--resume`"
            ) from error

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8", errors="replace", newline="")

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write_text(name, json.dumps({"format": migrations.FORMAT} | content, indent=1) + "\n")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            saved: dict[str, Any] = json.loads((self.path / name).read_bytes())
            return migrations.json_from_format_1(saved) if migrations.is_format_1(saved, self.path) else saved
        except (ValueError, KeyError, TypeError, SyntaxError, UsageError):
            raise RunError(f"{self.path / name} is damaged") from None

    def write_history(self, history: list[dict[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(history[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(history)
        self.write_text(HISTORY, text.getvalue())

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        with self.writing(_CHECKPOINT) as path:
            path.write_bytes(checkpoint.to_bytes())
        (self.path / migrations.FORMAT_1_CHECKPOINT).unlink(missing_ok=True)
        self.write_history(checkpoint.history)

    def read_checkpoint(self, paths: Sequence[str]) -> Checkpoint | None:
        """`paths` name the arrays of a format 1 checkpoint, which are only numbered."""
        if (name := next(filter(self.has, _CHECKPOINTS), None)) is None:
            return None
        try:
            if name == _CHECKPOINT:
                return Checkpoint.from_bytes((self.path / name).read_bytes())
            return migrations.checkpoint_from_format_1(self.path / name, paths)
        except (ValueError, KeyError):
            raise RunError(f"{self.path / name} is damaged; delete it to start the run again") from None

    def drop_checkpoint(self) -> None:
        for name in _CHECKPOINTS:
            (self.path / name).unlink(missing_ok=True)

    @property
    def is_finished(self) -> bool:
        return self.has(METRICS) and not any(map(self.has, _CHECKPOINTS))
