"""The formats that a network can be exported to: one record each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cnnspec.drawing.diagram import diagram_svg
from cnnspec.errors import MissingExtraError, UsageError
from cnnspec.exporting.model_files import Writer, write_keras, write_litert, write_onnx, write_saved_model
from cnnspec.exporting.script.text import script_text
from cnnspec.exporting.source import ExportSource
from cnnspec.text import quoted_list


@dataclass(frozen=True)
class Format:
    """It has `text` or `write`."""

    name: str
    suffix: str
    """Empty for a folder."""
    text: Callable[[ExportSource], str] | None = None
    write: Writer | None = None
    modules: tuple[str, ...] = ()
    """What the extra of its name installs."""
    options: tuple[str, ...] = ()


def _script(source: ExportSource) -> str:
    takes_bytes = not source.card or source.card.encoding.peak == 255
    return script_text(
        source.network,
        source.program,
        source.name,
        source.data,
        bool(source.card),
        takes_bytes,
        source.card.task if source.card else source.task,
    )


FORMATS = {
    each.name: each
    for each in (
        Format("python", ".py", text=_script),
        Format("keras", ".keras", write=write_keras),
        Format("onnx", ".onnx", write=write_onnx, options=("int8", "any-size")),
        Format("litert", ".tflite", write=write_litert, modules=("ai_edge_litert",), options=("int8",)),
        Format("savedmodel", "", write=write_saved_model),
        Format("svg", ".svg", text=lambda source: diagram_svg(source.network)),
    )
}


def format_for(name: str | None, path: Path, options: Iterable[str] = ()) -> Format:
    """The one that is named or, failing that, the one with the path's suffix."""
    by_suffix = {each.suffix: each for each in FORMATS.values() if each.suffix}
    chosen = by_suffix.get(path.suffix.lower()) if name is None else FORMATS.get(name)
    if chosen is None:
        raise UsageError(f"say which format to export to: {quoted_list(FORMATS)}")
    if chosen.name == "keras" and path.suffix != chosen.suffix:
        raise UsageError(f"Keras opens only a file whose name ends in .keras, so {path} will not do")
    for option in set(options) - set(chosen.options):
        having = [each.name for each in FORMATS.values() if option in each.options]
        raise UsageError(f"`{option}` is for {quoted_list(having, 'and')}, not for `{chosen.name}`")
    if not all(map(find_spec, chosen.modules)):
        raise MissingExtraError(f"`--to {chosen.name}`", chosen.name)
    return chosen
