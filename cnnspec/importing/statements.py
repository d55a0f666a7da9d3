"""The statements of an imported spec, and how they are written as text."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cnnspec.language.literals import write_value
from cnnspec.layers.base import Layer
from cnnspec.layers.call import Call
from cnnspec.layers.parameters import Parameter, signature_of
from cnnspec.layers.values import BOOLEAN
from cnnspec.layers.weight_options import CONSTRAINTS, INITIALIZERS

_NAMES = {target: name for name, (target, _) in reversed([*INITIALIZERS.items(), *CONSTRAINTS.items()])}
_ONE_LINE = 100


class Word(NamedTuple):
    text: str
    field: str = ""
    keyed: bool = False

    def __str__(self) -> str:
        return f"{self.field}={self.text}" if self.keyed else self.text


class Line(NamedTuple):
    head: str
    words: tuple[Word, ...] = ()
    body: "tuple[Line, ...] | None" = None
    learns: bool = False
    frozen: bool = False
    """With `learns`, a fact about the line's own layer, until `with_frozen` writes it as a statement."""

    def walk(self) -> "Iterator[Line]":
        yield self
        for line in self.body or ():
            yield from line.walk()


def plain(head: str, *words: str, body: Sequence[Line] | None = None) -> Line:
    return Line(head, tuple(map(Word, words)), None if body is None else tuple(body))


def layer_line(layer: Layer) -> Line:
    """A layer's statement, in the usual order: `conv 32 3x3 same bn relu stride=2`, `pool global avg`."""
    preset = layer.words().get(layer.kind, {})
    parameters = [
        parameter
        for parameter in signature_of(type(layer)).parameters
        if parameter.name not in preset and getattr(layer, parameter.name) != parameter.default
    ]
    words = []
    for parameter in sorted(parameters, key=_rank):
        value = getattr(layer, parameter.name)
        text = parameter.spelling if parameter.bare and parameter.type is BOOLEAN and value else _text(value)
        keyed = not (parameter.bare or parameter.follows) or value is False
        words.append(Word(text, parameter.spelling, keyed))
    return Line(layer.kind, tuple(words))


def _rank(parameter: Parameter) -> int:
    if parameter.name == "global_" or parameter.required:
        return int(parameter.required)
    if parameter.name == "activation" or parameter.follows:
        return 4
    return 5 if not parameter.bare else 3 if parameter.type is BOOLEAN else 2


def _text(value: Any) -> str:
    if isinstance(value, Call):
        options = ", ".join(f"{key}={_text(item)}" for key, item in value.options.items())
        return f"{_NAMES[value.target.rpartition('.')[2]]}({options})"
    if isinstance(value, tuple) and isinstance(value[0], float):
        return f"({', '.join(map(_text, value))})"
    if not isinstance(value, float):
        return write_value(value)
    text = repr(value).removesuffix(".0").replace("e-0", "e-")
    if len(text) > 10 and 1e-6 < value < 1 and 1 / round(1 / value, 1) == value:
        return f"1/{_text(round(1 / value, 1))}"
    return text


def text_lines(lines: Sequence[Line], indent: str = "") -> Iterator[str]:
    for line in lines:
        header = indent + " ".join([line.head, *map(str, line.words)])
        if line.body is None:
            yield header
            continue
        body = list(text_lines(line.body, indent + "  "))
        if len(body) < 2 and len(header) + len("".join(body)) < _ONE_LINE:
            yield " ".join([header, "{", *(text.strip() for text in body), "}"])
        else:
            yield from (header + " {", *body, indent + "}")
