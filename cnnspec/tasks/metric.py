"""The figures that training records."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cnnspec.text import amount


class Metric(NamedTuple):
    """A figure of a model's quality."""

    name: str
    short_name: str
    sign: int
    """1 if more is better, and -1 if less is."""
    is_share: bool = False
    unit: str = ""
    """`data` for one in the targets' own unit."""

    @property
    def validation_name(self) -> str:
        return f"val_{self.name}"

    @property
    def test_name(self) -> str:
        return f"test_{self.name}"

    @property
    def title(self) -> str:
        return self.name.capitalize() if self.short_name.islower() else self.short_name

    def format(self, value: float, digits: int = 1) -> str:
        if self.unit:
            return amount(value) if self.unit == "data" else f"{value:.{digits}f} {self.unit}"
        return f"{value:.{digits}%}" if self.is_share else f"{value:.{digits + 2}f}"

    def gap(self, size: float, digits: int = 1) -> str:
        return f"{100 * size:.{digits}f} points" if self.is_share else self.format(size, digits)

    def point(self, value: float) -> float:
        """A change from `value` that is as slight as one point of accuracy."""
        return {"": 0.01, "dB": 0.2, "data": 0.02 * value}[self.unit]

    def cross_validated(self, folds: Mapping[str, Any]) -> str:
        """In words, from what `metrics.json` has under `folds`."""
        mean, deviation = (self.format(folds[key], 2) for key in ("mean", "std"))
        low, high = (self.format(end(folds["scores"])) for end in (min, max))
        count = len(folds["scores"])
        return f"cross-validated {self.name} {mean} ± {deviation} ({count} folds, from {low} to {high})"


LOSS = Metric("loss", "loss", -1)
