"""A trained model: a Program, its weights, and a card that says how to use them.

The compiler is imported where it is used, since predicting from `model.onnx` does without it.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnspec.arguments import kind_of
from cnnspec.artifacts.card import ModelCard
from cnnspec.artifacts.folder import MODEL, ONNX_MODEL, WEIGHTS, RunFolder
from cnnspec.artifacts.keras_file import add_card, layer_weights, read_card
from cnnspec.artifacts.onnx_file import is_onnx, onnx_bytes, open_onnx
from cnnspec.artifacts.weights import Weights, weights_to_bytes
from cnnspec.compiler.additions import with_momentum, with_output_scaling, with_scaling
from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.errors import ExportError, RunError, UsageError
from cnnspec.file_kinds import foreign_kind
from cnnspec.ir.program import Program
from cnnspec.onnx_backend.session import Session
from cnnspec.shapes import Shape
from cnnspec.text import listed, printable

if TYPE_CHECKING:
    from onnx import ModelProto

    from cnnspec.compiler.network import Network


class UnknownSpecError(RunError):
    """A model's spec does not check in this process."""


@dataclass(eq=False, repr=False)
class TrainedModel:
    """Only `keras_model` loads a framework, and whatever needs it for a host's own layer kind."""

    card: ModelCard
    file: Path | None = None
    """Its `.keras` or `.onnx` file, if it was saved."""
    in_memory: Any = None
    """The Keras model, if this process trained it."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @cached_property
    def network(self) -> "Network":
        from cnnspec.compiler.check import check

        if network := check(self.card.spec, name="spec.cnn").network:
            return network
        raise UnknownSpecError(
            f"the spec inside {self.file or 'the run'} has mistakes, or uses a layer kind of its host's"
        )

    @property
    def output_shape(self) -> Shape:
        with suppress(UnknownSpecError):
            return self.network.output_shape
        session = self.session and self.session.on_all_cores
        return tuple((session.get_outputs()[0].shape if session else self.keras_model.output_shape)[1:])

    @cached_property
    def program(self) -> Program:
        from cnnspec.compiler.lower import lower

        inner = with_momentum(lower(self.network), self.network.train.bn_momentum)
        return with_output_scaling(with_scaling(inner, self.card.scaling), self.card.task.output_scaling)

    def _beside(self, name: str) -> Path | None:
        """Another file of its run."""
        is_in_run = self.file and self.file.name == MODEL and self.file.with_name(name).is_file()
        return self.file.with_name(name) if self.file and is_in_run else None

    @cached_property
    def weights(self) -> Weights:
        if self.in_memory is None and self.file and not is_onnx(self.file):
            with suppress(ValueError, KeyError):  # A host's kind need not declare its weights.
                return self._named(layer_weights(self.file))
        from cnnspec.runtime.build import weights_of

        return weights_of(self.keras_model, self.program)

    def _named(self, by_layer: dict[str, list[Any]]) -> Weights:
        stored = [(step.path, values) for step in self.program.steps for values in by_layer[step.name]]
        declared = [weight for node in self.network.layers for weight in node.weights]
        if [values.shape for _, values in stored] != [weight.shape for weight in declared]:
            raise ValueError("the file's weights are not those of its spec")
        return {f"{path}/{w.name}": values for (path, values), w in zip(stored, declared, strict=True)}

    @cached_property
    def keras_model(self) -> Any:
        if self.file is None or self.in_memory is not None:
            return self.in_memory
        if is_onnx(self.file):
            raise UsageError(f"this needs the Keras model, which {self.file} lacks; give its run's folder")
        from cnnspec.runtime.models import load_model

        model = load_model(self.file)
        units = (model.output_shape[-1], len(self.classes) or model.output_shape[-1])
        if model.input_shape[1:] != self.card.input_shape or (units[0] != units[1] and units != (1, 2)):
            raise RunError(
                f"{self.file} is damaged: its model does not suit the input and classes that it records"
            )
        return model

    @cached_property
    def session(self) -> Session | None:
        """None where a host's own layer kind has no ONNX form."""
        if path := self._beside(ONNX_MODEL):
            card, session = open_onnx(path)
            if card != self.card:
                raise RunError(f"{path} is of another model than the {MODEL} beside it; delete the wrong one")
            return session
        try:
            return Session(self._emitted().SerializeToString())
        except ExportError:
            return None

    def _emitted(self) -> "ModelProto":
        from cnnspec.onnx_backend.emit import emit

        try:
            program, weights = self.program, self.weights
        except UnknownSpecError:
            from cnnspec.runtime.build import program_of, weights_of

            program = program_of(self.keras_model)
            weights = weights_of(self.keras_model, program)
        return emit(program, weights, self.card.task.output_name)

    def onnx_model(self) -> "ModelProto":
        """A new copy each time. What cnnspec cannot emit goes through Keras's own exporter."""
        from onnx import ModelProto

        from cnnspec.runtime.converting import to_onnx

        if self.session:
            model: ModelProto = ModelProto.FromString(self.session.content)
            return model
        return to_onnx(self.keras_model, self.card.task.output_name, 1 / self.card.value_scale)

    def save(self, folder: RunFolder) -> ExportError | None:
        """Gives the reason if there is no `model.onnx`."""
        # Whenever this is cut short, the folder must not hold the files of two models.
        for name in (ONNX_MODEL, WEIGHTS):
            (folder.path / name).unlink(missing_ok=True)
        with folder.writing(MODEL) as path:
            self.keras_model.save(path)
            add_card(path, self.card)
        self.file = folder.path / MODEL
        with folder.writing(WEIGHTS) as path:
            path.write_bytes(weights_to_bytes(self.weights))
        try:
            content = onnx_bytes(self.onnx_model(), self.card)
        except ExportError as error:
            return error
        with folder.writing(ONNX_MODEL) as path:
            path.write_bytes(content)
        return None

    def __repr__(self) -> str:
        return f"<Model: {self.card.task.description}{f', from {self.file}' if self.file else ''}>"


