"""The figures that training records."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Metric(NamedTuple):
    """A figure that is averaged over samples, and recorded for each epoch."""

    name: str
    short_name: str
    sign: int
    """1 if more is better, and -1 if less is."""
    is_share: bool = False

    @property
    def validation_name(self) -> str:
        return f"val_{self.name}"

    @property
    def test_name(self) -> str:
        return f"test_{self.name}"

    def format(self, value: float, digits: int = 1) -> str:
        return f"{value:.{digits}%}" if self.is_share else f"{value:.{digits + 2}f}"

    def cross_validated(self, folds: Mapping[str, Any]) -> str:
        """In words, from what `metrics.json` has under `folds`."""
        mean, deviation = (self.format(folds[key], 2) for key in ("mean", "std"))
        low, high = (self.format(end(folds["scores"])) for end in (min, max))
        count = len(folds["scores"])
        return f"cross-validated {self.name} {mean} ± {deviation} ({count} folds, from {low} to {high})"


LOSS = Metric("loss", "loss", -1)
