"""A finished sweep, as the library returns it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnnspec.artifacts.migrations import FORMAT
from cnnspec.sweeps.variants import Variant
from cnnspec.training.run import Run


@dataclass(frozen=True, eq=False)
class Sweep:
    variants: list[Variant] = field(repr=False)
    """Best first, with the dropped ones last."""
    run: Run = field(repr=False)
    """The winner's: the only one that was tested."""
    folder: Path | None

    @property
    def winner(self) -> Variant:
        return self.variants[0]

    @property
    def remarks(self) -> list[str]:
        """How to read the ranking."""
        samples, task = self.run.metrics["samples"]["validation"], self.run.trained.card.task
        samples = sum(self.winner.folds["samples"]) if self.winner.folds else samples
        margin = task.margin(self.winner.score or 0, samples, self.run.scores)
        remarks = [f"On {samples:,} validation samples, a gap below {margin} may be chance."] * bool(margin)
        if any(variant.status == "stopped" for variant in self.variants):
            remarks.append(
                "A stopped variant shows its best epoch so far; --full trains every one to the end."
            )
        return remarks

    def to_json(self) -> dict[str, Any]:
        """What `cnnspec sweep --json` prints."""
        variants = [each.to_json() | each.figures | {"seconds": each.seconds} for each in self.variants]
        tested = self.winner.metric.test_name
        return {
            "format": FORMAT,
            "winner": self.winner.values,
            tested: self.run.metrics[tested],
            "folder": self.folder and str(self.folder),
            "run": self.run.folder and str(self.run.folder),
            "variants": variants,
        }
