"""The errors that cnnspec reports to people; anything else that escapes is a bug."""

from typing import Any


class CnnspecError(Exception):
    """An error in what the user gave us. Its message names the cause and the way out."""


class DataError(CnnspecError):
    """The data cannot be found, read or used."""


class RunError(CnnspecError):
    """A run cannot start, go on, or be opened."""


class FrameworkError(RunError):
    """TensorFlow, Keras or JAX cannot be imported."""


class ExportError(CnnspecError):
    """A format cannot hold the model."""


class UsageError(CnnspecError):
    """The arguments of a command or call are wrong."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is the best so far, and `history` has the finished epochs."""

    def __init__(self, model: Any, history: list[dict[str, float]]) -> None:
        super().__init__("training was interrupted; this exception's `.model` is the best so far")
        self.model, self.history = model, history


class MissingExtraError(CnnspecError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the `{extra}` extra: run `pip install '.[{extra}]'` in cnnspec's folder"
        )
