"""Runs a trained model on fitted samples."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnspec.artifacts.trained_model import TrainedModel, model_file, open_model
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split

if TYPE_CHECKING:
    from cnnspec.tasks.base import Scores


class Predictor:
    """On ONNX Runtime, or on Keras if a host's own layer kind has no ONNX form."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained, self.card = trained, trained.card

    def outputs(self, chunks: Iterable[Array], count: int) -> Iterator[Array]:
        """The network's outputs, in batches, for chunks of any length that hold about `count` rows in all."""
        if session := self.trained.session:
            return session.outputs(chunks)
        from cnnspec.runtime.models import run_model

        return run_model(self.trained.keras_model, chunks, count)

    def score(self, split: Split, progress: Progress | None = None) -> "Scores":
        outputs = self.outputs(split.chunks(), len(split))
        return self.card.task.score(reported(outputs, "Scoring", len(split), progress), split)


def reported(batches: Iterable[Array], label: str, total: int, progress: Progress | None) -> Iterator[Array]:
    """The same batches, counted as they pass."""
    done = 0
    for batch in batches:
        if progress:
            progress(label, done := done + len(batch), total)
        yield batch


def predictor_for(run: Any) -> Predictor:
    """The last few models that were named by their paths stay open, until their files change."""
    if not isinstance(run, str | os.PathLike):
        return Predictor(open_model(run))
    file = model_file(run)
    status = file.stat()
    return _opened(file.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(4)
def _opened(file: Path, stamp: tuple[int, ...]) -> Predictor:
    return Predictor(open_model(file))
