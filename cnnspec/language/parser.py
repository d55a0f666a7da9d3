"""Text to statements. A statement that cannot be read is reported and the rest still are."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

from cnnspec.language.diagnostics import Diagnostic, Mistake
from cnnspec.language.limits import MAX_CHARACTERS, MAX_ERRORS, MAX_NESTING
from cnnspec.language.literals import read_atom, read_string
from cnnspec.language.source import Source, Span
from cnnspec.language.syntax import Argument, Group, Name, Operation, Option, ParsedFile, Statement, Stray
from cnnspec.text import quoted

_STATEMENT_END = re.compile(r"[\n;{}#]")
_SEQUENTIAL = re.compile(r"(?m)^[ \t]*([\w.]+ ?= ?)?([\w.]+\.)?Sequential\((?!\))(\s*\[)?")
_SEPARATORS = frozenset({"_END", "_COMMENT", "OPEN_BRACE", "CLOSE_BRACE"})


class _ToSyntax(Transformer[Token, Any]):
    """Builds the syntax tree. Each token's `value` is its span, so this has no state and is thread-safe."""

    def atom(self, children: list[Any]) -> Argument:
        return read_atom(str(children[0]), children[0].value)

    def string(self, children: list[Any]) -> Argument:
        return read_string(str(children[0]), children[0].value)

    def mark(self, children: list[Any]) -> Argument:
        return Stray(str(children[0]), children[0].value)

    def option(self, children: list[Any]) -> Argument:
        key, value = children
        return Option(Name(str(key), key.value), value, key.value.to(value.span))

    def group(self, children: list[Any]) -> Argument:
        opening = children[0].value
        callee = Name(children[0][:-1], opening._replace(end=opening.end - 1))
        items = tuple(child for child in children if not isinstance(child, Token))
        return Group(callee if callee.text else None, items, opening.to(children[-1].value))

    def sum(self, children: list[Any]) -> Argument:
        span = children[0].span.to(children[-1].span)
        return Operation(tuple(children[::2]), tuple(map(str, children[1::2])), span)

    product = power = sum

    def negation(self, children: list[Any]) -> Argument:
        return Operation((children[1],), ("-",), children[0].value.to(children[1].span))

    def statement(self, children: list[Any]) -> Statement:
        first, *rest = children
        if isinstance(first, Token):
            return Statement(None, (), children[0].value, children[0].value)
        span = first.span.to(children[-1].span)
        if isinstance(first, Option):
            return Statement(first.key, (first.value, *rest), span, span, form="assignment")
        if isinstance(first, Group) and first.callee:
            return Statement(first.callee, (*first.items, *rest), span, span, form="call")
        head = first if isinstance(first, Name) else Name(first.span.text, first.span)
        return Statement(head, tuple(rest), span, span)

    def compound(self, children: list[Any]) -> Statement:
        *header, opening, body, closing = children
        statement: Statement = (
            header[0] if header else Statement(Name("{", opening.value), (), *[opening.value] * 2)
        )
        return statement._replace(body=body, span=statement.header.to(closing.value))

    def start(self, children: list[Statement]) -> tuple[Statement, ...]:
        statements: list[Statement] = []
        for child in children:
            if child.keyword == "{" and statements and statements[-1].body is None:
                # The brace stands on the line after its statement.
                owner = statements.pop()
                child = owner._replace(body=child.body, span=owner.span.to(child.span))
            statements.append(child)
        return tuple(statements)


