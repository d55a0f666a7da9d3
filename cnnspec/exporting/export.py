"""`cnnspec.export`: picks the format, and writes the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.exporting.destination import writing
from cnnspec.exporting.formats import format_for
from cnnspec.exporting.source import ExportSource, export_source
from cnnspec.shapes import format_shape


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
    """Writes a network or a trained model in another format, whole or not at all.

    Args:
        source: A checked network, spec text or a spec file; or a `Run`, its folder or its `model.keras`.
        path: The file to write, or the folder for a SavedModel.
        to: `python`, `keras`, `onnx`, `litert`, `savedmodel` or `svg`. Without it, the path's suffix decides.
        data: A named set or a path. It gives a spec its input and classes, and a script its data.
        input: The shape, for a spec with no `input` line.
        classes: What `classes` stands for in a spec.
        set: New values for a spec's `let` constants.

    >>> cnnspec.export("input 8x8x1; conv 4 3x3 relu; dense 10", "net.py").format
    'python'
    """
    destination = Path(path).expanduser()
    chosen = format_for(to, destination)
    found = export_source(source, data, input=input, classes=classes, set=set)
    with writing(destination, found.files, chosen.suffix) as draft:
        if chosen.text:
            draft.write_bytes(chosen.text(found).encode())
        elif chosen.write:
            chosen.write(found, draft)
    notes = [] if chosen.text else _about_the_model(found)
    return Exported(destination, chosen.name, (*found.assumptions(), *notes))


def _about_the_model(source: ExportSource) -> list[str]:
    takes = f"It takes float32 batches of {format_shape(source.network.input_shape)}"
    if not (card := source.trained and source.trained.card):
        return ["The weights are fresh, not trained: for trained ones, export a run folder.", f"{takes}."]
    values = f"from 0 to {card.encoding.peak:g}" if card.bounded else "as in the training data"
    values += f" less {', '.join(f'{level:.17g}' for level in card.origin)}" * bool(card.origin)
    gives = {"softmax": "probabilities", "logits": "logits", "sigmoid": "a probability"}[card.head]
    names = card.classes[-source.network.output_shape[-1] :]
    shown = ", ".join(names[:12]) + (", … (all are in metrics.json)" if len(names) > 12 else "")
    return [f"{takes}, with values {values}; the scaling is inside.", f"It gives {gives} for: {shown}."]
