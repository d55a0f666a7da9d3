"""A finished run, as the library returns it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnnspec.artifacts.folder import METRICS, SPEC, RunFolder
from cnnspec.artifacts.trained_model import TrainedModel, open_model
from cnnspec.artifacts.weights import Weights
from cnnspec.compiler.spec import open_source
from cnnspec.data.samples import Array
from cnnspec.errors import RunError
from cnnspec.tasks.base import Scores
from cnnspec.training.history import Epoch


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained and tested model. Each test figure of `metrics` is an attribute too, such as `test_accuracy`.

    >>> run = cnnspec.train("dense 10 softmax", "digits", epochs=2)
    >>> len(run.history), run.classes[:2], run.weights["dense1/kernel"].shape
    (2, ('0', '1'), (64, 10))
    """

    metrics: dict[str, Any]
    """What `metrics.json` holds."""
    trained: TrainedModel
    spec: str
    """The spec with every setting, which repeats the run."""
    scores: Scores | None
    """On the test data; None only when the data was too small to hold any out."""
    folder: Path | None
    results: Array | None = None
    """On each test sample, if this process trained it; a folder has them in a file."""

    @property
    def model(self) -> Any:
        """The `keras.Model` as it was written, behind its input scaling."""
        return self.trained.keras_model

    @property
    def weights(self) -> Weights:
        return self.trained.weights

    @property
    def classes(self) -> tuple[str, ...]:
        return self.trained.card.classes

    @property
    def history(self) -> list[Epoch]:
        return list(self.metrics["history"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("test_") and name in self.metrics:
            return self.metrics[name]
        raise AttributeError(f"a Run has no attribute {name!r}")

    def __repr__(self) -> str:
        metric = self.trained.card.task.metrics[0]
        tested = (
            f"test {metric.name} {metric.format(self.metrics[metric.test_name], 2)}"
            if self.scores
            else "not tested"
        )
        return f"<Run: {len(self.history)} epochs, {tested}{f', in {self.folder}' if self.folder else ''}>"

    def _repr_html_(self) -> str:
        from cnnspec.report.run_page import run_notebook_html

        return run_notebook_html(self.trained.card.task, self.history, self.scores, self.spec, self.folder)


def open_run(path: str | os.PathLike[str]) -> Run:
    """Reads a finished run back. The framework loads only if `.model` is used.

    Args:
        path: The run's folder.

    >>> _ = cnnspec.train("dense 10 softmax", "digits", epochs=2, out="runs/first")
    >>> len(cnnspec.open_run("runs/first").history)
    2
    """
    trained, folder = open_model(path), RunFolder(Path(path).expanduser())
    if not folder.has(METRICS):
        raise RunError(f"{folder.path} is not the folder of a finished run")
    metrics = folder.read_json(METRICS)
    # Unlike the card's, the folder's copy says where the data was.
    spec = open_source(folder.path / SPEC).text if folder.has(SPEC) else trained.card.spec
    return Run(
        metrics,
        trained,
        spec,
        metrics["test"] and trained.card.task.read_scores(metrics["test"]),
        folder.path,
    )
