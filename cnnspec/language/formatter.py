"""The canonical layout. It needs only the syntax, so it works on a spec whose shapes are wrong."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

from cnnspec.language.diagnostics import SpecError
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source
from cnnspec.language.syntax import Argument, Constant, Group, Name, Operation, Option, Statement, Stray

_WIDTH = 100
_INDENT = "  "
# Their argument is a path or a column's heading, in which case and spelling matter.
_VERBATIM = ("data", "group", "target", "ignore", "labels", "sample", "split")
_ANNOTATION = re.compile(r"# → ([\dx, …]+)$")


def format_source(
    source: Source, keywords: Collection[str] = (), annotations: Mapping[int, str] | None = None
) -> str:
    """Returns the text in the canonical layout, with `keywords` in lower case.

    `annotations` maps a statement's offset to the shape that is written after it, as `# → 8x8x4`. Without it,
    the annotations that the text has are kept.

    Raises SpecError for a syntax error, since a statement that cannot be read cannot be laid out.
    """
    layout = _Layout(source, set(keywords), annotations)
    layout.body(layout.statements, len(source.text) + 1, "")
    return layout.text()


def _own_names(statements: Sequence[Statement]) -> Iterator[str]:
    """The names that the spec defines, which keep their case; `*` if it uses a file that may define more."""
    for statement in statements:
        text = statement.header.text
        if statement.keyword == "block":
            yield from re.findall(r"\w+", text)[1:]
        elif statement.keyword == "use":
            yield "*"
        yield from re.findall(r"(?i)\b(?:let|for|as)\W+(\w+)", text)
        yield from _own_names(statement.body or ())


class _Layout:
    def __init__(self, source: Source, keywords: set[str], annotations: Mapping[int, str] | None) -> None:
        parsed = parse_source(source)
        if parsed.diagnostics:
            raise SpecError(parsed.diagnostics)
        self.statements, self.comments = parsed.statements, deque(parsed.comments)
        self.keywords, self.annotations = keywords, annotations
        self.own = set(_own_names(parsed.statements))
        self.lines: list[list[str]] = []
        """Each line of output, as its code, comment and annotation."""
        self.last_line = 0
        self.at_opening = True

    def text(self) -> str:
        column = min(max((len(code) for code, _, shape in self.lines if shape), default=0), 60)
        lines = []
        for code, comment, shape in self.lines:
            line = f"{code}  {comment}" if code.strip() and comment else code + comment
            lines.append(f"{line:{column}}  # → {shape}" if shape else line)
        return "".join(f"{line}\n" for line in lines)

    def _start_line(self, line: int, code: str, comment: str = "", shape: str = "") -> None:
        if line > self.last_line + 1 and not self.at_opening:
            self.lines.append(["", "", ""])
        self.lines.append([code, comment, shape])
        self.last_line, self.at_opening = line, False

    def _comments_before(self, offset: int, indent: str) -> None:
        while self.comments and self.comments[0].start < offset:
            span = self.comments.popleft()
            text = span.text.rstrip()
            if span.line == self.last_line and self.lines and not self.lines[-1][1]:
                self.lines[-1][1] = _ANNOTATION.sub("", text).rstrip()
                if self.annotations is None and (earlier := _ANNOTATION.search(text)):
                    self.lines[-1][2] = earlier[1]
            else:
                self._start_line(span.line, indent, text)

    def body(self, statements: Sequence[Statement], end: int, indent: str) -> None:
        previous = None
        for statement in statements:
            span = statement.span
            self._comments_before(span.start, indent)
            if _names_body(statement, previous) and not self.lines[-1][1] and span.line == self.last_line:
                self.lines[-1][0] += f" {self._header(statement)}"
            else:
                self._statement(statement, indent)
            self.last_line, previous = span.end_line, statement
        self._comments_before(end, indent)

    def _statement(self, statement: Statement, indent: str) -> None:
        span = statement.span
        shape = (self.annotations or {}).get(span.start, "")
        one_line = statement.body is None or span.line == span.end_line
        if one_line:
            code = indent + self._inline(statement)
            if not statement.body or len(code) <= _WIDTH:
                return self._start_line(span.line, code, shape=shape)
        self._start_line(span.line, indent + self._opening(statement))
        self.at_opening = True
        self.body(statement.body or (), span.end, indent + _INDENT)
        self.at_opening = False
        return self.lines.append([indent + "}", "", shape])

    def _inline(self, statement: Statement) -> str:
        if statement.body is None:
            return self._header(statement)
        inner, previous = "", None
        for child in statement.body:
            inner += (" " if not previous or _names_body(child, previous) else "; ") + self._inline(child)
            previous = child
        return f"{self._opening(statement)}{inner} }}"

    def _opening(self, statement: Statement) -> str:
        return "{" if statement.keyword == "{" else f"{self._header(statement)} {{"

    def _header(self, statement: Statement) -> str:
        assert statement.head
        head = self._word(statement.head.text, head=True)
        keyword, arguments = statement.keyword, statement.arguments
        if statement.form == "assignment":
            head += " ="
        if statement.form == "call":
            # The parentheses stay, since arithmetic is read only between them.
            closing = _closing(statement)
            inside = [a for a in arguments if a.span.end < closing]
            head = f"{head}({', '.join(self._argument(a) for a in inside)})"
            arguments = arguments[len(inside) :]
        elif keyword in _VERBATIM and arguments:
            return f"{head} {arguments[0].span.to(arguments[-1].span).text}"
        for argument in arguments:
            if keyword == "let" and isinstance(argument, Option):
                head += f" {argument.key.text} = {self._argument(argument.value)}"
            elif isinstance(argument, Stray) and argument.text == ",":
                head += ","
            else:
                head += f" {self._argument(argument)}"
        return head

    def _word(self, text: str, *, head: bool = False) -> str:
        # A used file may define any name, except that no block is called like a statement.
        is_own = text in self.own or ("*" in self.own and not head)
        return text.lower() if text.lower() in self.keywords and not is_own else text

    def _argument(self, argument: Argument) -> str:
        if isinstance(argument, Name):
            return self._word(argument.text)
        if isinstance(argument, Option):
            return f"{self._word(argument.key.text)}={self._argument(argument.value)}"
        if isinstance(argument, Group):
            callee = self._word(argument.callee.text) if argument.callee else ""
            opening, closing = ("[", "]") if argument.span.text.startswith("[") else ("(", ")")
            return f"{callee}{opening}{', '.join(map(self._argument, argument.items))}{closing}"
        if isinstance(argument, Operation):
            first, *others = map(self._argument, argument.operands)
            if not others:
                return f"-{first}"
            return first + "".join(
                f" {sign} {other}" for sign, other in zip(argument.operators, others, strict=True)
            )
        if isinstance(argument, Constant) and isinstance(argument.value, tuple):
            return "x".join(map(str, argument.value))
        return argument.span.text


def _names_body(statement: Statement, previous: Statement | None) -> bool:
    """Whether it is the `as NAME` after a closing brace."""
    return (
        statement.keyword == "as" and statement.body is None and bool(previous and previous.body is not None)
    )


def _closing(statement: Statement) -> int:
    """The offset just past the parenthesis that closes `head(`."""
    depth = 0
    for found in re.finditer(r"""[()]|"[^"]*"|'[^']*'|“[^”]*”""", statement.header.text):
        depth += (found[0] == "(") - (found[0] == ")")
        if not depth:
            break
    return statement.header.start + found.end()
