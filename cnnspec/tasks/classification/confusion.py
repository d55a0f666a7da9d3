"""A confusion matrix, as SVG, that can still be read with a hundred classes."""

import numpy as np

from cnnspec.drawing.html import text
from cnnspec.tasks.classification.scores import ClassificationScores
from cnnspec.text import printable, shortened

MOST_DRAWN = 100
_MOST_WITH_COUNTS = 30
_LONGEST_NAME = 16


def confusion_matrix(scores: ClassificationScores) -> str:
    """Mistakes have a colour and a scale of their own, or the diagonal would drown them."""
    classes = scores.per_class
    shown = sorted(scores.weakest(MOST_DRAWN))
    counts = scores.cells.matrix(shown)
    shares = counts / np.maximum([[classes[number].support] for number in shown], 1)
    worst = float((shares * (1 - np.eye(len(shown)))).max()) or 1
    with_counts = len(shown) <= _MOST_WITH_COUNTS
    cell = min(72, max(30, 380 // len(shown))) if with_counts else min(24, 1000 // len(shown))
    font = min(12, cell - 1)
    names = [shortened(printable(classes[number].name), _LONGEST_NAME) for number in shown]
    # Wide letters take about a full em; most take 0.62.
    longest = max(
        sum(1 if ord(letter) > 0x2E7F or letter.isupper() else 0.62 for letter in name) for name in names
    )
    margin, side, upright = round(font * longest) + 10, cell * len(shown), font * longest < cell
    top = font + 10 if upright else margin
    parts = [f'<rect x="{margin}" y="{top}" width="{side}" height="{side}" fill="#fafbfd" stroke="#dfe3ea"/>']
    for index, name in enumerate(names):
        middle = index * cell + cell / 2
        parts.append(f'<text x="{margin - 5}" y="{top + middle}" text-anchor="end">{text(name)}</text>')
        turn = 'text-anchor="middle"' if upright else f'transform="rotate(-90 {margin + middle} {top - 5})"'
        parts.append(f'<text x="{margin + middle}" y="{top - 5 - upright * 5}" {turn}>{text(name)}</text>')
        if index and index % (1 if with_counts else 10) == 0:
            across, down = f"M{margin} {top + index * cell}h{side}", f"M{margin + index * cell} {top}v{side}"
            parts.append(f'<path d="{across}{down}" stroke="#e6eaf0"/>')
    for row, column in np.argwhere(counts).tolist():
        share, count, x, y = (
            shares[row, column],
            counts[row, column],
            margin + column * cell,
            top + row * cell,
        )
        colour, strength = ("#2563c9", share) if row == column else ("#d13b2f", 0.8 * share / worst)
        tip = f"{classes[shown[row]].name} → {classes[shown[column]].name}: {count:,} ({share:.0%})"
        parts.append(
            f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" fill="{colour}" '
            f'opacity="{0.12 + 0.88 * strength:.2f}"><title>{text(shortened(tip, 200))}</title></rect>'
        )
        if with_counts:
            parts.append(
                f'<text x="{x + cell / 2}" y="{y + cell / 2}" text-anchor="middle" pointer-events="none" '
                f'fill="{"#fff" if strength > 0.6 else "#1c2430"}">{count}</text>'
            )
    width, height = margin + side + 2, top + side + 2
    # A small matrix shrinks to fit a phone; a large one scrolls, so that its names stay legible.
    return (
        f'<div class="scroll"><svg viewBox="0 0 {width} {height}" width="{width}" role="img" '
        f'style="max-width:100%;min-width:{0.62 * width if with_counts else 0.9 * width:.0f}px" '
        f'aria-label="Confusion matrix" font-size="{font}" dominant-baseline="central" fill="#1c2430">'
        f"{''.join(parts)}</svg></div>"
    )
