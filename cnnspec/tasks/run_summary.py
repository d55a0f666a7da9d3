"""What a finished run gives a task's report, and what the task finds in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from cnnspec.compiler.settings.values import Augment, TrainSettings

if TYPE_CHECKING:  # Predicting does without these, so that it starts soon.
    from cnnspec.compiler.network import Network
    from cnnspec.data.dataset import Dataset
    from cnnspec.data.splits.split import Split


class Doubt(NamedTuple):
    """A target that the other samples speak against."""

    row: int
    label: str
    suggested: str
    confidence: float


class Suspect(NamedTuple):
    split_name: str
    split: Split
    place: int
    doubt: Doubt

    def to_json(self) -> dict[str, Any]:
        _, label, suggested, confidence = self.doubt
        found = {"split": self.split_name, "path": self.split.name(self.place)}
        return found | {"label": label, "suggested": suggested, "confidence": round(confidence, 3)}


class LabelCheck(NamedTuple):
    checked: int = 0
    """How many samples."""
    suspects: Sequence[Suspect] = ()
    """The likeliest first."""


@dataclass(frozen=True)
class RunSummary:
    """What a finished run gives its report."""

    network: Network
    dataset: Dataset
    history: Sequence[Mapping[str, float]]
    kept_epoch: int
    settings: TrainSettings
    """As the run had them, with every default and choice filled in."""
    augment: Augment
    scores: Any
    """The task's own kind of `Scores`, or None if the model was not tested."""
    has_recipe: bool = False
    safe_augment: Augment = field(default_factory=Augment)
    """The augmentation that leaves this data's targets as they are."""
    folds: Mapping[str, Any] | None = None
    """The cross-validation, as `metrics.json` has it."""
    labels: LabelCheck = field(default_factory=LabelCheck)

    @property
    def is_solved(self) -> bool:
        """Whether its last layer was solved in one go, so that it has no curves."""
        return bool(self.settings.optimizer and self.settings.optimizer.name == "ridge")

    @property
    def kept(self) -> Mapping[str, float]:
        return self.history[self.kept_epoch - 1]

    @property
    def lowest(self) -> Mapping[str, float]:
        """The epoch with the lowest validation loss."""
        return min(self.history, key=lambda row: row["val_loss"])

    @property
    def validation_samples(self) -> int:
        return len(self.dataset.validation or ())

    @property
    def is_calibrated(self) -> bool:
        return self.settings.calibration == "temperature"

    @property
    def stopped_early(self) -> bool:
        return len(self.history) < (self.settings.epochs or 0)

    @property
    def anneals(self) -> bool:
        """Whether the schedule takes the rate to near zero at the last planned epoch."""
        schedule = self.settings.schedule
        return bool(
            schedule and schedule.name in ("cosine", "linear") and schedule.options.get("floor", 0) < 0.25
        )


class Findings(NamedTuple):
    """A task's part of a report."""

    sentences: Sequence[str]
    advice: Sequence[str]
    """Both are HTML."""
    examples: Sequence[tuple[int, str]]
    """Training samples to show, each with a caption."""
    details: Mapping[str, Any]
    """For the `sections` macro of the task's template."""
