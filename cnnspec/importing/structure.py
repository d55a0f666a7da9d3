"""Recovers `residual` and `branch` statements from the wiring. Paths that cross get `as` and `from`."""

from collections.abc import Sequence
from itertools import count

from cnnspec.compiler.expansion.residual import shortcut
from cnnspec.importing.freezing import CROSSING
from cnnspec.importing.fusing import can_end_a_statement
from cnnspec.importing.keras_graph import INPUT
from cnnspec.importing.statements import Line, layer_line, plain
from cnnspec.importing.translate import ImportedLayer
from cnnspec.ir.graph import Graph, input_tensor
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.source import Source, Span
from cnnspec.layers.joins import Add
from cnnspec.shapes import Shape

_NOWHERE = Span(Source(""), 0, 0)
# Bodies nested deeper than this read worse than names do.
_MOST_NESTING = 6


def structured(layers: Sequence[ImportedLayer], input_shape: Shape) -> list[Line]:
    """`layers` are in the order of `in_order`."""
    return _Structure(layers, input_shape).path(INPUT, len(layers) - 1, 0)


class _Structure:
    def __init__(self, layers: Sequence[ImportedLayer], input_shape: Shape) -> None:
        self.layers = layers
        self.graph, self.tensors = Graph(), {INPUT: input_tensor(input_shape)}
        self.dominators: dict[int, int] = {}
        """Each layer's immediate dominator: the last layer on every path from the input to it."""
        self.labels = (f"x{number}" for number in count(1))
        for index, (layer, inputs, *_) in enumerate(layers):
            self.tensors[index] = self.graph.add(layer, [self.tensors[i] for i in inputs], _NOWHERE)
            common = inputs[0]
            for other in inputs[1:]:
                while common != other:
                    common, other = self.dominators[max(common, other)], min(common, other)
            self.dominators[index] = common

    def path(self, start: int, end: int, depth: int) -> list[Line]:
        """The statements that lead from the layer `start` to the layer `end`, which `start` dominates."""
        stops = []
        while end != start:
            stops.append(end)
            end = self.dominators[end]
        lines: list[Line] = []
        for index in reversed(stops):
            layer, inputs, *_ = self.layers[index]
            if len(inputs) > 1:
                lines.append(self._join(index, depth))
            elif lines and lines[-1][:2] == ("residual", ()) and can_end_a_statement(layer):
                ending = layer_line(layer)
                lines[-1] = lines[-1]._replace(words=plain("", ending.head, *map(str, ending.words)).words)
            else:
                lines.append(self._marked(layer_line(layer), index))
        return lines

    def _marked(self, line: Line, index: int) -> Line:
        return line._replace(learns=self.layers[index].learns, frozen=self.layers[index].frozen)

    def _between(self, start: int, end: int) -> list[int]:
        found, stack = set(), [end]
        while stack:
            if (index := stack.pop()) != start and index not in found:
                found.add(index)
                stack += self.layers[index].inputs
        return sorted(found)

    def _join(self, index: int, depth: int) -> Line:
        (layer, ends, *_), start = self.layers[index], self.dominators[index]
        members: list[list[int]] = []
        taken: set[int] = set()
        for end in ends:
            members.append(self._between(start, end))
            if depth >= _MOST_NESTING or not taken.isdisjoint(members[-1]):
                return plain(CROSSING, body=self._named(start, index))
            taken.update(members[-1])
        if isinstance(layer, Add) and len(ends) == 2:
            # With paths of one length, either may be the shortcut; only the second keeps the order.
            body, side = members
            if body and self._is_shortcut(start, body, side):
                residual = plain("residual", body=self.path(start, ends[0], depth + 1))
                return self._marked(residual, side[0]) if side else residual
        branches = [plain("branch", body=self.path(start, end, depth + 1)) for end in ends]
        return plain(layer.word, body=branches)

    def _is_shortcut(self, start: int, body: list[int], side: list[int]) -> bool:
        """Whether `side` is exactly the shortcut that `residual` would give `body`."""
        nodes, source = self.graph.nodes, self.tensors[start]
        try:
            made = shortcut(Graph(), source, self.tensors[body[-1]], [nodes[i] for i in body], _NOWHERE)
        except Mistake:
            return False
        if made is source or len(side) != 1:
            return made is source and not side
        # A projection is frozen only with the whole statement.
        trains = any(self.layers[i].learns and not self.layers[i].frozen for i in body)
        if trains and self.layers[side[0]].frozen:
            return False
        assert made.node
        return made.node.layer.lower(source.shape) == nodes[side[0]].layer.lower(source.shape)

    def _named(self, start: int, end: int) -> list[Line]:
        """Like `path`, for any wiring: outputs are named with `as`, and read by `from` and joins."""
        members = self._between(start, end)
        steps = list(zip([start, *members], members, strict=False))
        recalled = {
            source
            for current, index in steps
            for place, source in enumerate(self.layers[index].inputs)
            if place or source != current
        }
        names = {index: "input" if index == INPUT else next(self.labels) for index in sorted(recalled)}
        lines = [plain("as", names[start])] if start in names and start != INPUT else []
        for current, index in steps:
            layer, (first, *others), *_ = self.layers[index]
            if first != current:
                lines.append(plain("from", names[first]))
            line = plain(layer.word, *(names[other] for other in others)) if others else layer_line(layer)
            label = plain("", "as", names[index]).words if index in names else ()
            lines.append(self._marked(line._replace(words=line.words + label), index))
        return lines