@cache
def _lark() -> Lark:
    package = Path(__file__).parent.parent
    # A wheel holds the grammar in the package; a checkout has it beside the package.
    folder = package / "grammars" if (package / "grammars").is_dir() else package.parent / "grammars"
    grammar = (folder / "cnnspec.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_ToSyntax(), maybe_placeholders=False)


def parse_source(source: Source) -> ParsedFile:
    reading = _Reading(source)
    try:
        statements, intact = reading.statements(), True
    except Mistake as error:
        reading.diagnostics.append(error.diagnostic(Span(source, 0, 0)))
        statements, intact = (), False
    return ParsedFile(source, statements, tuple(reading.comments), tuple(reading.diagnostics), intact)


class _Reading:
    """Feeds one text to the parser, token by token."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = _without_sequential(source.text + "\n")
        self.parser: Any = _lark().parse_interactive(self.text)
        self.comments: list[Span] = []
        self.diagnostics: list[Diagnostic] = []
        self.braces: list[Span] = []
        self.parentheses: list[Span] = []
        """Like `braces`, those that are still open, outermost first."""
        self.outdented: Span | None = None
        """The first `{` whose `}` is indented less, which is the likeliest to lack its own `}`."""
        self.statement_start = 0

    def statements(self) -> tuple[Statement, ...]:
        """Raises `Mistake` for an error after which no statement can be trusted."""
        if len(self.source.text) > MAX_CHARACTERS:
            message = f"the spec has more than {MAX_CHARACTERS:,} characters"
            raise Mistake("too-large", message, help="shorten it with `repeat` and `block`")
        if (zero := self.text.find("\0")) >= 0:
            span = Span(self.source, zero, zero + 1)
            raise Mistake("syntax", "this is not UTF-8 text", span, help="save the file as UTF-8")
        while True:
            try:
                self._feed_tokens()
                break
            except UnexpectedInput as error:
                self._drop_statement(error.pos_in_stream or 0)
        if self.braces:
            span = self.outdented or self.braces[-1]
            raise Mistake("syntax", "this `{` is never closed", span, help="add a `}` where its body ends")
        statements: tuple[Statement, ...] = self.parser.feed_eof()
        return statements

    def _feed_tokens(self) -> None:
        state, source = self.parser.parser_state, self.source
        self.parentheses, signs = [], 0
        for token in self.parser.lexer_thread.lex(state):
            span = token.value = Span(source, token.start_pos, token.end_pos)
            kind = token.type
            if kind == "CLOSE_BRACE" and not self.braces:
                raise self._stray_brace(span.start)
            state.feed_token(token)
            if kind in _SEPARATORS:
                self._separate(kind, span)
                signs = 0
            elif kind == "OPEN":
                self.parentheses.append(Span(source, span.end - 1, span.end))
            elif kind == "CLOSE":
                self.parentheses.pop()
            elif kind in ("MINUS", "POWER"):
                signs += 1  # Each of these may nest what follows it.
            else:
                continue
            if len(self.braces) + len(self.parentheses) > MAX_NESTING or signs > 2 * MAX_NESTING:
                message = f"this is nested more than {MAX_NESTING} deep"
                raise Mistake("too-deep", message, span, help="name the inner parts with `let` or `block`")

    def _separate(self, kind: str, span: Span) -> None:
        self.statement_start = span.end
        if kind == "_COMMENT":
            self.comments.append(span)
        elif kind == "OPEN_BRACE":
            self.braces.append(span)
        elif kind == "CLOSE_BRACE":
            opening = self.braces.pop()
            if not self.outdented and opening.line != span.line and _indent(span) < _indent(opening):
                self.outdented = opening

    def _stray_brace(self, at: int) -> Mistake:
        help = "remove it, or add the `{` that it closes"
        return Mistake("syntax", "this `}` closes nothing", Span(self.source, at, at + 1), help=help)

    def _drop_statement(self, at: int) -> None:
        """Reports the syntax error at this offset, and resumes at the end of its statement."""
        if self.text[at] == "}" and not self.braces:
            raise self._stray_brace(at)
        following = _STATEMENT_END.search(self.text, at)
        end = following.start() if following else at
        self.diagnostics.append(self._explain(at, end))
        if len(self.diagnostics) >= MAX_ERRORS:
            message = f"stopped after {MAX_ERRORS} errors"
            raise Mistake("too-large", message, Span(self.source, at, at), help="is this file a spec?")
        state = self.parser.parser_state
        while "BROKEN" not in self.parser.choices():
            state.state_stack.pop()
            state.value_stack.pop()
        state.feed_token(Token("BROKEN", Span(self.source, self.statement_start, end)))
        self.parser.lexer_thread.state.line_ctr.char_pos = end

    def _explain(self, at: int, end: int) -> Diagnostic:
        found, before = self.text[at], self.text[self.statement_start : at].rstrip()
        span = Span(self.source, at, at + 1)
        if found in "\"'“”":
            message, help = "this quote is never closed", "put the same quote at both ends of the text"
        elif before.endswith("="):
            equals = self.statement_start + len(before) - 1
            span = Span(self.source, equals, equals + 1)
            message, help = "a value is missing after `=`", "write an option like `stride=2`"
        elif at == end and self.parentheses:
            span = self.parentheses[0]
            message, help = "this `(` is never closed", "add a `)` before the end of the statement"
        elif found == ")" and not self.parentheses:
            message, help = "this `)` closes nothing", "remove it, or add the `(` that it closes"
        else:
            message = f"{quoted(found)} does not belong here"
            help = "arithmetic looks like `(2 * width)`, an option like `stride=2`"
        return Diagnostic("syntax", message, span, help)


def _without_sequential(text: str) -> str:
    """Blanks `Sequential([` and its `])`, and ends a statement at each comma between its layers."""
    opening = _SEQUENTIAL.search(text, 0, MAX_CHARACTERS)
    if not opening or re.search(r"\b(block|def|let)\s+Sequential\b", text):
        return text
    signs, depth, edits = re.compile(r"#.*|\"[^\"\n]*\"|'[^'\n]*'|[][(),]"), 0, []
    for sign in signs.finditer(text, opening.end()):
        depth += (sign[0] in "([") - (sign[0] in ")]")
        if depth < 0 or (depth == 0 and sign[0] == ","):
            edits.append(sign.start())
        if depth < 0 and sign[0] == ")":
            characters = list(text)
            characters[opening.start() : opening.end()] = re.sub(".", " ", opening[0])
            for at in edits:
                characters[at] = ";"
            return "".join(characters)
    return text


def _indent(span: Span) -> int:
    start = span.source.line_starts[span.line - 1]
    line = span.source.text[start : start + 4 * MAX_NESTING]
    return len(line) - len(line.lstrip())
