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
    is_trained: bool = False
    """Whether a model says so. Then other data may keep its targets in any other way."""

    @classmethod
    def of(cls, settings: TrainSettings) -> "Stated":
        return cls(settings.task, settings.target or (), settings.ignore, settings.task == "image")


UNSTATED = Stated()
