"""Charts as inline SVG, for the pages."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cnnspec.drawing.html import text
from cnnspec.text import amount

_COLOURS = ("#2563c9", "#e07b12", "#17915a", "#c22f6b", "#7a4fd0", "#0f93a8", "#8a6a2f", "#c22f2f", "#5d6878")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 250, 60, 504, 12, 222
_MOST_DOTS = 40


class Curve(NamedTuple):
    label: str
    points: Sequence[tuple[float, float]]
    """(epoch, value)"""

    @staticmethod
    def of(label: str, history: Sequence[Mapping[str, float]], key: str) -> "Curve":
        return Curve(label, [(row["epoch"], row[key]) for row in history])


def line_chart(title: str, curves: Sequence[Curve], percent: bool = False, marked: int | None = None) -> str:
    """Values by epoch, with a legend. `marked` draws a line at that epoch."""
    curves = [Curve(label, [p for p in points if math.isfinite(p[1])]) for label, points in curves]
    epochs, values = zip(*([point for curve in curves for point in curve.points] or [(1, 0)]), strict=True)
    levels = _ticks(min(values), max(values), 1 if percent else math.inf)
    first, last = min(epochs), max(epochs)

    def x(epoch: float) -> float:
        return round(
            _LEFT + (_RIGHT - _LEFT) * ((epoch - first) / (last - first) if last > first else 0.5), 1
        )

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    def shown(value: float) -> str:
        return f"{100 * value:.4g}%" if percent else amount(value)

    parts = [
        f'<path d="M{_LEFT} {y(level)}H{_RIGHT}" stroke="#e6eaf0"/>'
        f'<text x="{_LEFT - 8}" y="{y(level) + 4}" text-anchor="end">{shown(level)}</text>'
        for level in levels
    ]
    step = max(1, round(_round_step((last - first) / 9))) if last > first else 1
    for epoch in range(math.ceil(first / step) * step, int(last) + 1, step):
        parts.append(f'<text x="{x(epoch)}" y="{_BOTTOM + 21}" text-anchor="middle">{epoch}</text>')
    if marked is not None:
        parts.append(f'<path d="M{x(marked)} {_TOP}V{_BOTTOM}" stroke="#5d6878" stroke-dasharray="3 4"/>')
    legend = []
    for index, (label, points) in enumerate(curves):
        colour, dashed = _COLOURS[index % len(_COLOURS)], index // len(_COLOURS) % 2
        line = " ".join(f"{x(epoch)},{y(value)}" for epoch, value in points)
        parts.append(
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2.2" '
            f'stroke-dasharray="{"6 4" if dashed else "none"}"><title>{text(label)}</title></polyline>'
        )
        parts += (
            f'<circle cx="{x(epoch)}" cy="{y(value)}" r="3.2" fill="{colour}">'
            f"<title>{text(label)}, epoch {epoch:g}: {shown(value)}</title></circle>"
            for epoch, value in (points if len(points) <= _MOST_DOTS else ())
        )
        style = f"color:{colour};border-top-style:{'dotted' if dashed else 'solid'}"
        legend.append(f'<span><i style="{style}"></i>{text(label)}</span>')
    return (
        f'<figure class="chart"><h3>{text(title)}</h3><div class="legend">{"".join(legend)}</div>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{text(title)}" font-size="12" '
        f'fill="#5d6878">{"".join(parts)}</svg></figure>'
    )


def scatter_chart(title: str, truths: Sequence[float], answers: Sequence[float]) -> str:
    """Predicted against true values, on one scale."""
    low, high = min(*truths, *answers), max(*truths, *answers)
    step = _round_step((high - low) / 5 or abs(high) / 10 or 1)
    levels = [step * n for n in range(math.floor(low / step), math.floor(high / step) + 2)]
    left, right, bottom = 86, 480, 340

    def place(value: float, start: int, end: int) -> float:
        return round(start + (end - start) * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    parts = []
    for level in levels:
        x, y, shown = place(level, left, right), place(level, bottom, _TOP), f"{level:,.12g}"
        parts.append(
            f'<path d="M{left} {y}H{right}M{x} {_TOP}V{bottom}" stroke="#e6eaf0"/>'
            f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{shown}</text>'
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{shown}</text>'
        )
    dots = (
        f"M{place(truth, left, right)} {place(answer, bottom, _TOP)}h0"
        for truth, answer in zip(truths, answers, strict=True)
    )
    return (
        f'<figure class="chart"><h3>{text(title)}: predicted against true</h3><svg viewBox="0 0 {_WIDTH} '
        f'{bottom + 42}" role="img" aria-label="{text(title)}" font-size="12" fill="#5d6878">{"".join(parts)}'
        f'<path d="M{left} {bottom}L{right} {_TOP}" stroke="#5d6878" stroke-dasharray="3 4"/>'
        f'<path d="{"".join(dots)}" stroke="{_COLOURS[0]}" stroke-width="5" '
        'stroke-linecap="round" opacity=".6"/>'
        f'<text x="{(left + right) / 2}" y="{bottom + 38}" text-anchor="middle">true</text></svg></figure>'
    )


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)


def _ticks(low: float, high: float, ceiling: float) -> list[float]:
    if high - low <= 1e-3 * abs(high):
        margin = 0.05 * (abs(high) or 1)
        low, high = max(min(low, 0), low - margin), min(ceiling, high + margin)
    step = _round_step((high - low) / 5)
    return [step * n for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
