"""How far the rounding of each layer, alone, moves a model's output.

The model is cut before each layer. A try then opens only the pieces that the rounding changes, and runs none
before them: opening a large model takes longer than running it on a few samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from cnnspec.data.parallel import in_parallel
from cnnspec.data.samples import Array
from cnnspec.onnx_backend.quantize import Quantizer
from cnnspec.onnx_backend.session import open_session

_Tensors = Mapping[str, Array]
"""One sample's, by name."""


@dataclass(frozen=True)
class _Piece:
    takes: Sequence[ValueInfoProto]
    makes: Sequence[str]
    kept: frozenset[str]
    """The tensors that are still needed after it."""

    @cached_property
    def gives(self) -> list[str]:
        return [name for name in self.makes if name in self.kept]

    def nodes(self, model: ModelProto) -> list[NodeProto]:
        wanted, given, found = set(self.gives), {each.name for each in self.takes}, []
        for node in reversed(model.graph.node):
            if not wanted.isdisjoint(node.output):
                found.append(node)
                wanted |= set(node.input) - given
        return found[::-1]

    def opened(self, model: ModelProto) -> Any:
        nodes, gives = self.nodes(model), [ValueInfoProto(name=name) for name in self.gives]
        read = {name for node in nodes for name in node.input}
        constants = [each for each in model.graph.initializer if each.name in read]
        graph = helper.make_graph(nodes, "piece", self.takes, gives, constants)
        piece = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
        return open_session(piece.SerializeToString(), 1)


def _after(steps: Sequence[tuple[_Piece, Any]], tensors: _Tensors) -> _Tensors:
    """Runs pieces in turn, each on its session."""
    for piece, session in steps:
        made = session.run(None, {each.name: tensors[each.name] for each in piece.takes})
        tensors = {**tensors, **dict(zip(piece.gives, made, strict=True))}
        tensors = {name: values for name, values in tensors.items() if name in piece.kept}
    return tensors


def _cut(model: ModelProto, layers: Mapping[str, int], tensors: _Tensors) -> Iterator[tuple[_Piece, Any]]:
    """Each piece with its session. A sample's `tensors` show the types and shapes at the cuts."""
    nodes = list(model.graph.node)
    last_read = {name: place for place, node in enumerate(nodes) for name in node.input}
    last_read[model.graph.output[0].name] = len(nodes)
    starts = [place for place, node in enumerate(nodes) if node.output[0] in layers]
    for start, end in pairwise([0, *starts[1:], len(nodes)]):
        read = {name for node in nodes[start:end] for name in node.input}
        takes = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
            for name, values in tensors.items()
            if name in read
        ]
        kept = frozenset(name for name, place in last_read.items() if place >= end)
        piece = _Piece(takes, [name for node in nodes[start:end] for name in node.output], kept)
        yield (step := (piece, piece.opened(model)))
        tensors = _after([step], tensors)


def rounding_errors(model: ModelProto, quantizer: Quantizer, samples: Array) -> Iterator[tuple[str, float]]:
    """Each layer, with the squared error of the output when it alone computes in int8."""
    takes, gives = model.graph.input[0], model.graph.output[0].name
    shape = [1, *(side.dim_value for side in takes.type.tensor_type.shape.dim[1:])]
    given: list[_Tensors] = [{takes.name: sample.reshape(shape)} for sample in samples]
    plain = list(_cut(model, quantizer.sizes, given[0]))

    def outputs(steps: Sequence[tuple[_Piece, Any]], tensors: list[_Tensors]) -> Array:
        return np.array([each[gives] for each in in_parallel(partial(_after, steps), tensors)])

    exact, names = outputs(plain, given), {name for node in model.graph.node for name in node.output}
    done, reached = 0, given
    for layer in quantizer.sizes:
        rounded = quantizer.model([layer])
        added = {name for node in rounded.graph.node for name in node.output} - names
        readers = {node.output[0] for node in rounded.graph.node if not added.isdisjoint(node.input)}
        changed = [place for place, (piece, _) in enumerate(plain) if not readers.isdisjoint(piece.makes)]
        if changed[0] < done:  # A branch goes back to a tensor that an earlier piece reads too.
            done, reached = 0, given
        done, reached = changed[0], list(in_parallel(partial(_after, plain[done : changed[0]]), reached))
        steps = [
            (piece, piece.opened(rounded) if place in changed else session)
            for place, (piece, session) in enumerate(plain[done:], done)
        ]
        yield layer, float(np.square(outputs(steps, reached) - exact).sum())
