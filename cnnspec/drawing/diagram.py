"""Draws a network as a stand-alone SVG: top to bottom, branches side by side, a long one in columns."""

import math
import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from cnnspec.ir.graph import Node
from cnnspec.ir.network_graph import NetworkGraph
from cnnspec.ir.program import INPUT
from cnnspec.layers.base import Stage
from cnnspec.shapes import format_shape

_BOX_WIDTH, _BOX_HEIGHT = 158, 36
_LANE, _ROW, _MARGIN, _COLUMN_GAP = 182, 52, 24, 16
_PAGE_WIDTH = 1140
_ROWS_IN_A_COLUMN = 14
_LONGEST_LINE = 23
_LINE = "#7b8696"
# The first pattern that a layer's kind matches gives its fill and its outline.
_COLOURS = {
    "conv|backbone": ("#e1ecfd", "#5b8de0"),
    "dense": ("#ece4fb", "#9370db"),
    "pool": ("#dff4e8", "#4daa78"),
    "add|multiply|concat": ("#fdeed6", "#e0a040"),
    "norm": ("#dcf3f6", "#47a8b8"),
    "": ("#f1f3f7", "#a3adbb"),
}


class _Place(NamedTuple):
    row: int
    lane: int


class _Sheet:
    """Where each box is, once the rows are dealt into columns."""

    def __init__(self, network: NetworkGraph) -> None:
        self.places, self.taken = _place(network.layers)
        self.starts = _column_starts(network.layers, self.places)
        rows = max(place.row for place in self.places.values()) + 1
        self.lefts, self.height = [0], 0
        for start, end in zip(self.starts, [*self.starts[1:], rows], strict=True):
            lanes = 1 + max(place.lane for place in self.places.values() if start <= place.row < end)
            self.lefts.append(self.lefts[-1] + lanes * _LANE + _COLUMN_GAP)
            self.height = max(self.height, (end - start) * _ROW + _MARGIN + 8)
        self.width = self.lefts[-1] - _COLUMN_GAP + 8

    def column(self, name: str) -> int:
        return sum(start <= self.places[name].row for start in self.starts) - 1

    def corner(self, name: str) -> tuple[int, int]:
        column, (row, lane) = self.column(name), self.places[name]
        return self.lefts[column] + _MARGIN + lane * _LANE, _MARGIN + (row - self.starts[column]) * _ROW


def diagram_svg(network: NetworkGraph) -> str:
    sheet = _Sheet(network)
    rails: dict[str, int] = {}
    parts = [_edge(sheet, source, node.name, rails) for node in network.layers for source in node.inputs]
    parts.append(
        _box(sheet.corner(INPUT), "", "input", format_shape(network.input_shape), INPUT, inserted=False)
    )
    for node in network.layers:
        facts = format_shape(node.output_shape) + (f" · {node.params:,}" if node.params else "")
        tip = f"{node.name}, line {node.line}: {_title(node)}; {node.params:,} parameters"
        parts.append(_box(sheet.corner(node.name), node.kind, _title(node), facts, tip, bool(node.inserted)))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{sheet.width}" height="{sheet.height}" '
        f'viewBox="0 0 {sheet.width} {sheet.height}" role="img" aria-label="Diagram of the network" '
        'font-family="system-ui, Segoe UI, Roboto, sans-serif" font-size="11" text-anchor="middle">\n'
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _place(nodes: Sequence[Node]) -> tuple[dict[str, _Place], set[_Place]]:
    """Each box goes one row below its inputs, in the first free lane from theirs."""
    rows, first_read = {INPUT: 0}, dict[str, int]()
    for node in nodes:
        rows[node.name] = row = 1 + max(rows[source] for source in node.inputs)
        for source in node.inputs:
            first_read[source] = min(first_read.get(source, row), row)
    places, taken = {INPUT: _Place(0, 0)}, {_Place(0, 0)}
    for node in nodes:
        # A short branch keeps its lane until it is joined.
        held = range(rows[node.name], first_read.get(node.name, rows[node.name] + 1))
        lane = min(places[source].lane for source in node.inputs)
        while any(_Place(row, lane) in taken for row in held):
            lane += 1
        places[node.name] = _Place(rows[node.name], lane)
        taken.update(_Place(row, lane) for row in held)
    return places, set(places.values())