def model_file(path: str | os.PathLike[str]) -> Path:
    """The file that holds the model of a run folder, or the file that is named."""
    place = Path(path).expanduser()
    if not place.exists():
        raise RunError(f"there is no run folder or model at {place}")
    file = next(filter(Path.is_file, (place, place / MODEL, place / ONNX_MODEL)), None)
    if file is None and (place / "best" / MODEL).is_file():
        raise RunError(f"{place} is a sweep; its winner is {place / 'best'}")
    if file is None and (runs := sorted(printable(each.parent.name) for each in place.glob(f"*/{MODEL}"))):
        raise RunError(f"{place} is a folder of runs; name one of them: {listed(runs)}")
    if file is None:
        raise RunError(f"{place} has no {MODEL}; finish a stopped run with `--resume`")
    return file


def open_model(run: Any) -> TrainedModel:
    """Opens a model once, for any number of calls of `predict` and `evaluate`, from any number of threads.

    Args:
        run: A run folder, a `.onnx` or `.keras` file of a run, or a `Run`.

    Raises:
        RunError: The model is missing or damaged.

    >>> _ = cnnspec.train("dense 10 softmax", "digits", epochs=2, out="runs/shipped")
    >>> cnnspec.open_model("runs/shipped/model.onnx").classes[:3]
    ('0', '1', '2')
    """
    if isinstance(trained := getattr(run, "trained", run), TrainedModel):
        return trained
    if not isinstance(run, str | os.PathLike):
        raise UsageError(f"give a Run, a run folder, or a `.onnx` or `.keras` file, not {kind_of(run)}")
    file = model_file(run)
    if file.suffix.lower() == ".tflite":
        raise UsageError(f"cnnspec does not run LiteRT files; give the run that {file} came from")
    if file.suffix.lower() == ".cnn":
        raise UsageError(f"{file} is a spec, which has no weights; give the run that training it makes")
    if file.suffix.lower() in IMAGE_SUFFIXES:
        raise UsageError(f"{file} is a picture, not a model; the run comes first, and then the pictures")
    if kind := foreign_kind(file):
        way_out = (
            "to go on from its weights, use `cnnspec import` and `train --weights`"
            if "HDF5" in kind[0] or "layers model" in kind[0]
            else "give a run's folder, or its `.onnx` or `.keras` file"
        )
        raise RunError(f"{file} is {kind[0]}, and not the model of a run; {way_out}")
    if not is_onnx(file):
        return TrainedModel(read_card(file), file)
    card, session = open_onnx(file)
    trained = TrainedModel(card, file)
    trained.session = session
    return trained
