"""The fitting of `data/resize.py` as ONNX operators, in front of a model.

Each axis is resized by a product with a matrix of Pillow's bilinear weights, which the graph works out from
the picture's size. ONNX's own `Resize` would not do: runtimes differ in how they anti-alias and crop.
"""

import numpy as np
from onnx import ModelProto, TensorProto, helper

from cnnspec.data.resize import LUMA, Fit
from cnnspec.ir.program import INPUT
from cnnspec.onnx_backend.builder import Nodes
from cnnspec.shapes import Shape

IMAGE = "image"
_SCOPE = "fitting"


def add_fitting(model: ModelProto, picture: Shape, fit: Fit, scale: float) -> None:
    """Makes it take one picture of bytes, of any size. `scale` brings bytes to the model's values."""
    graph, (takes,) = Nodes(_SCOPE), model.graph.input
    sizes = graph.add("Cast", graph.add("Shape", IMAGE), to=TensorProto.FLOAT)
    height, width, channels = (graph.add("Gather", sizes, graph.integers(axis)) for axis in range(3))
    planes = _planes(graph, channels, keeps_alpha=picture[-1] == 4)
    ratios = graph.add("Div", picture[0], height), graph.add("Div", picture[1], width)
    rows, columns = (
        _weights(graph, old, new, ratios, fit) for old, new in zip((height, width), picture, strict=False)
    )
    # As in Pillow, the width goes first, and each pass rounds.
    planes = _rounded(graph, graph.add("MatMul", planes, graph.add("Transpose", columns)))
    pixels = graph.add("Transpose", _rounded(graph, graph.add("MatMul", rows, planes)), perm=[1, 2, 0])
    if picture[-1] == 1:
        pixels = graph.add("Round", graph.add("MatMul", pixels, np.array(LUMA)[:, None]))
    elif picture[-1] == 4:
        opaque = graph.add("Mul", _as_float(graph, _lacks_alpha(graph, channels)), np.array([0, 0, 0, 255]))
        pixels = graph.add("Max", pixels, opaque)
    sides = [side.dim_value for side in takes.type.tensor_type.shape.dim[1:]]
    graph.add("Reshape", graph.add("Mul", pixels, scale), graph.integers([1, *sides]))
    graph.nodes[-1].output[0] = INPUT
    nodes = [*graph.nodes, *model.graph.node]
    model.graph.initializer.extend(graph.initializers(graph.nodes))
    model.graph.value_info.append(takes)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    takes.CopyFrom(helper.make_tensor_value_info(IMAGE, TensorProto.UINT8, ["height", "width", "channels"]))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1


def without_fitting(content: bytes) -> bytes:
    """Undoes `add_fitting`."""
    model = ModelProto.FromString(content)
    graph = model.graph
    for entries in (graph.node, graph.initializer):
        for index in reversed(range(len(entries))):
            if entries[index].name.startswith(f"{_SCOPE}/"):
                del entries[index]
    graph.input[0].CopyFrom(graph.value_info.pop())
    graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return bytes(model.SerializeToString())


def _rounded(graph: Nodes, x: str) -> str:
    return graph.add("Floor", graph.add("Add", x, 0.5))


def _as_float(graph: Nodes, x: str) -> str:
    return graph.add("Cast", x, to=TensorProto.FLOAT)


def _lacks_alpha(graph: Nodes, channels: str) -> str:
    return graph.add("Greater", graph.add("Mod", channels, 2.0, fmod=1), 0.0)


def _planes(graph: Nodes, channels: str, keeps_alpha: bool) -> str:
    """Red, green and blue planes, from grey or colour; alpha is a fourth, or is laid over white."""
    planes = graph.add("Transpose", IMAGE, perm=[2, 0, 1])
    colour = graph.add("Mul", _as_float(graph, graph.add("Greater", channels, 2.0)), np.arange(3))
    chosen = graph.add("Cast", colour, to=TensorProto.INT64)
    rgb, alpha = (_as_float(graph, graph.add("Gather", planes, x)) for x in (chosen, graph.integers([-1])))
    if keeps_alpha:
        return graph.add("Concat", rgb, alpha, axis=0)
    per_level = graph.add("Where", _lacks_alpha(graph, channels), 0.0, 1 / 255)
    clear = graph.add("Mul", graph.add("Sub", 255.0, alpha), per_level)
    return graph.add("Add", rgb, _rounded(graph, graph.add("Mul", graph.add("Sub", 255.0, rgb), clear)))


def _weights(graph: Nodes, old: str, side: int, ratios: tuple[str, str], fit: Fit) -> str:
    """A row for each new position and a column for each old one. The rows of padding are zero."""
    new, kept = graph.constant(side), old
    if fit == "pad":
        new = graph.add("Max", graph.add("Round", graph.add("Mul", old, graph.add("Min", *ratios))), 1.0)
    elif fit == "crop":
        kept = graph.add("Min", old, graph.add("Div", new, graph.add("Max", *ratios)))
    gap = graph.add("Floor", graph.add("Mul", graph.add("Sub", side, new), 0.5))
    places = graph.add("Sub", np.arange(side)[:, None] + 0.5, gap)
    inside = graph.add("And", graph.add("Greater", places, 0.0), graph.add("Less", places, new))
    step, margin = graph.add("Div", kept, new), graph.add("Mul", graph.add("Sub", old, kept), 0.5)
    centres = graph.add("Add", graph.add("Mul", places, step), margin)
    distances = graph.add("Abs", graph.add("Sub", graph.add("Range", 0.5, old, 1.0), centres))
    triangles = graph.add("Relu", graph.add("Sub", graph.add("Max", step, 1.0), distances))
    totals = graph.add("Max", graph.add("ReduceSum", triangles, graph.integers([1])), 1e-9)
    return graph.add("Mul", graph.add("Div", triangles, totals), _as_float(graph, inside))