def _column_starts(nodes: Sequence[Node], places: dict[str, _Place]) -> list[int]:
    """Rows at which to begin a column: only where all that crosses the cut comes from the one box above."""
    rows = max(place.row for place in places.values()) + 1
    barred = {place.row + 1 for place in places.values() if place.lane}
    for node in nodes:
        for source in node.inputs:
            if places[node.name].row > places[source].row + 1:
                barred.update(range(places[source].row + 2, places[node.name].row + 1))
    cuts = [row for row in range(1, rows) if row not in barred]
    lanes = 1 + max(place.lane for place in places.values())
    columns = min(math.ceil(rows / _ROWS_IN_A_COLUMN), _PAGE_WIDTH // (lanes * _LANE + _COLUMN_GAP))
    wanted = (rows * column / columns for column in range(1, columns) if cuts)
    return sorted({0, *(min(cuts, key=lambda row: abs(row - near)) for near in wanted)})


def _edge(sheet: _Sheet, source: str, target: str, rails: dict[str, int]) -> str:
    (left, top), (to_left, to_top) = sheet.corner(source), sheet.corner(target)
    start, end = sheet.places[source], sheet.places[target]
    centre, to_centre, above = left + _BOX_WIDTH // 2, to_left + _BOX_WIDTH // 2, to_top - 10
    leaving, arriving = f"M{centre} {top + _BOX_HEIGHT}", f"H{to_centre}V{to_top - 1}m-3 -4l3 4l3 -4"
    from_side = f"V{to_top + _BOX_HEIGHT // 2}H{to_left - 1}m-4 -3l4 3l-4 3"
    if sheet.column(source) != sheet.column(target):
        path = f"{leaving}v8H{sheet.lefts[sheet.column(target)]}V{_MARGIN - 10}"
        path += arriving if to_top == _MARGIN else f"H{to_left - 10}{from_side}"
    elif not any(_Place(row, start.lane) in sheet.taken for row in range(start.row + 1, end.row)):
        path = f"{leaving}V{above}{arriving}"
    else:
        # Skips run down the gap beside the boxes, in turn on three rails so that they can be told apart.
        rail = left - 10 - 5 * rails.setdefault(source, len(rails) % 3)
        path = f"M{left} {top + _BOX_HEIGHT - 8}H{rail}"
        path += from_side if start.lane == end.lane else f"V{above}{arriving}"
    return f'<path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.2" stroke-linejoin="round"/>'


def _title(node: Node) -> str:
    if node.kind == "backbone":
        return node.block[-1]
    ending = node.layer.applied_activation
    words = [node.kind]
    if node.kind == "pool":
        words = [re.sub(r"pooling.*", "pool", node.name).replace("average", "avg").replace("_", " ")]
    for stage in node.layer.lower(node.input_shape):
        options = (stage.call if isinstance(stage, Stage) else stage).options
        for key in ("filters", "units", "kernel_size", "pool_size", "rate", "strides"):
            value = options.get(key)
            if key == "strides" and value is not None:
                words.append(
                    "/" + format_shape(list(dict.fromkeys(value)) if isinstance(value, tuple) else [value])
                )
            elif isinstance(value, int) and key.endswith("size"):
                words.append(format_shape([value] * (len(node.input_shape) - 1)))
            elif value is not None:
                words.append(format_shape(value) if isinstance(value, tuple) else f"{value:g}")
    words += ["bn"] if getattr(node.layer, "bn", False) else []
    return " ".join([*words, ending] if ending and ending != node.kind else words)


def _box(corner: tuple[int, int], kind: str, title: str, facts: str, tip: str, inserted: bool) -> str:
    (left, top), centre = corner, corner[0] + _BOX_WIDTH // 2
    fill, outline = next(colours for pattern, colours in _COLOURS.items() if re.search(pattern, kind))

    def line(words: str, down: int, style: str) -> str:
        squeezed = f' textLength="{_BOX_WIDTH - 8}" lengthAdjust="spacingAndGlyphs"'
        style += squeezed if len(words) >= _LONGEST_LINE else ""
        return f'<text x="{centre}" y="{top + down}" {style}>{escape(words)}</text>'

    return (
        f"<g><title>{escape(tip)}</title>"
        f'<rect x="{left}" y="{top}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="6" fill="{fill}" '
        f'stroke="{outline}" stroke-dasharray="{"4 3" if inserted else "none"}"/>'
        + line(title, 15, 'fill="#1c2430" font-weight="600"')
        + line(facts, 29, 'fill="#5d6878"')
        + "</g>"
    )
