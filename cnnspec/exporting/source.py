"""What is exported: a spec with fresh weights, or a run with its trained ones."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from cnnspec.artifacts.card import ModelCard, model_path, read_card
from cnnspec.compiler.additions import with_momentum, with_scaling
from cnnspec.compiler.check import check, check_spec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.compiler.spec import open_source
from cnnspec.data.readers.named import CLASS_NAMES, named_set
from cnnspec.errors import RunError, UsageError
from cnnspec.ir.program import Program
from cnnspec.shapes import Shape, format_shape
from cnnspec.training.request import Request
from cnnspec.training.run import Run

# So that exporting needs no download.
_NAMED_SHAPES = {"digits": (8, 8, 1), "mnist": (28, 28, 1), "fashion_mnist": (28, 28, 1)}
_CIFAR_SHAPE = (32, 32, 3)


@dataclass(frozen=True)
class ExportSource:
    network: Network
    name: str
    data: str | None
    """A set's name or an absolute path, for the script to train on."""
    files: tuple[Path, ...]
    """What it was read from."""
    card: ModelCard | None = None
    """Only a run has one."""
    saved: Path | None = None
    open_model: Callable[[], Any] | None = None

    def program(self) -> Program:
        """What `cnnspec.compile` builds; for a run, with what its training added."""
        program = lower(self.network)
        if not self.card:
            return program
        return with_scaling(with_momentum(program, self.network.train.bn_momentum), self.card.scaling)

    def model(self) -> Any:
        if self.open_model:
            return self.open_model()
        from cnnspec.runtime.build import build_model
        from cnnspec.runtime.framework import seeded

        with seeded(self.network.train.seed or 0):
            return build_model(self.program())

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
    subject = _of_run(source)
    return replace(subject, data=_address(data)) if data else subject


def _address(data: str | os.PathLike[str]) -> str:
    return named_set(data) or str(Path(data).expanduser().resolve())


def _of_spec(request: Request) -> ExportSource:
    spec, options, settings = request.spec, request.options, request.header().train
    data = _address(request.data_source(settings)) if request.data or settings.data else None
    if request.data and data not in CLASS_NAMES and not Path(data or "").exists():
        raise UsageError(f"there is no data at {data}")
    if data and (data in CLASS_NAMES or Path(data).exists()):
        unbound = check_spec(spec, options).network
        if not unbound or unbound.input_assumed or unbound.classes_assumed:
            shape, classes = _facts(data)
            options = options._replace(input=options.input or shape, classes=options.classes or classes)
    read = [spec.main, *filter(None, spec.used.values())]
    files = (*(Path(file.source.name) for file in read), *([Path(data)] if data else []))
    name = Path(spec.main.source.name).name
    return ExportSource(
        check_spec(spec, options).require(), "a spec" if name[:1] == "<" else name, data, files
    )


def _facts(data: str) -> tuple[Shape | None, int]:
    if data in CLASS_NAMES:
        return _NAMED_SHAPES.get(data, _CIFAR_SHAPE), len(CLASS_NAMES[data])
    from cnnspec.data.info import survey

    found = survey(data)
    return found.shape, len(found.classes)


def _of_run(source: Run | str | os.PathLike[str]) -> ExportSource:
    place = source.folder if isinstance(source, Run) else source
    saved = model_path(place) if place else None

    def open_model() -> Any:
        if saved is None:
            assert isinstance(source, Run)
            return source.model
        from cnnspec.runtime.models import load_model

        return load_model(saved)

    card = read_card(saved) if saved else cast(Run, source).card
    network = check(card.spec, name="spec.cnn").network
    if network is None:
        raise RunError(
            f"the spec inside {saved or 'the run'} has mistakes, or uses a layer kind of its host's"
        )
    files = (saved,) if saved else ()
    name = f"the run {Path(place).name}" if place else "a run"
    # The model file holds no path, but the folder around it may.
    beside = Path(place).expanduser() / "spec.cnn" if place else None
    text = (
        source.spec
        if isinstance(source, Run)
        else open_source(beside).text
        if beside and beside.is_file()
        else ""
    )
    data = (check(text).network or network).train.data
    return ExportSource(network, name, data, files, card, saved, open_model)
