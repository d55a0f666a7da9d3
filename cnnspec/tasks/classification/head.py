"""Whether a network can be trained as a classifier for given data, and which loss follows from its end."""

from cnnspec.compiler.network import Network
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.shapes import format_shape
from cnnspec.tasks.endings import activation_error, ending_error, wrong_units

_CODE = "not-a-classifier"


def head_errors(network: Network, classes: int) -> list[Diagnostic]:
    error = _head_error(network, classes)
    return [error] if error else []


def _head_error(network: Network, classes: int) -> Diagnostic | None:
    last, shape = network.layers[-1], network.output_shape
    if len(shape) > 1:
        help = "end with `dense classes softmax`, after `pool global avg` if the map is large"
        return ending_error(
            _CODE,
            f"the output is a {format_shape(shape)} map, not one score a class",
            last,
            "",
            help,
        )
    (units,) = shape
    if units != classes and (units, classes) != (1, 2):
        return wrong_units(network, classes, f"{classes} classes", "dense classes softmax")
    if units == 1:
        return activation_error(network, _CODE, "sigmoid", {"softmax": ""})
    alone = f"`sigmoid` scores each of the {units} classes alone, but a sample has exactly one"
    return activation_error(network, _CODE, "softmax", {"sigmoid": alone, "log_softmax": ""})
