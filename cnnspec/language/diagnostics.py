"""What the checker has to say about a spec: a record with a code, a place, help and fixes."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from cnnspec.errors import CnnspecError
from cnnspec.language.source import Span
from cnnspec.text import printable

Paint = Callable[[str, str], str]
"""Gives a piece of text (second) the look of its role (first): `error`, `warning`, `frame` or `strong`."""

_EXCERPT_WIDTH = 120


def unpainted(role: str, text: str) -> str:
    return text


class Edit(NamedTuple):
    span: Span
    text: str


class Fix(NamedTuple):
    """A change that removes a diagnostic. `check --fix` applies those that are `certain`."""

    title: str
    edits: tuple[Edit, ...]
    certain: bool = False

    @staticmethod
    def replace(span: Span, text: str, *, certain: bool) -> "Fix":
        return Fix(f"write `{text}`", (Edit(span, text),), certain)


class Note(NamedTuple):
    """A second place that matters, such as the call of the block that holds the mistake."""

    message: str
    span: Span


class Diagnostic(NamedTuple):
    code: str
    message: str
    span: Span
    help: str = ""
    label: str = ""
    fixes: tuple[Fix, ...] = ()
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning"] = "error"

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def to_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            **_place(self.span),
            "label": self.label,
            "help": self.help,
            "notes": [{"message": note.message, **_place(note.span)} for note in self.notes],
            "fixes": [
                {
                    "title": fix.title,
                    "certain": fix.certain,
                    "edits": [{**_place(edit.span), "text": edit.text} for edit in fix.edits],
                }
                for fix in self.fixes
            ],
        }

    def render(self, paint: Paint = unpainted) -> str:
        margin = max(len(str(span.line)) for span in (self.span, *(note.span for note in self.notes)))
        title = paint(self.severity, f"{self.severity}[{self.code}]")
        lines = [title + paint("strong", f": {printable(self.message)}")]
        lines += _excerpt(self.span, "^", self.label, self.severity, margin, paint)
        for note in self.notes:
            lines += _excerpt(note.span, "-", note.message, "frame", margin, paint)
        if self.help:
            lines.append(f"{' ' * margin} {paint('frame', '=')} help: {printable(self.help)}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.render()


class SpecError(CnnspecError):
    """The spec has mistakes; `diagnostics` holds them all, with any warnings."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(list(diagnostics))
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        errors = [found for found in self.diagnostics if found.severity == "error"]
        count = "1 error" if len(errors) == 1 else f"{len(errors)} errors"
        return "\n\n".join([f"the spec has {count}", *map(str, self.diagnostics)])


class Mistake(Exception):
    """Abandons one statement. Without a span it points at the layer's `argument`, or else the statement."""

    def __init__(
        self,
        code: str,
        message: str,
        span: Span | None = None,
        *,
        help: str = "",
        label: str = "",
        fixes: Sequence[Fix] = (),
        notes: Sequence[Note] = (),
        argument: str = "",
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.span, self.help, self.label = code, message, span, help, label
        self.fixes, self.notes, self.argument = tuple(fixes), tuple(notes), argument

    def diagnostic(self, statement: Span) -> Diagnostic:
        span = self.span or statement
        return Diagnostic(self.code, self.message, span, self.help, self.label, self.fixes, self.notes)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Of edits that overlap, only the first is made."""
    pieces, done = [], 0
    for span, replacement in sorted(
        set(edits), key=lambda edit: (edit.span.start, -edit.span.end, edit.text)
    ):
        if span.start >= done:
            pieces += [text[done : span.start], replacement]
            done = span.end
    return "".join([*pieces, text[done:]])


def _place(span: Span) -> dict[str, Any]:
    end_line, end_column = span.source.position(span.end)
    start = {"file": span.source.name, "line": span.line, "column": span.column}
    return {**start, "end_line": end_line, "end_column": end_column}


def _cells(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)


def _excerpt(span: Span, caret: str, label: str, role: str, margin: int, paint: Paint) -> list[str]:
    text, start = span.source.line_text(span.line), span.column - 1
    skipped = start - _EXCERPT_WIDTH // 2 if start > _EXCERPT_WIDTH - 20 else 0
    text, start = printable(text[skipped : skipped + _EXCERPT_WIDTH], same_length=True), start - skipped
    carets = caret * max(1, _cells(text[start : start + span.end - span.start]))
    gutter = paint("frame", f"{' ' * margin} |")
    return [
        f"{' ' * margin}{paint('frame', '-->')} {printable(span.source.name)}:{span.line}:{span.column}",
        gutter,
        f"{paint('frame', f'{span.line:>{margin}} |')} {text}",
        f"{gutter} {' ' * _cells(text[:start])}{paint(role, f'{carets} {printable(label)}'.rstrip())}",
    ]
