"""The syntax tree: a spec as it was written, before the checker gives its words a meaning."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from cnnspec.language.diagnostics import Diagnostic
from cnnspec.language.source import Source, Span


class Name(NamedTuple):
    text: str
    span: Span


class Constant(NamedTuple):
    """A number, a size, or the text between quotes."""

    value: int | float | tuple[int, ...] | str
    span: Span


class Stray(NamedTuple):
    """A comma, a comparison, a bare path, or characters that are no value. Few statements take one."""

    text: str
    span: Span


class Group(NamedTuple):
    """`(a + 1)`, `(3, 3)`, or with a callee `max(a, 8)`."""

    callee: Name | None
    items: "tuple[Argument, ...]"
    span: Span


class Operation(NamedTuple):
    """Arithmetic: operands between operators of equal precedence. A negation has one of each."""

    operands: "tuple[Argument, ...]"
    operators: tuple[str, ...]
    span: Span


class Option(NamedTuple):
    key: Name
    value: "Argument"
    span: Span


Argument: TypeAlias = Name | Constant | Stray | Group | Operation | Option


class Statement(NamedTuple):
    """`head arguments { body }`. One that could not be read has no head."""

    head: Name | None
    arguments: tuple[Argument, ...]
    header: Span
    span: Span
    body: "tuple[Statement, ...] | None" = None
    form: str = "plain"
    """`plain`; `call` for `head(a, b)`; `assignment` for `head = a`."""

    @property
    def keyword(self) -> str:
        return self.head.text.lower() if self.head else ""


def as_let(statement: Statement) -> Statement:
    """`name = value` as if `let` stood before it; any other statement as it is."""
    if statement.form != "assignment" or len(statement.arguments) != 1 or not statement.head:
        return statement
    option = Option(statement.head, statement.arguments[0], statement.header)
    return statement._replace(head=statement.head._replace(text="let"), arguments=(option,), form="plain")


def every_statement(statements: Iterable[Statement]) -> Iterator[Statement]:
    """With those in their bodies."""
    for statement in statements:
        yield statement
        yield from every_statement(statement.body or ())


class ParsedFile(NamedTuple):
    source: Source
    statements: tuple[Statement, ...]
    comments: tuple[Span, ...]
    diagnostics: tuple[Diagnostic, ...]
    intact: bool
    """False when braces do not pair up or a limit was passed, so that no statement can be trusted."""
