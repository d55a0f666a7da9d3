"""A finished run, as the library returns it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cnnspec.artifacts.card import ModelCard, read_card
from cnnspec.artifacts.folder import METRICS, RunFolder
from cnnspec.compiler.spec import open_source
from cnnspec.errors import RunError
from cnnspec.report.notebook_html import run_html
from cnnspec.tasks.classification.scores import Scores
from cnnspec.training.history import Epoch


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    metrics: dict[str, Any]
    """What `metrics.json` holds."""
    card: ModelCard
    spec: str
    """The spec with every setting, which repeats the run."""
    scores: Scores | None
    """On the test data; None only when the data was too small to hold any out."""
    folder: Path | None
    open_model: Callable[[], Any]

    @cached_property
    def model(self) -> Any:
        """The `keras.Model` as it was written, behind its input scaling."""
        return self.open_model()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def history(self) -> list[Epoch]:
        return list(self.metrics["history"])

    @property
    def test_accuracy(self) -> float | None:
        return self.scores.accuracy if self.scores else None

    @property
    def test_loss(self) -> float | None:
        return self.scores.loss if self.scores else None

    def __repr__(self) -> str:
        tested = f"test accuracy {self.scores.accuracy:.2%}" if self.scores else "not tested"
        return f"<Run: {len(self.history)} epochs, {tested}{f', in {self.folder}' if self.folder else ''}>"

    def _repr_html_(self) -> str:
        return run_html(self.history, self.scores, self.spec, self.folder)


def open_run(path: str | os.PathLike[str]) -> Run:
    """A finished run folder. The framework loads only if `.model` is used."""
    folder = RunFolder(Path(path).expanduser())
    card = read_card(folder.path)
    if not folder.has(METRICS):
        raise RunError(f"{folder.path} is not the folder of a finished run")
    metrics = folder.read_json(METRICS)

    def open_model() -> Any:
        from cnnspec.runtime.models import load_model

        return load_model(folder.path / "model.keras")

    scores = metrics["test"] and Scores.from_json(metrics["test"])
    # Unlike the card's, the folder's copy says where the data was.
    spec = open_source(folder.path / "spec.cnn").text if folder.has("spec.cnn") else card.spec
    return Run(metrics, card, spec, scores, folder.path, open_model)
