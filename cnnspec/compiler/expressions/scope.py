"""Names: what they stand for, where they were defined, and where they are read."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cnnspec.language.diagnostics import Mistake, Note
from cnnspec.language.source import Span
from cnnspec.language.syntax import Argument, Name, Statement


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()
"""The value of anything that depends on an error that was already reported. It causes no further error."""

Role = Literal["constant", "parameter", "loop variable", "output", "block"]


class Binding:
    __slots__ = ("role", "span", "value")

    def __init__(self, value: Any, role: Role, span: Span | None) -> None:
        self.value, self.role, self.span = value, role, span


class Block(NamedTuple):
    """A `block` definition. Each parameter has its name as written and its default, if any."""

    name: str
    parameters: dict[str, tuple[Name, Argument | None]]
    statement: Statement
    scope: "Scope"


class Symbols:
    """Every definition and use in a spec, by span."""

    def __init__(self) -> None:
        self.definitions: dict[Span, Role] = {}
        self.references: dict[Span, Span] = {}
        """From each use to its definition."""


class Scope:
    """The names of one body. Outputs go in the nearest scope that `holds_outputs`: a block or the file."""

    def __init__(
        self, symbols: Symbols, parent: "Scope | None" = None, *, holds_outputs: bool = False
    ) -> None:
        self.symbols, self.parent, self.holds_outputs = symbols, parent, holds_outputs
        self.values: dict[str, Binding] = {}
        self.blocks: dict[str, Binding] = {}

    def child(self, *, holds_outputs: bool = False) -> "Scope":
        return Scope(self.symbols, self, holds_outputs=holds_outputs)

    def _chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def find(self, text: str, *, block: bool = False) -> Binding | None:
        scope: Scope | None = self
        while scope:
            if binding := (scope.blocks if block else scope.values).get(text):
                return binding
            scope = scope.parent
        return None

    def read(self, name: Name, binding: Binding) -> Any:
        if binding.span:
            self.symbols.references[name.span] = binding.span
        return binding.value

    def names(self, *roles: Role) -> list[str]:
        pairs = (pair for scope in self._chain() for pair in (*scope.values.items(), *scope.blocks.items()))
        return [name for name, binding in pairs if binding.role in roles]

    def define(self, name: Name, value: Any, role: Role) -> None:
        table = self.blocks if role == "block" else self.values
        if name.text in table:
            raise _duplicate(name, table[name.text])
        table[name.text] = Binding(value, role, name.span)
        self.symbols.definitions[name.span] = role

    def name_output(self, name: Name, output: object) -> None:
        """Defines an output. A later `as` of the same name replaces it, so a loop can carry one forward."""
        for scope in self._chain():
            earlier = scope.values.get(name.text)
            if earlier and earlier.role != "output":
                raise _duplicate(name, earlier)
            if scope.holds_outputs:
                scope.values[name.text] = Binding(output, "output", name.span)
                self.symbols.definitions[name.span] = "output"
                return


def _duplicate(name: Name, earlier: Binding) -> Mistake:
    notes = [Note("first defined here", earlier.span)] if earlier.span else []
    message = f"`{name.text}` is already the name of a {earlier.role}"
    return Mistake("duplicate", message, name.span, help="rename one of them", notes=notes)
