"""Runs a trained model on fitted samples."""

from collections.abc import Iterable, Iterator

from cnnspec.artifacts.trained_model import TrainedModel
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.tasks.base import Scores


class Predictor:
    """The framework loads at the first sample, so that an error in the data is told without that wait."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained, self.card = trained, trained.card

    def outputs(self, chunks: Iterable[Array], count: int) -> Iterator[Array]:
        """The network's outputs, in batches, for chunks of any length that hold about `count` rows in all."""
        from cnnspec.runtime.models import run_model

        return run_model(self.trained.keras_model, chunks, count)

    def score(self, split: Split, progress: Progress | None = None) -> Scores:
        def reported() -> Iterator[Array]:
            done = 0
            for batch in self.outputs(split.chunks(), len(split)):
                yield batch
                if progress:
                    progress("Scoring", done := done + len(batch), len(split))

        return self.card.task.score(reported(), split)
