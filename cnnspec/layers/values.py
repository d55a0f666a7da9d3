"""The values that arguments evaluate to, and the types that fields accept."""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any, NamedTuple

from cnnspec.language.diagnostics import Mistake
from cnnspec.language.limits import MAX_VALUES
from cnnspec.language.literals import write_value
from cnnspec.shapes import Shape
from cnnspec.text import quoted, quoted_list


class Applied:
    """A call such as `max_norm(3)`, which the type of the field that gets it interprets."""

    def __init__(self, name: str, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> None:
        self.name, self.arguments, self.options = name, arguments, options

    def __str__(self) -> str:
        return f"{self.name}(…)"


class ValueType(NamedTuple):
    """The type of a field. `convert` returns the field's value, or None for a value of another type."""

    description: str
    convert: Callable[[Any], Any]
    words: tuple[str, ...] = ()

    def read(self, value: object, name: str) -> Any:
        converted = self.convert(value)
        if converted is None:
            message = f"`{name}` cannot be {quoted(write_value(value))}"
            raise Mistake("bad-value", message, help=f"give {self.description}")
        return converted


def whole(least: int, most: int = MAX_VALUES) -> ValueType:
    def convert(value: Any) -> int | None:
        if type(value) is float and isfinite(value) and abs(value - round(value)) < 1e-9:
            value = round(value)
        return value if type(value) is int and least <= value <= most else None

    return ValueType(f"a whole number from {least} to {most:,}", convert)


def number(description: str, allowed: Callable[[float], bool]) -> ValueType:
    def convert(value: Any) -> float | None:
        return float(value) if type(value) in (int, float) and allowed(value) else None

    return ValueType(description, convert)


def size(least: int, description: str) -> ValueType:
    """The type of a size: one number for all axes, or one for each."""
    side = whole(least).convert

    def convert(value: Any) -> Shape | None:
        sides = tuple(map(side, value)) if isinstance(value, tuple) else (side(value),)
        return None if None in sides or not 0 < len(sides) <= 8 else sides

    return ValueType(description, convert)


def choice(*words: str, description: str = "", **synonyms: str) -> ValueType:
    meanings = {word: word for word in words} | synonyms
    return ValueType(
        description or quoted_list(words),
        lambda value: meanings.get(value.lower()) if isinstance(value, str) else None,
        tuple(meanings),
    )


COUNT = whole(1)._replace(description="a whole number from 1 to 10 billion")
NATURAL = whole(0)._replace(description="a whole number from 0 to 10 billion")
NUMBER = number("a number", lambda value: True)
POSITIVE = number("a number above 0", lambda value: value > 0)
NON_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
SHARE = number("a number from 0 to below 1", lambda value: 0 <= value < 1)
UNIT = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
SIZE = size(1, "a size such as `3` or `3x3`, each side 1 or more")
BOOLEAN = ValueType("`true` or `false`", lambda value: value if isinstance(value, bool) else None)
TEXT = ValueType("a word, or text in quotes", lambda value: value if isinstance(value, str) else None)
