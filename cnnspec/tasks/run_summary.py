"""What a finished run gives its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.layers.elementwise import Dropout
from cnnspec.tasks.classification.scores import Scores

ENOUGH_VALIDATION = 100
"""With fewer samples, an accuracy can be 10 points out either way."""


@dataclass(frozen=True)
class RunSummary:
    network: Network
    dataset: Dataset
    history: Sequence[Mapping[str, float]]
    kept_epoch: int
    settings: TrainSettings
    """As the run had them, with every default and choice filled in."""
    augment: Augment
    scores: Scores | None
    has_recipe: bool = False
    safe_augment: Augment = field(default_factory=Augment)
    """The augmentation that leaves this data's classes as they are."""

    @property
    def kept(self) -> Mapping[str, float]:
        return self.history[self.kept_epoch - 1]

    @property
    def lowest(self) -> Mapping[str, float]:
        """The epoch with the lowest validation loss."""
        return min(self.history, key=lambda row: row["val_loss"])

    @property
    def class_sizes(self) -> list[int]:
        return [size for size in np.bincount(self.dataset.train.labels).tolist() if size]

    @property
    def validation_samples(self) -> int:
        return len(self.dataset.validation or ())

    @property
    def has_little_validation(self) -> bool:
        return 0 < self.validation_samples < ENOUGH_VALIDATION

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
        if schedule is None or schedule.name not in ("cosine", "linear"):
            return False
        return bool(schedule.options.get("floor", 0) < 0.25)

    @property
    def handicaps(self) -> str:
        """What lowers the training accuracy but not the validation accuracy, in words."""
        present = {
            "dropout": any(isinstance(n.layer, Dropout) and n.layer.rate for n in self.network.layers),
            "augmentation": self.augment != Augment(),
        }
        return " and ".join(name for name, is_on in present.items() if is_on)

    @property
    def fit(self) -> float:
        """The best estimate of how much of its training data the network can label."""
        best = max(row["accuracy"] for row in self.history)
        return max(best, 0 if self.has_little_validation else self.kept.get("val_accuracy", 0))
