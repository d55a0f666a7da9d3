"""A finished sweep, as the library returns it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cnnspec.artifacts.folder import FORMAT
from cnnspec.sweeps.variants import Variant
from cnnspec.tasks.classification.scores import margin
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
        samples, accuracy = self.run.metrics["samples"]["validation"], self.winner.val_accuracy or 0
        points = 100 * margin(accuracy, samples)
        remarks = [f"On {samples:,} validation samples, a gap below {points:.1f} points may be chance."]
        if any(variant.status == "stopped" for variant in self.variants):
            remarks.append(
                "A stopped variant shows its best epoch so far; --full trains every one to the end."
            )
        return remarks

    def to_json(self) -> dict[str, Any]:
        """What `cnnspec sweep --json` prints."""
        variants = [
            asdict(each)
            | {"val_accuracy": each.val_accuracy, "val_loss": each.val_loss, "seconds": each.seconds}
            for each in self.variants
        ]
        return {
            "format": FORMAT,
            "winner": self.winner.values,
            "test_accuracy": self.run.test_accuracy,
            "folder": self.folder and str(self.folder),
            "run": self.run.folder and str(self.run.folder),
            "variants": variants,
        }
