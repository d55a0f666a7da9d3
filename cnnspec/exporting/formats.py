"""The formats that a network can be exported to: one record each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from cnnspec.artifacts.card import add_card, copy_model
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.errors import MissingExtraError, UsageError
from cnnspec.exporting.script.text import script_text
from cnnspec.exporting.source import ExportSource
from cnnspec.runtime.startup import request_backend
from cnnspec.text import quoted_list


@dataclass(frozen=True)
class Format:
    """It has `text` or `write`."""

    name: str
    suffix: str
    """Empty for a folder."""
    text: Callable[[ExportSource], str] | None = None
    write: Callable[[ExportSource, Path], None] | None = None
    modules: tuple[str, ...] = ()
    """What the extra of its name installs."""


def _script(source: ExportSource) -> str:
    return script_text(source.network, source.program, source.name, source.data, source.trained is not None)


def _write_keras(source: ExportSource, path: Path) -> None:
    if source.trained and source.trained.file:
        return copy_model(source.trained.file, path)
    source.keras_model().save(path)
    return add_card(path, source.trained.card) if source.trained else None


def _convert(title: str, source: ExportSource, path: Path, needs_tensorflow: bool = True) -> None:
    if needs_tensorflow:
        request_backend("tensorflow")
    from cnnspec.runtime.exporters import convert

    convert(source.keras_model(), title, path, 1 / source.trained.card.value_scale if source.trained else 1)


FORMATS = {
    each.name: each
    for each in (
        Format("python", ".py", text=_script),
        Format("keras", ".keras", write=_write_keras),
        Format("onnx", ".onnx", write=partial(_convert, "ONNX"), modules=("tf2onnx", "onnxruntime")),
        Format("litert", ".tflite", write=partial(_convert, "LiteRT"), modules=("ai_edge_litert",)),
        Format("savedmodel", "", write=partial(_convert, "SavedModel", needs_tensorflow=False)),
        Format("svg", ".svg", text=lambda source: diagram_svg(source.network)),
    )
}


def format_for(name: str | None, path: Path) -> Format:
    """The one that is named or, failing that, the one with the path's suffix."""
    by_suffix = {each.suffix: each for each in FORMATS.values() if each.suffix}
    chosen = by_suffix.get(path.suffix.lower()) if name is None else FORMATS.get(name)
    if chosen is None:
        raise UsageError(f"say which format to export to: {quoted_list(FORMATS)}")
    if chosen.name == "keras" and path.suffix != chosen.suffix:
        raise UsageError(f"Keras opens only a file whose name ends in .keras, so {path} will not do")
    if not all(map(find_spec, chosen.modules)):
        raise MissingExtraError(f"`--to {chosen.name}`", chosen.name)
    return chosen
