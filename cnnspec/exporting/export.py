"""`cnnspec.export`: picks the format, and writes the file."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from cnnspec.artifacts.card import add_card, copy_model
from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.errors import MissingExtraError, UsageError
from cnnspec.exporting.destination import writing
from cnnspec.exporting.script.text import script_text
from cnnspec.exporting.source import ExportSource, export_source
from cnnspec.runtime.startup import request_backend
from cnnspec.shapes import format_shape
from cnnspec.text import quoted_list

SUFFIXES = {
    "python": ".py",
    "keras": ".keras",
    "onnx": ".onnx",
    "litert": ".tflite",
    "savedmodel": "",
    "svg": ".svg",
}
TEXT_FORMATS = ("python", "svg")
_EXTRAS = {"onnx": ("tf2onnx", "onnxruntime"), "litert": ("ai_edge_litert",)}


class Exported(NamedTuple):
    path: Path
    format: str
    notes: tuple[str, ...]
    """What the command prints: which weights the file has, what it takes, and what was assumed."""


def export(
    source: Any,
    path: StrPath,
    *,
    to: str | None = None,
    data: StrPath | None = None,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
) -> Exported:
    """Writes a spec (a network, text or file) or a run (a `Run`, its folder or its `model.keras`) to `path`.

    `to` is `python`, `keras`, `onnx`, `litert`, `savedmodel` or `svg`; without it, the path's suffix decides.
    """
    destination = Path(path).expanduser()
    to = _format(to, destination)
    subject = export_source(source, data, input=input, classes=classes, set=set)
    with writing(destination, subject.files, f"model{SUFFIXES[to]}", folder=to == "savedmodel") as draft:
        if to in TEXT_FORMATS:
            draft.write_bytes(text_of(subject, to).encode())
        elif to == "keras" and subject.saved:
            copy_model(subject.saved, draft)
        else:
            _write_model(subject, to, draft)
    notes = [] if to in TEXT_FORMATS else _about_the_model(subject)
    return Exported(destination, to, (*subject.assumptions(), *notes))


def text_of(subject: ExportSource, to: str) -> str:
    if to == "svg":
        return diagram_svg(subject.network)
    return script_text(
        subject.network, subject.program(), subject.name, subject.data, subject.card is not None
    )


def _format(to: str | None, path: Path) -> str:
    if to is None:
        to = next(
            (name for name, suffix in SUFFIXES.items() if suffix and suffix == path.suffix.lower()), None
        )
    if to not in SUFFIXES:
        raise UsageError(f"say which format to export to: {quoted_list(SUFFIXES)}")
    if to == "keras" and path.suffix != ".keras":
        raise UsageError(f"Keras opens only a file whose name ends in .keras, so {path} will not do")
    if not all(map(find_spec, _EXTRAS.get(to, ()))):
        raise MissingExtraError(f"`--to {to}`", to)
    return to


def _write_model(subject: ExportSource, to: str, draft: Path) -> None:
    if to in _EXTRAS:
        request_backend("tensorflow")  # Keras converts to these formats from no other of our backends.
    from cnnspec.runtime.exporters import write_model

    card = subject.card
    write_model(subject.model(), to, draft, largest_input=1 / card.value_scale if card else 1)
    if to == "keras" and card:
        add_card(draft, card)


def _about_the_model(subject: ExportSource) -> list[str]:
    takes = f"It takes float32 batches of {format_shape(subject.network.input_shape)}"
    if not (card := subject.card):
        return ["The weights are fresh, not trained: for trained ones, export a run folder.", f"{takes}."]
    values = f"from 0 to {card.encoding.peak:g}" if card.bounded else "as in the training data"
    values += f" less {', '.join(f'{level:.17g}' for level in card.origin)}" * bool(card.origin)
    gives = {"softmax": "probabilities", "logits": "logits", "sigmoid": "a probability"}[card.head]
    names = card.classes[-subject.network.output_shape[-1] :]
    shown = ", ".join(names[:12]) + (", … (all are in metrics.json)" if len(names) > 12 else "")
    return [f"{takes}, with values {values}; the scaling is inside.", f"It gives {gives} for: {shown}."]
