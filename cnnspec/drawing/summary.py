"""The table of a network's layers and costs.

It is drawn here, not by rich, whose import alone would add about a third to the time of `check`.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from cnnspec.ir.graph import Frame, Node
from cnnspec.ir.network_graph import NetworkGraph
from cnnspec.ir.program import INPUT
from cnnspec.language.diagnostics import Paint, unpainted
from cnnspec.shapes import Shape, format_shape
from cnnspec.text import byte_size, printable

FOLD_ABOVE = 30
"""Rows."""

_HEADINGS = ("Layer", "Output", "Params", "%", "Mult-adds", "%", "Field")
_NARROWEST_NAME = 12


class SummaryRow(NamedTuple):
    """One layer, or all the layers of a block."""

    label: str
    nodes: Sequence[Node]

    @property
    def params(self) -> int:
        return sum(node.params for node in self.nodes)

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)


def summary_text(
    network: NetworkGraph, *, width: int = 80, fold: bool = True, paint: Paint = unpainted
) -> str:
    rows = summary_rows(network.layers, fold=fold)
    lines = _table(network.input_shape, rows, width, paint)
    totals = {
        "Total params": f"{network.total_params:,} ({byte_size(4 * network.total_params)})",
        "Trainable params": f"{network.trainable_params:,}",
        "Non-trainable params": f"{network.non_trainable_params:,}",
        "Multiply-adds": f"{network.macs:,} a sample",
        "Training memory": f"about {byte_size(network.memory())} at batch {network.batch}",
    }
    lines += [f" {paint('strong', name + ':')} {value}" for name, value in totals.items()]
    if len(rows) < len(network.layers):
        lines.append(f" {len(network.layers)} layers are folded by block; --no-fold shows each.")
    if network.input_assumed:
        lines.append(
            f" Assumed an input of {format_shape(network.input_shape)}: "
            "set it with an `input` line or --input."
        )
    if network.classes_assumed:
        lines.append(f" Assumed {network.classes} classes: set them with --classes or --data.")
    return "\n".join(lines)


def summary_rows(layers: Sequence[Node], *, fold: bool = True) -> list[SummaryRow]:
    """Each layer; if too many, each call of a block; if still too many, each top-level statement."""
    ways: list[Callable[[Node], Frame | None]] = [
        lambda node: None,
        lambda node: next((frame for frame in node.frames if frame.keyword != "loop"), None),
        lambda node: node.frames[0] if node.frames else None,
    ]
    for outermost in ways:
        rows = []
        for frame, group in groupby(layers, outermost):
            nodes = list(group)
            if frame and len(nodes) > 1:
                rows.append(SummaryRow(f"{frame.label} [{len(nodes)}]", nodes))
            else:
                rows += [SummaryRow(_label(node), [node]) for node in nodes]
        if not fold or len(rows) <= FOLD_ABOVE:
            break
    return rows


def _label(node: Node) -> str:
    details = ["projection"] if node.inserted == "projection" else ["inserted"] if node.inserted else []
    if node.inserted == "neck":
        return f"{node.name} (inserted)"
    if getattr(node.layer, "bn", False) and not node.inserted:
        details.append("bn")
    if (ending := node.layer.applied_activation) and ending != node.kind:
        details.append(ending)
    if node.frozen and node.params:
        details.append("frozen")
    return f"{node.name} ({' '.join(details)})" if details else node.name


def _count(count: int, *, short: bool) -> str:
    if short and count >= 100_000:
        scale, suffix = next(
            (10**power, s) for power, s in ((12, "T"), (9, "G"), (6, "M"), (3, "k")) if count >= 10**power
        )
        return f"{count / scale:,.1f}{suffix}"
    return f"{count:,}"


def _share(part: int, whole: int) -> str:
    return "" if not part else "<1" if part < whole / 100 else f"{100 * part / whole:.0f}"


def _field(node: Node) -> str:
    field = node.receptive_field
    return "all" if not field else format_shape(field[:1] if len(set(field)) == 1 else field)


def _cells(input_shape: Shape, rows: Sequence[SummaryRow], *, short: bool) -> list[tuple[str, ...]]:
    costs = [(row.params, row.macs) for row in rows]
    all_params, all_macs = map(sum, zip(*costs, strict=True))
    cells: list[tuple[str, ...]] = [_HEADINGS, ("input", format_shape(input_shape), "", "", "", "", "")]
    for row, (params, macs) in zip(rows, costs, strict=True):
        last = row.nodes[-1]
        shares = _share(params, all_params), _share(macs, all_macs)
        counts = f"{params:,}", shares[0], _count(macs, short=short), shares[1]
        cells.append((printable(row.label), format_shape(last.output_shape), *counts, _field(last)))
    return cells


def _links(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """For each row, what it reads besides, or instead of, the row above."""
    above = INPUT
    for row in rows:
        inputs = row.nodes[0].inputs
        others = [name for name in inputs if name != above] if len(row.nodes) == 1 else []
        yield f" {'with' if above in inputs else '←'} {', '.join(others)}" if others else ""
        above = row.nodes[-1].name


def _shortened(text: str, width: int) -> str:
    """Keeps the end, where a name has its number, and a remark in brackets if there is room."""
    remark = len(text) - max(text.rfind(" ("), text.rfind(" ["))
    kept = 3 + remark if remark <= min(len(text), width - _NARROWEST_NAME) else 3
    return text if len(text) <= width else f"{text[: width - kept - 1]}…{text[-kept:]}"


def _table(input_shape: Shape, rows: Sequence[SummaryRow], width: int, paint: Paint) -> list[str]:
    for short in (False, True):
        cells = _cells(input_shape, rows, short=short)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        # A count and its share stand in one column; the five columns have six rules and padding.
        excess = sum(widths) + 18 - width
        if excess <= 0:
            break
    room = max(_NARROWEST_NAME, widths[0] - excess)
    for index, link in enumerate(_links(rows), 2):
        name, *rest = cells[index]
        spare = room - len(name)
        name += _shortened(link, spare) if spare >= min(len(link), _NARROWEST_NAME) else ""
        cells[index] = (_shortened(name, room), *rest)
    widths[0] = max(len(row[0]) for row in cells)
    spans = (widths[0], widths[1], widths[2] + widths[3] + 1, widths[4] + widths[5] + 1, widths[6])

    def rule(left: str, middle: str, right: str) -> str:
        return paint("faint", left + middle.join("─" * (span + 2) for span in spans) + right)

    def line(row: tuple[str, ...], role: str) -> str:
        numbers = [cell.rjust(size) for cell, size in zip(row[2:], widths[2:], strict=True)]
        columns = [
            paint(role, row[0].ljust(widths[0])),
            paint(role or "shape", row[1].ljust(widths[1])),
            f"{paint(role or 'count', numbers[0])} {paint(role or 'faint', numbers[1])}",
            f"{paint(role, numbers[2])} {paint(role or 'faint', numbers[3])}",
            paint(role, numbers[4]),
        ]
        bar = paint("faint", "│")
        return f"{bar} {f' {bar} '.join(columns)} {bar}"

    body = [line(row, "") for row in cells[1:]]
    return [rule("┌", "┬", "┐"), line(cells[0], "strong"), rule("├", "┼", "┤"), *body, rule("└", "┴", "┘")]
