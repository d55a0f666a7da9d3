"""The events of a run. This reporter ignores them all; `progress.py` has those that show them."""

from collections.abc import Mapping
from dataclasses import dataclass

from cnnspec.tasks.metric import Metric
from cnnspec.training.history import Epoch
from cnnspec.training.plan import Plan
from cnnspec.training.run import Run


@dataclass(frozen=True)
class StepStats:
    """Part of the way through an epoch."""

    epoch: int
    epochs: int
    share: float
    figures: Mapping[Metric, float]
    """The loss and each metric, so far in this epoch."""
    samples_a_second: float
    seconds_left: float


class Reporter:
    def reading(self, label: str, done: int, total: int) -> None:
        """The data is being decoded."""

    def note(self, text: str) -> None:
        """Something the user should know."""

    def wrote(self, spec: str) -> None:
        """A spec was written for the data."""

    def fold_ended(self, line: str) -> None:
        """One fold of a cross-validation is scored."""

    def planned(self, plan: Plan) -> None:
        """The spec suits the data, and the settings are chosen."""

    def compiled(self, plan: Plan, device: str, rewrites: list[str]) -> None:
        """The model is built."""

    def advanced(self, stats: StepStats) -> None:
        """Some more steps are done."""

    def epoch_ended(self, row: Epoch, stats: StepStats) -> None:
        """An epoch is done and validated."""

    def finished(self, run: Run) -> None:
        """The model is tested and saved."""

    def close(self) -> None:
        """The run is over, however it ended."""
