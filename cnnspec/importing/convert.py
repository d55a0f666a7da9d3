"""Imports a Keras model as a spec, and checks that the spec has the model's layers and wiring."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cnnspec.compiler.check import check
from cnnspec.compiler.network import Network
from cnnspec.compiler.spec import ShapeLike, read_options
from cnnspec.importing.folding import folded
from cnnspec.importing.freezing import with_frozen
from cnnspec.importing.fusing import fused, in_order
from cnnspec.importing.keras_graph import INPUT, KerasGraph
from cnnspec.importing.sources import ModelError, architecture
from cnnspec.importing.statements import text_lines
from cnnspec.importing.structure import structured
from cnnspec.importing.translate import ImportedLayer, Translation
from cnnspec.ir import program
from cnnspec.language.diagnostics import Mistake
from cnnspec.shapes import format_shape


def from_keras(model: Any, *, input: ShapeLike | None = None) -> Network:
    """Imports the architecture of a Keras model. `copy_weights` carries the weights over.

    Args:
        model: A Sequential or Functional model from Keras 2 or 3, the path of its `.keras`, `.h5`, TF.js
            or JSON file or of a run folder, or the text of `model.to_json()`.
        input: The shape of one sample, such as `"224x224x3"`, for a model whose input has open sides.

    Returns:
        The checked network. Its `source` is the text of the spec.

    Raises:
        CnnspecError: The model cannot be read, or has a layer or an option that no spec can express.

    >>> model = cnnspec.compile("input 8x8x1; conv 4 3x3 relu; pool max 2")
    >>> cnnspec.from_keras(model).source.splitlines()[-2:]
    ['conv 4 3x3 relu', 'pool max 2']
    """
    return network_of(architecture(model), input)


def network_of(saved: dict[str, Any], input: ShapeLike | None = None) -> Network:
    shape = read_options(input).input
    with reading_an_architecture():
        translation = Translation(KerasGraph(saved), shape)
        layers = fused(translation.layers, translation.output)
        paragraphs = folded(with_frozen(structured(layers, translation.input_shape)))
    top = ["# Imported from Keras: the layers, without weights or `compile` settings."]
    top += [*(f"# {note}" for note in translation.notes), f"input {format_shape(translation.input_shape)}"]
    if translation.augment:
        top.append(f"augment {{ {'; '.join(translation.augment.values())} }}")
    text = "\n\n".join("\n".join(lines) for lines in (top, *map(text_lines, paragraphs))) + "\n"
    result = check(text, name="<imported>")
    if not result.network:
        errors = [found.message for found in result.diagnostics if found.severity == "error"]
        raise ModelError("this model's spec would be refused:", *errors[:5])
    if _lowered(_imported(result.network)) != _lowered(layers):
        raise ModelError("the spec that was written differs from the model, which is a fault in cnnspec")
    return result.network


@contextmanager
def reading_an_architecture() -> Iterator[None]:
    """Turns the exceptions that malformed JSON can cause, which are of many types, into ModelError."""
    try:
        yield
    except Mistake as error:
        raise ModelError(f"no spec can say this model: {error.message}") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        detail = f"{type(error).__name__}: {str(error)[:100]}"
        raise ModelError(f"the architecture is damaged, or not from Keras 2 or 3 ({detail})") from error


def _imported(network: Network) -> list[ImportedLayer]:
    indices = {program.INPUT: INPUT} | {node.name: index for index, node in enumerate(network.layers)}
    layers = [
        ImportedLayer(node.layer, tuple(indices[name] for name in node.inputs), node.input_shape, node.frozen)
        for node in network.layers
    ]
    return in_order(layers, len(layers) - 1)


def _lowered(layers: Sequence[ImportedLayer]) -> list[Any]:
    """The Keras calls, their wiring and what is frozen, in which `3` and `3x3` are the same."""
    return [(each.layer.lower(each.shape), each.inputs, each.frozen and each.learns) for each in layers]
