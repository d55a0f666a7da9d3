"""Whether a network can be trained as a classifier for given data, and which loss follows from its end."""

from collections.abc import Iterator

from cnnspec.compiler.expansion.walk import call_notes
from cnnspec.compiler.network import Network
from cnnspec.ir.graph import Node
from cnnspec.language.diagnostics import Diagnostic, Fix
from cnnspec.shapes import format_shape


def head_errors(network: Network, classes: int) -> list[Diagnostic]:
    error = _head_error(network, classes)
    return [error] if error else []


def head_of(network: Network) -> str:
    """`softmax` or `sigmoid` if the network's very last step is that activation, and otherwise `logits`."""
    ending = network.layers[-1].layer.applied_activation
    return ending if ending in ("softmax", "sigmoid") else "logits"


def _error(code: str, message: str, node: Node, argument: str, help: str, *fixes: Fix) -> Diagnostic:
    span = node.argument_spans.get(argument, node.span)
    return Diagnostic(code, message, span, help, fixes=fixes, notes=tuple(call_notes(node.frames)))


def _back_from_output(network: Network) -> Iterator[Node]:
    nodes = {node.name: node for node in network.layers}
    node: Node | None = network.layers[-1]
    while node:
        yield node
        node = nodes.get(node.inputs[0])


def _head_error(network: Network, classes: int) -> Diagnostic | None:
    last, shape = network.layers[-1], network.output_shape
    if len(shape) > 1:
        help = "end with `dense classes softmax`, after `pool global avg` if the map is large"
        return _error(
            "not-a-classifier",
            f"the output is a {format_shape(shape)} map, not one score a class",
            last,
            "",
            help,
        )
    (units,) = shape
    if units != classes and (units, classes) != (1, 2):
        return _wrong_units(network, units, classes)
    for node in _back_from_output(network):
        ending = node.layer.applied_activation
        if ending in ("softmax", "sigmoid") and node is not last:
            message = f"`{last.kind}` comes after the `{ending}`, which must be the last step"
            return _error("not-a-classifier", message, last, "", f"move the `{ending}` to the very end")
        if ending == "sigmoid" and units > 1:
            message = f"`sigmoid` scores each of the {units} classes alone, but a sample has exactly one"
            return _replace_ending(node, message, "softmax")
        if ending and ending not in ("softmax", "sigmoid", "log_softmax"):
            message = f"the network ends with `{ending}`, which distorts the classes' scores"
            return _replace_ending(node, message, "softmax" if units > 1 else "sigmoid")
        if ending or node.kind not in ("flatten", "reshape", "dropout", "linear"):
            break
    if not network.trainable_params:
        return _error(
            "not-a-classifier", "the network has no weights to train", last, "", "add `dense classes`"
        )
    return None


def _replace_ending(node: Node, message: str, better: str) -> Diagnostic:
    span = node.argument_spans.get("activation")
    fixes = [Fix.replace(span, better, certain=False)] if span else []
    help = f"end with `{better}`, or with no activation"
    return _error("not-a-classifier", message, node, "activation", help, *fixes)


def _wrong_units(network: Network, units: int, classes: int) -> Diagnostic:
    message = f"the network has {units} output{'s' * (units > 1)}, but the data has {classes} classes"
    for node in _back_from_output(network):
        if sets_width := node.input_shape[-1] != units or node.kind in ("dense", "conv", "sepconv"):
            break
    else:
        node, sets_width = network.layers[-1], False
    name = "units" if node.kind == "dense" else "filters"
    if sets_width and name in node.argument_spans:
        fix = Fix.replace(node.argument_spans[name], "classes", certain=False)
        return _error("wrong-classes", message, node, name, f"write `classes` here, or {classes}", fix)
    help = "end with `dense classes softmax`"
    if node.kind == "flatten" and node.input_shape[-1] == classes:
        help = f"this flattens a {format_shape(node.input_shape)} map; `pool global avg` would give {classes}"
    return _error("wrong-classes", message, node, "", help)
