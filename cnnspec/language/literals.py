"""Reads and writes the language's numbers, sizes and strings."""

import math
import re

from cnnspec.language.limits import MAX_NUMBER
from cnnspec.language.source import Span
from cnnspec.language.syntax import Constant, Name, Stray

_DECIMAL = r"(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"([-+]?{_DECIMAL})(?:/({_DECIMAL})|([kmg]i?b|[kmgb]))?", re.IGNORECASE | re.ASCII)
_SIZE = re.compile(r"(?:-1|\d{1,15})(?:[xX×](?:-1|\d{1,15}))+", re.ASCII)
_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def read_atom(text: str, span: Span) -> Name | Constant | Stray:
    if text.isidentifier():
        return Name(text, span)
    if len(text) < 16 and text.isascii() and text.isdigit():
        return Constant(int(text), span)
    if _SIZE.fullmatch(text):
        return Constant(tuple(map(int, re.split("[xX×]", text))), span)
    if number := _NUMBER.fullmatch(text):
        digits, divisor, suffix = number.groups()
        value = float(digits)
        if suffix:
            value = round(value * (_SUFFIXES.get(suffix.lower()) or _SUFFIXES[suffix[0].lower()]), 6)
        if divisor and not 0 < float(divisor) < math.inf:
            return Stray(text, span)
        value /= float(divisor or 1)
        # A number past the limit stays a float, which the evaluator refuses.
        return Constant(int(value) if value.is_integer() and abs(value) <= MAX_NUMBER else value, span)
    return Stray(text, span)


def read_string(text: str, span: Span) -> Constant:
    return Constant(text[1:-1].replace('""', '"') if text[0] == '"' else text[1:-1], span)


def write_value(value: object) -> str:
    """Spec text that reads back as exactly `value`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        if len(value) == 1:
            return write_value(value[0])
        if all(isinstance(item, int) for item in value):
            return "x".join(map(str, value))
        return f"({', '.join(map(write_value, value))})"
    if isinstance(value, str) and not value.isidentifier():
        return '"' + value.replace('"', '""') + '"'
    return str(value)
