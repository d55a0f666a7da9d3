"""A trained model: a Program, its weights, and a card that says how to use them."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cnnspec.artifacts.card import ModelCard, add_card, read_card
from cnnspec.artifacts.folder import MODEL, WEIGHTS, RunFolder
from cnnspec.artifacts.weights import Weights, weights_from_bytes, weights_to_bytes
from cnnspec.compiler.additions import with_momentum, with_scaling
from cnnspec.compiler.check import check
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.errors import RunError, UsageError
from cnnspec.ir.program import Program


@dataclass(eq=False)
class TrainedModel:
    """Only `keras_model` loads a framework, and `weights` where the model has no weights file beside it."""

    card: ModelCard
    file: Path | None = None
    """Its `.keras` file, if it was saved."""
    in_memory: Any = None
    """The Keras model, if this process trained it."""

    @cached_property
    def network(self) -> Network:
        if network := check(self.card.spec, name="spec.cnn").network:
            return network
        raise RunError(
            f"the spec inside {self.file or 'the run'} has mistakes, or uses a layer kind of its host's"
        )

    @cached_property
    def program(self) -> Program:
        return with_scaling(
            with_momentum(lower(self.network), self.network.train.bn_momentum), self.card.scaling
        )

    @cached_property
    def weights(self) -> Weights:
        if self.file and self.file.name == MODEL and (path := self.file.with_name(WEIGHTS)).is_file():
            try:
                return weights_from_bytes(path.read_bytes())[0]
            except ValueError:
                raise RunError(f"{path} is damaged") from None
        from cnnspec.runtime.build import weights_of

        return weights_of(self.keras_model, self.program)

    @cached_property
    def keras_model(self) -> Any:
        if self.file is None or self.in_memory is not None:
            return self.in_memory
        from cnnspec.runtime.models import load_model

        model = load_model(self.file)
        if model.input_shape[1:] != self.card.input_shape or max(2, model.output_shape[-1]) != len(
            self.card.classes
        ):
            raise RunError(
                f"{self.file} is damaged: its model does not suit the input and classes that it records"
            )
        return model

    def save(self, folder: RunFolder) -> None:
        with folder.writing(WEIGHTS) as path:
            path.write_bytes(weights_to_bytes(self.weights))
        with folder.writing(MODEL) as path:
            self.keras_model.save(path)
            add_card(path, self.card)
        self.file = folder.path / MODEL


def open_model(run: Any) -> TrainedModel:
    """The model of a `Run`, a run folder or a `.keras` file. Raises RunError if it is damaged."""
    if isinstance(trained := getattr(run, "trained", None), TrainedModel):
        return trained
    if not isinstance(run, str | os.PathLike):
        raise UsageError(f"give a Run, a run folder or a `.keras` file, not {type(run).__name__}")
    path = Path(run).expanduser()
    if not path.exists():
        raise RunError(f"there is no run folder or model at {path}")
    if path.is_dir() and not (path / MODEL).is_file():
        raise RunError(f"{path} has no {MODEL}; finish a stopped run with `--resume`")
    file = path / MODEL if path.is_dir() else path
    return TrainedModel(read_card(file), file)
