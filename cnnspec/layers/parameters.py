"""How a dataclass's fields are written in a spec. They drive binding, completion and the reference page."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from cnnspec.layers.values import BOOLEAN, COUNT, NUMBER, SIZE, TEXT, ValueType

_BY_ANNOTATION = {int: COUNT, float: NUMBER, bool: BOOLEAN, str: TEXT, tuple[int, ...]: SIZE}


class Parameter(NamedTuple):
    """One argument of a statement: `name=value` or, if `bare`, also by position, as a word or as a flag."""

    name: str
    type: ValueType
    doc: str = ""
    default: Any = None
    required: bool = False
    bare: bool = False
    aliases: tuple[str, ...] = ()
    follows: str = ""
    """A word after which a number is this parameter's value, as in `leaky_relu 0.1`."""

    @property
    def spelling(self) -> str:
        return self.name.rstrip("_")


class Signature:
    """Parameters, indexed by each way of writing them."""

    def __init__(self, *parameters: Parameter) -> None:
        self.parameters = parameters
        self.by_key = {key: p for p in parameters for key in (p.spelling, *p.aliases)}
        self.following = {p.follows: p for p in parameters if p.follows}
        self.required = [p for p in parameters if p.required]
        bare = [p for p in parameters if p.bare]
        self.flags = {p.spelling: p for p in bare if p.type is BOOLEAN}
        self.by_word = {word: p for p in bare for word in p.type.words}
        self.positional = [p for p in bare if p.type is not BOOLEAN and not p.type.words]


def argument(type: ValueType, doc: str, default: Any = MISSING, *, aliases: tuple[str, ...] = ()) -> Any:
    """A field that is written without its name: `32`, `same`, `bn`."""
    return field(default=default, metadata={"type": type, "doc": doc, "aliases": aliases, "bare": True})


def option(
    type: ValueType, doc: str, default: Any = None, *, aliases: tuple[str, ...] = (), follows: str = ""
) -> Any:
    """A field that is written `name=value`."""
    return field(default=default, metadata={"type": type, "doc": doc, "aliases": aliases, "follows": follows})


@cache
def signature_of(kind: Any) -> Signature:
    """A dataclass's signature. A plain field has its annotation's type, and is bare without a default."""
    parameters = []
    for declared in fields(kind):
        required = declared.default is MISSING
        details: Mapping[str, Any] = declared.metadata
        if not details:
            annotation = get_type_hints(kind)[declared.name]
            if annotation not in _BY_ANNOTATION:
                raise TypeError(f"declare {kind.__name__}.{declared.name} with `argument` or `option`")
            details = {"type": _BY_ANNOTATION[annotation], "bare": required or annotation is bool}
        default = None if required else declared.default
        parameters.append(Parameter(declared.name, default=default, required=required, **details))
    leading = getattr(kind, "leading", ())
    return Signature(*sorted(parameters, key=lambda p: (p.name not in leading, not p.required, not p.bare)))
