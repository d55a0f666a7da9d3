"""Errors for a network whose ending does not suit the task, each with the ending that would."""

from collections.abc import Iterator, Mapping

from cnnspec.compiler.expansion.walk import call_notes
from cnnspec.compiler.network import Network
from cnnspec.ir.graph import Node
from cnnspec.language.diagnostics import Diagnostic, Fix
from cnnspec.shapes import Shape, format_shape

WRONG_ENDING = "wrong-ending"
_SQUASHING = ("softmax", "sigmoid")
_PASSING = ("flatten", "reshape", "dropout", "linear", "upsample", "resize", "crop")


def ending_error(code: str, message: str, node: Node, argument: str, help: str, *fixes: Fix) -> Diagnostic:
    span = node.argument_spans.get(argument, node.span)
    return Diagnostic(code, message, span, help, fixes=fixes, notes=tuple(call_notes(node.frames)))


def _back_from_output(network: Network) -> Iterator[Node]:
    nodes = {node.name: node for node in network.layers}
    node: Node | None = network.layers[-1]
    while node:
        yield node
        node = nodes.get(node.inputs[0])


def last_activation(network: Network) -> tuple[Node, str | None]:
    """The one that bounds the outputs, past the layers that only move values."""
    for node in _back_from_output(network):
        if node.layer.applied_activation or node.kind not in _PASSING:
            break
    return node, node.layer.applied_activation


def activation_error(
    network: Network, code: str, wanted: str | None, others: Mapping[str, str], harm: str = ""
) -> Diagnostic | None:
    """No activation is always right. `others` has why each is wrong, or nothing if it is right too."""
    (node, found), last = last_activation(network), network.layers[-1]
    if wanted and found in _SQUASHING and node is not last:
        message = f"`{last.kind}` comes after the `{found}`, which must be the last step"
        return ending_error(code, message, last, "", f"move the `{found}` to the very end")
    harm = harm or "distorts the classes' scores"
    if found not in (None, wanted) and (
        message := others.get(found or "", f"the network ends with `{found}`, which {harm}")
    ):
        span = node.argument_spans.get("activation")
        fixes = [Fix.replace(span, wanted or "linear", certain=False)] if span else []
        help = f"end with `{wanted}`, or with no activation" if wanted else f"remove the `{found}`"
        return ending_error(code, message, node, "activation", help, *fixes)
    if not network.trainable_params:
        return ending_error(code, "the network has no weights to train", last, "", "add `dense classes`")
    return None


def wrong_units(
    network: Network, wanted: int, has: str, ending: str, code: str = "wrong-classes"
) -> Diagnostic:
    """`has` is what the data has so many of, in words."""
    units, noun = network.output_shape[-1], "output" if len(network.output_shape) == 1 else "output channel"
    message = f"the network has {units} {noun}{'s' * (units > 1)}, but the data has {has}"
    for node in _back_from_output(network):
        if sets_width := node.input_shape[-1] != units or node.kind in ("dense", "conv", "sepconv", "tconv"):
            break
    else:
        node, sets_width = network.layers[-1], False
    name = "units" if node.kind == "dense" else "filters"
    if sets_width and name in node.argument_spans:
        fix = Fix.replace(node.argument_spans[name], "classes", certain=False)
        return ending_error(code, message, node, name, f"write `classes` here, or {wanted}", fix)
    help = f"end with `{ending}`"
    if node.kind == "flatten" and node.input_shape[-1] == wanted:
        help = f"this flattens a {format_shape(node.input_shape)} map; `pool global avg` would give {wanted}"
    return ending_error(code, message, node, "", help)


def vector_error(network: Network, wanted: int, has: str, ending: str) -> Diagnostic | None:
    if len(shape := network.output_shape) > 1:
        message = f"the output is a {format_shape(shape)} map, but the data has {has}"
        help = f"end with `{ending}`, after `pool global avg` if the map is large"
        return ending_error(WRONG_ENDING, message, network.layers[-1], "", help)
    return wrong_units(network, wanted, has, ending) if shape != (wanted,) else None


def sides_error(network: Network, sides: Shape, has: str, ending: str) -> Diagnostic | None:
    own, last = network.output_shape[:-1], network.layers[-1]
    if own == sides:
        return None
    if len(own) != len(sides):
        message = f"the output is {format_shape(network.output_shape)}, but the data has {has}"
        help = f"keep a {format_shape(sides)} map, with no `dense` or global pool, and end with `{ending}`"
        return ending_error(WRONG_ENDING, message, last, "", help)
    factors = {wanted / side for wanted, side in zip(sides, own, strict=True)}
    is_whole = len(factors) == 1 and (factor := factors.pop()).is_integer()
    step = f"upsample {factor:.0f} bilinear" if is_whole else f"resize {format_shape(sides)}"
    message = f"the output's sides are {format_shape(own)}, but the data's {has} need {format_shape(sides)}"
    help = f"put `{step}` before the last layer" + ", or give each convolution `same`" * (not is_whole)
    return ending_error(WRONG_ENDING, message, last, "", help)


def with_task(error: Diagnostic | None, remark: str) -> list[Diagnostic]:
    return [error._replace(help=f"{error.help}; {remark}")] if error else []
