"""What `--set` varies: for each name, a list of values or a range of numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import inf, isfinite, prod

from cnnspec.errors import UsageError
from cnnspec.language.literals import read_atom, write_value
from cnnspec.language.source import Source, Span
from cnnspec.text import quoted

Assignment = dict[str, str]
"""One variant: a value for each name, as it would be written in the spec."""

_RANGE = re.compile(r"([\w.+/-]+?)\s*\.\.\s*([\w.+/-]+)")
_PIECE = re.compile(r'"[^"]*"|.', re.DOTALL)


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def is_logarithmic(self) -> bool:
        return 0 < self.low * 10 <= self.high

    def written(self, value: float) -> str:
        return str(value) if self.is_whole else f"{min(max(float(f'{value:.3g}'), self.low), self.high):g}"


Axis = tuple[str, ...] | Range


@dataclass(frozen=True)
class Space:
    axes: Mapping[str, Axis]

    @classmethod
    def of(cls, given: Mapping[str, object]) -> "Space":
        if not given:
            raise UsageError(
                "say what to vary, such as `--set width=16,32,64` for a spec with `let width = 32`"
            )
        return cls({name: _read_axis(name, values) for name, values in given.items()})

    @property
    def size(self) -> float:
        return prod(map(_size, self.axes.values()))

    @property
    def varied(self) -> list[str]:
        return [name for name, axis in self.axes.items() if _size(axis) > 1] or list(self.axes)

    @property
    def written(self) -> dict[str, str]:
        """Reads back as the same space."""
        return {
            name: f"{axis.low}..{axis.high}" if isinstance(axis, Range) else ",".join(axis)
            for name, axis in self.axes.items()
        }

    def grid(self) -> Iterator[Assignment]:
        lists = [
            map(str, range(int(axis.low), int(axis.high) + 1)) if isinstance(axis, Range) else axis
            for axis in self.axes.values()
        ]
        return (dict(zip(self.axes, values, strict=True)) for values in product(*lists))


def _size(axis: Axis) -> float:
    if isinstance(axis, Range):
        return axis.high - axis.low + 1 if axis.is_whole else inf
    return len(axis)


def _read_axis(name: str, given: object) -> Axis:
    if isinstance(given, str):
        if match := _RANGE.fullmatch(given.strip()):
            return _read_range(name, *match.groups())
        texts = _split(given)
    else:
        texts = [_written(value) for value in (given if isinstance(given, Iterable) else [given])]
    if not (values := tuple(dict.fromkeys(text.strip() for text in texts if text.strip()))):
        raise UsageError(f"`{name}` has no values; write them as `{name}=16,32,64`")
    return values


def _written(value: object) -> str:
    plain = value.item() if hasattr(value, "item") else value  # NumPy's numbers
    return plain if isinstance(plain, str) else write_value(plain)


def _split(text: str) -> list[str]:
    """At the commas that are outside parentheses and quotes."""
    texts, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and depth == 0:
            texts.append("")
        else:
            texts[-1] += piece
    return texts


def _read_range(name: str, *ends: str) -> Range:
    atoms = [getattr(read_atom(end, Span(Source(end), 0, len(end))), "value", None) for end in ends]
    numbers = [atom for atom in atoms if isinstance(atom, int | float) and isfinite(atom)]
    if len(numbers) < 2 or numbers[0] >= numbers[1]:
        raise UsageError(
            f"{quoted('..'.join(ends))} is no range for `{name}`: write two numbers, the lower first"
        )
    # `0.0..1.0` is every number between them, and `0..1` only two.
    low, high = (
        float(n) if "." in end and end[-1].isdigit() else n for n, end in zip(numbers, ends, strict=True)
    )
    return Range(low, high)
