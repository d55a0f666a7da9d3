"""What is exported: a spec with fresh weights, or a run with its trained ones."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnspec.artifacts.card import ModelCard
from cnnspec.artifacts.folder import MODEL, ONNX_MODEL, SPEC
from cnnspec.artifacts.trained_model import TrainedModel, open_model
from cnnspec.compiler.check import check_spec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.compiler.resolve import stored_settings
from cnnspec.data.readers.named import CLASS_NAMES, named_set
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError, ExportError, UsageError
from cnnspec.ir.program import Program
from cnnspec.language.diagnostics import SpecError
from cnnspec.shapes import format_shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import Binding
from cnnspec.training.request import Request
from cnnspec.training.run import Run
from cnnspec.training.start import start_of

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class ExportSource:
    model: Network | TrainedModel
    name: str
    data: str | None
    """A set's name or an absolute path, for the script to train on."""
    files: tuple[Path, ...]
    """What it was read from."""
    start: Path | None = None
    """What a spec's `weights` names."""
    task: Task | None = None
    """A spec's, if its data is known."""

    @property
    def trained(self) -> TrainedModel | None:
        return self.model if isinstance(self.model, TrainedModel) else None

    @property
    def card(self) -> ModelCard | None:
        return self.trained.card if self.trained else None

    @property
    def network(self) -> Network:
        """A run's raises RunError if it has a layer kind that this process does not know."""
        return self.model.network if isinstance(self.model, TrainedModel) else self.model

    @property
    def program(self) -> Program:
        return self.trained.program if self.trained else lower(self.network)

    def keras_model(self) -> Any:
        if self.trained:
            return self.trained.keras_model
        weights = start_of(self.network, None, self.start).weights
        from cnnspec.runtime.build import model_from

        return model_from(self.program, weights, self.network.train.seed or 0)

    def onnx_model(self) -> "ModelProto":
        from cnnspec.onnx_backend.emit import emit
        from cnnspec.runtime.converting import to_onnx

        if self.trained:
            return self.trained.onnx_model()
        from cnnspec.runtime.build import weights_of

        model = self.keras_model()  # Its initializers draw the weights.
        try:
            return emit(self.program, weights_of(model, self.program))
        except ExportError:
            return to_onnx(model, "output", 1)

    def assumptions(self) -> list[str]:
        if self.trained:
            return []
        network, notes = self.network, []
        if network.input_assumed:
            notes.append(
                f"Assumed an input of {format_shape(network.input_shape)}: set it with --input or --data."
            )
        if network.classes_assumed:
            notes.append(f"Assumed {network.classes} classes: set them with --classes or --data.")
        return notes


def names_a_run(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or "\n" in str(source):
        return isinstance(source, Run | TrainedModel)
    path = os.path.expanduser(source)  # noqa: PTH111
    # Unlike Path's, this test takes spec text that is too long to be a file's name.
    return path.lower().endswith((".keras", ".onnx")) or (bool(path) and os.path.isdir(path))  # noqa: PTH112


def export_source(source: Any, data: Any, **options: Any) -> ExportSource:
    if not names_a_run(source):
        return _of_spec(Request.of(source, data, {}, **options))
    if any(options.values()):
        raise UsageError("a run's network is fixed, so `input`, `classes` and `set` are for a spec")
    found = _of_run(source)
    address = _address(data) if isinstance(data, str | os.PathLike) else found.data
    return replace(found, data=address, files=(*found.files, *map(Path, filter(None, {found.data, address}))))


def _address(data: str | os.PathLike[str]) -> str:
    return named_set(data) or str(Path(data).expanduser().resolve())


def _of_spec(request: Request) -> ExportSource:
    spec, options, settings = request.spec, request.options, request.header().train
    data = _address(request.data_source(settings)) if request.data or settings.data else None
    task = None
    if data and (data in CLASS_NAMES or Path(data).exists()):
        unbound = check_spec(spec, options).network
        is_open = not unbound or unbound.input_assumed or unbound.classes_assumed
        # A whole spec can be exported whatever is wrong with its data.
        with suppress(*() if is_open else (DataError,)):
            binding = Binding.without_download(data, spec, options, Stated.of(settings))
            options, task = binding.options(options._replace(classes=None), spec), binding.task
            options = options._replace(classes=request.options.classes or options.classes)
    elif request.data:
        raise UsageError(f"there is no data at {data}")
    read = [spec.main, *filter(None, spec.used.values())]
    files = (*(Path(file.source.name) for file in read), *([Path(data)] if data else []))
    name = Path(spec.main.source.name).name
    return ExportSource(
        network := check_spec(spec, options).require(),
        "a spec" if name[:1] == "<" else name,
        data,
        files,
        request.weights_path(settings),
        task and task.for_network(network),
    )


def _of_run(source: Any) -> ExportSource:
    trained = open_model(source)
    file, text = trained.file, source.spec if isinstance(source, Run) else trained.card.spec
    # The model file holds no path, but its run's own spec says where the data was.
    in_run = file and file.name in (MODEL, ONNX_MODEL) and file.with_name(SPEC).is_file()
    if file and in_run:
        text = file.with_name(SPEC).read_text("utf-8-sig", "replace")
    try:
        data = stored_settings(text).data
    except SpecError:
        data = stored_settings(trained.card.spec).data
    name = f"the run {(file.resolve().parent if in_run else file).name}" if file else "a run"
    return ExportSource(trained, name, data, (file,) if file else ())
