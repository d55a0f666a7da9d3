"""The names that a spec defines: which can be read where, and where each comes from."""

from collections.abc import Iterator, Sequence

from lsprotocol import types

from cnnspec.compiler.expressions.scope import Role
from cnnspec.editor.document import Document
from cnnspec.editor.keywords import Meaning
from cnnspec.editor.places import Place, word_at
from cnnspec.language.source import Span
from cnnspec.language.syntax import Statement

_SYMBOL_KINDS = {
    "block": types.SymbolKind.Function,
    "constant": types.SymbolKind.Constant,
    "output": types.SymbolKind.Variable,
}


def visible_names(document: Document, offset: int) -> dict[str, tuple[Span, Role]]:
    """The names in scope at the offset, with their definitions. An inner name hides an outer one."""
    cursor, found = Span(document.source, offset, offset), []
    for span, role in document.result.symbols.definitions.items():
        around = document.statements_around(span)
        if role in ("constant", "block"):
            around = around[:-1]
        elif role == "output":
            around = [statement for statement in around if statement.keyword == "block"]
        is_defined = role == "block" or not document.holds(span) or span.end < offset
        if is_defined and (not around or around[-1].span.covers(cursor)):
            found.append((len(around), span, role))
    return {span.text: (span, role) for _, span, role in sorted(found, key=lambda each: each[0])}


def called_block(names: dict[str, tuple[Span, Role]], place: Place) -> Span | None:
    """The definition of the block whose call the place is in, given the names in scope."""
    span, role = names.get(place.words[0] if place.words else "", (None, None))
    return span if role == "block" else None


def parameters_of(document: Document, block: Span) -> list[Span]:
    header = document.statements_around(block)[-1].header
    definitions = document.result.symbols.definitions
    return [span for span, role in definitions.items() if role == "parameter" and header.covers(span)]


def describe(document: Document, definition: Span) -> Meaning:
    """The statement that defines a name, with the comment lines directly above it."""
    role = document.result.symbols.definitions[definition]
    header, comment = document.statements_around(definition)[-1].header, ""
    if role in ("block", "constant"):
        for line in range(header.line - 1, 0, -1):
            if not (text := header.source.line_text(line).strip()).startswith("#"):
                break
            comment = f"{text.lstrip('# ')}\n{comment}"
    return Meaning("function" if role == "block" else "variable", header.text, comment.strip() or role)


def definition_at(document: Document, offset: int) -> Span | None:
    symbols = document.result.symbols
    for use, defined in (*symbols.references.items(), *((span, span) for span in symbols.definitions)):
        if document.touches(use, offset):
            return defined
    # The checker does not record the `step` of a call such as `unit step=2`.
    word = word_at(document.source.text, offset)
    if not (word and document.is_option_key(word)):
        return None
    block = called_block(visible_names(document, offset), word.place)
    return block and next((span for span in parameters_of(document, block) if span.text == word.text), None)


def definition(document: Document, params: types.DefinitionParams) -> types.Location | None:
    offset = document.offset(params.position)
    for statement, file in document.result.spec.used.items():
        if file and document.touches(statement, offset):
            return document.location(Span(file.source, 0, 0))
    found = definition_at(document, offset)
    return document.location(found) if found else None


def references(document: Document, params: types.ReferenceParams) -> list[types.Location]:
    found = definition_at(document, document.offset(params.position))
    uses = [use for use, defined in document.result.symbols.references.items() if defined == found]
    own = [found] if found and params.context.include_declaration else []
    return [document.location(span) for span in (*own, *sorted(uses, key=lambda span: span.start))]


def outline(document: Document, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    named: dict[Span, list[tuple[Span, Role]]] = {}
    for span, role in document.result.symbols.definitions.items():
        if document.holds(span) and role in _SYMBOL_KINDS:
            named.setdefault(document.statements_around(span)[-1].span, []).append((span, role))

    def symbols(statements: Sequence[Statement]) -> Iterator[types.DocumentSymbol]:
        for statement in statements:
            inner = list(symbols(statement.body or ()))
            for span, role in named.get(statement.span, ()):
                whole, name = document.range(statement.span), document.range(span)
                yield types.DocumentSymbol(span.text, _SYMBOL_KINDS[role], whole, name, children=inner)
                inner = []
            yield from inner

    return list(symbols(document.result.spec.main.statements))
