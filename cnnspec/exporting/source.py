"""What is exported: a spec with fresh weights, or a run with its trained ones."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cnnspec.artifacts.folder import SPEC
from cnnspec.artifacts.trained_model import TrainedModel, open_model
from cnnspec.compiler.check import check, check_spec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.data.readers.named import CLASS_NAMES, named_set
from cnnspec.errors import UsageError
from cnnspec.ir.program import Program
from cnnspec.shapes import format_shape
from cnnspec.tasks.binding import Binding
from cnnspec.training.request import Request
from cnnspec.training.run import Run


@dataclass(frozen=True)
class ExportSource:
    network: Network
    name: str
    data: str | None
    """A set's name or an absolute path, for the script to train on."""
    files: tuple[Path, ...]
    """What it was read from."""
    trained: TrainedModel | None = None

    @property
    def program(self) -> Program:
        return self.trained.program if self.trained else lower(self.network)

    def keras_model(self) -> Any:
        if self.trained:
            return self.trained.keras_model
        from cnnspec.runtime.build import build_model
        from cnnspec.runtime.framework import seeded

        with seeded(self.network.train.seed or 0):
            return build_model(self.program)

    def assumptions(self) -> list[str]:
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
        return isinstance(source, Run)
    path = os.path.expanduser(source)  # noqa: PTH111
    # Unlike Path's, this test takes spec text that is too long to be a file's name.
    return path.lower().endswith(".keras") or (bool(path) and os.path.isdir(path))  # noqa: PTH112


def export_source(source: Any, data: str | os.PathLike[str] | None, **options: Any) -> ExportSource:
    if not names_a_run(source):
        return _of_spec(Request.of(source, data, {}, **options))
    if any(options.values()):
        raise UsageError("a run's network is fixed, so `input`, `classes` and `set` are for a spec")
    found = _of_run(source)
    return replace(found, data=_address(data)) if data else found


def _address(data: str | os.PathLike[str]) -> str:
    return named_set(data) or str(Path(data).expanduser().resolve())


def _of_spec(request: Request) -> ExportSource:
    spec, options, settings = request.spec, request.options, request.header().train
    data = _address(request.data_source(settings)) if request.data or settings.data else None
    if data and (data in CLASS_NAMES or Path(data).exists()):
        unbound = check_spec(spec, options).network
        if not unbound or unbound.input_assumed or unbound.classes_assumed:
            options = Binding.without_download(data).options(options._replace(classes=None))
            options = options._replace(classes=request.options.classes or options.classes)
    elif request.data:
        raise UsageError(f"there is no data at {data}")
    read = [spec.main, *filter(None, spec.used.values())]
    files = (*(Path(file.source.name) for file in read), *([Path(data)] if data else []))
    name = Path(spec.main.source.name).name
    return ExportSource(
        check_spec(spec, options).require(), "a spec" if name[:1] == "<" else name, data, files
    )


def _of_run(source: Any) -> ExportSource:
    place = source.folder if isinstance(source, Run) else Path(source).expanduser()
    trained = open_model(source)
    network = trained.network
    # The model file holds no path, but a run's own spec says where its data was.
    text = source.spec if isinstance(source, Run) else trained.card.spec
    if place and (place / SPEC).is_file():
        text = (place / SPEC).read_text("utf-8-sig", "replace")
    data = (check(text).network or network).train.data
    name = f"the run {place.name}" if place else "a run"
    return ExportSource(network, name, data, (trained.file,) if trained.file else (), trained)
