"""From a Keras model to a spec, which is checked against the model before anyone sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cnnspec.compiler.check import check
from cnnspec.compiler.network import Network
from cnnspec.compiler.spec import ShapeLike, read_options
from cnnspec.importing.folding import folded
from cnnspec.importing.fusing import fused, in_order
from cnnspec.importing.keras_graph import INPUT, KerasGraph
from cnnspec.importing.sources import ModelError, architecture
from cnnspec.importing.statements import text_lines
from cnnspec.importing.structure import structured
from cnnspec.importing.translate import ImportedLayer, Translation
from cnnspec.ir import program
from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.joins import Join
from cnnspec.shapes import Shape, format_shape


def from_keras(model: Any, *, input: ShapeLike | None = None) -> Network:
    """A Keras model, the path of its file, or its JSON, as a network whose `source` is the spec's text.

    `input` is for a model that leaves its input's sides open. `copy_weights` carries the weights over.
    """
    return network_of(architecture(model), input)


def network_of(saved: dict[str, Any], input: ShapeLike | None = None) -> Network:
    shape = read_options(input).input
    with reading_an_architecture():
        translation = Translation(KerasGraph(saved), shape)
        operations = fused(translation.operations, translation.output)
        paragraphs = folded(structured(operations, translation.input_shape))
    top = ["# Imported from Keras: the layers, without weights or `compile` settings."]
    top += [*(f"# {note}" for note in translation.notes), f"input {format_shape(translation.input_shape)}"]
    if translation.augment:
        top.append(f"augment {{ {'; '.join(translation.augment.values())} }}")
    text = "\n\n".join("\n".join(lines) for lines in (top, *map(text_lines, paragraphs))) + "\n"
    result = check(text, name="<imported>")
    if not result.network:
        errors = [found.message for found in result.diagnostics if found.severity == "error"]
        raise ModelError("this model's spec would be refused:", *errors[:5])
    if _meaning(_operations(result.network), result.network.input_shape) != _meaning(
        operations, translation.input_shape
    ):
        raise ModelError("the spec that was written differs from the model, which is a fault in cnnspec")
    return result.network


@contextmanager
def reading_an_architecture() -> Iterator[None]:
    """JSON can hold anything in any place, and each way of being wrong gets the same answer."""
    try:
        yield
    except Mistake as mistake:
        raise ModelError(f"no spec can say this model: {mistake.message}") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        detail = f"{type(error).__name__}: {str(error)[:100]}"
        raise ModelError(f"the architecture is damaged, or not from Keras 2 or 3 ({detail})") from error


def _operations(network: Network) -> list[ImportedLayer]:
    places = {program.INPUT: INPUT} | {node.name: index for index, node in enumerate(network.layers)}
    operations = [ImportedLayer(node.layer, tuple(places[n] for n in node.inputs)) for node in network.layers]
    return in_order(operations, len(operations) - 1)


def _meaning(operations: Sequence[ImportedLayer], input_shape: Shape) -> list[Any]:
    """The Keras calls and their wiring, in which `3` and `3x3` are the same."""
    shapes, calls = {INPUT: input_shape}, []
    for index, (layer, inputs, _) in enumerate(operations):
        incoming = [shapes[source] for source in inputs]
        shapes[index] = (
            layer.joined_shape(incoming) if isinstance(layer, Join) else layer.output_shape(*incoming)
        )
        calls.append((layer.lower(incoming[0]), inputs))
    return calls
