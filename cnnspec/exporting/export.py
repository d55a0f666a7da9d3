"""`cnnspec.export`: picks the format, and writes the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.data.samples import Progress
from cnnspec.errors import UsageError
from cnnspec.exporting.destination import writing
from cnnspec.exporting.formats import format_for
from cnnspec.exporting.int8 import Comparison
from cnnspec.exporting.model_files import Shipping
from cnnspec.exporting.source import ExportSource, export_source, names_a_run
from cnnspec.shapes import format_shape


class Exported(NamedTuple):
    path: Path
    format: str
    notes: tuple[str, ...]
    """What the command prints: which weights the file has, what it takes, and what was assumed."""
    comparison: Comparison | None = None
    """With `int8`: the `size`, `seconds` and `score` of its `float32` and `int8` models."""


def export(
    source: Any,
    path: StrPath,
    *,
    to: str | None = None,
    int8: bool = False,
    any_size: bool = False,
    data: Any = None,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
    progress: Progress | None = None,
) -> Exported:
    """Writes a network or a trained model in another format, whole or not at all.

    Args:
        source: A checked network, spec text or a spec file; or a `Run`, its folder or its model file.
        path: The file to write, or the folder for a SavedModel.
        to: `python`, `keras`, `onnx`, `litert`, `savedmodel` or `svg`. Without it, the path's suffix decides.
        int8: Quantize a run, for ONNX or LiteRT. Raises `CnnspecError` if that loses more than one point.
        any_size: The ONNX model takes one decoded picture of any size, and fits it as `predict` does.
        data: A named set or a path. It gives a spec its input and classes, and a script its data. For `int8`
            it is the training data, which may be arrays; a run folder knows its own.
        input: The shape, for a spec with no `input` line.
        classes: What `classes` stands for in a spec.
        set: New values for a spec's `let` constants.
        progress: Called with a label, the number done and the total.

    >>> cnnspec.export("input 8x8x1; conv 4 3x3 relu; dense 10", "net.py").format
    'python'
    """
    destination = Path(path).expanduser()
    chosen = format_for(to, destination, ["int8"] * int8 + ["any-size"] * any_size)
    if int8 and not names_a_run(source):
        raise UsageError("int8 is calibrated on what a model has learned, so it needs a run, not a spec")
    found, comparison = export_source(source, data, input=input, classes=classes, set=set), None
    shipping = Shipping(int8, any_size, found.data if data is None else data, progress)
    with writing(destination, found.files, chosen.suffix) as draft:
        if chosen.text:
            draft.write_bytes(chosen.text(found).encode())
        elif chosen.write:
            comparison = chosen.write(found, draft, shipping)
    notes = [] if chosen.text else _about_the_model(found, chosen.name, shipping)
    notes += comparison.lines if comparison else ()
    return Exported(destination, chosen.name, (*found.assumptions(), *notes), comparison)


def _about_the_model(source: ExportSource, to: str, shipping: Shipping) -> list[str]:
    trained, card = source.trained, source.card
    shape = format_shape(card.input_shape if card else source.network.input_shape)
    takes = f"It takes float32 batches of {shape}"
    if shipping.any_size:
        takes = "It takes one picture of any size, as uint8 height x width x channels"
    elif shipping.int8 and to == "litert":
        takes = f"It takes one sample of {shape} in int8, at its input's scale and zero point"
    if not (trained and card):
        which = (
            "weights that the spec does not bring" if source.network.backbones or source.start else "weights"
        )
        return [f"The {which} are fresh, not trained: for trained ones, export a run folder.", f"{takes}."]
    values = f"from 0 to {card.encoding.peak:g}" if card.bounded else "as in the training data"
    values += f" less {', '.join(f'{level:.17g}' for level in card.origin)}" * bool(card.origin)
    takes += (
        f"; it fits that to {shape} itself."
        if shipping.any_size
        else f", with values {values}; the scaling is inside."
    )
    names = card.classes[-trained.output_shape[-1] :]
    shown = ", ".join(names[:12]) + (", … (all are in its card)" if len(names) > 12 else "")
    return [takes, f"It gives {card.task.output_in_words}{f': {shown}' * bool(names)}."]
