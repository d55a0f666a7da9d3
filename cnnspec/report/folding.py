"""A network with its backbones' hundreds of layers folded into a few, for the diagram."""

from dataclasses import replace

from cnnspec.compiler.network import Network
from cnnspec.ir.graph import Node


def with_backbones_folded(network: Network) -> Network:
    """A box ends where a layer outside reads the backbone, and where its frozen part does."""
    inside = {node.name: node for node in network.layers if node.pretrained and not node.inserted}
    ends = {
        name
        for node in network.layers
        for name in node.inputs
        if name in inside and (node.name not in inside or node.frozen != inside[name].frozen)
    }
    layers, waiting = list[Node](), list[Node]()
    for node in network.layers:
        (waiting if node.name in inside else layers).append(node)
        if node.name in ends:
            frame = next(frame for frame in node.frames if frame.keyword == "backbone")
            label = f"{frame.label.split()[0]} {'frozen' if node.frozen else 'tuned'}"
            first, params = waiting[0], sum(each.params for each in waiting)
            frames = (frame._replace(label=label),)
            layers.append(node._replace(kind="backbone", inputs=first.inputs, params=params, frames=frames))
            waiting = []
    return replace(network, layers=(*layers, *waiting))
