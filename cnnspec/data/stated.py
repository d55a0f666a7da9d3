"""What the user, or a trained model, says about how data is to be read."""

from dataclasses import dataclass

from cnnspec.compiler.settings.values import TrainSettings


@dataclass(frozen=True)
class Stated:
    task: str | None = None
    target: tuple[str, ...] = ()
    """The headings of the columns to learn."""
    ignore: str | None = None
    wants_maps: bool = False
    """Whether the network ends in a map. Then samples need no labels, and `noisy/` pairs with `clean/`."""
    labels: str | None = None
    """The file that has them, or `folders`."""
    sample: str | None = None
    split: str | None = None
    """With `sample`, a column's heading."""
    is_trained: bool = False
    """Whether a model says so. Then other data may keep its targets in any other way."""

    @classmethod
    def of(cls, settings: TrainSettings) -> "Stated":
        targets = (settings.task, settings.target or (), settings.ignore, settings.task == "image")
        return cls(*targets, settings.labels, settings.sample, settings.split)


NO_SPLIT, FOLDERS = "none", "folders"
UNSTATED = Stated()
