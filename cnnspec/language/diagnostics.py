"""Diagnostics, which record a spec's errors and warnings, and the exceptions that carry them."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from cnnspec.errors import CnnspecError
from cnnspec.language.source import Span
from cnnspec.text import counted, printable

Paint = Callable[[str, str], str]
"""Takes a role (`error`, `warning`, `frame` or `strong`) and text, and returns the text in that style."""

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
    """A second place that matters, such as the call of the block that holds the error."""

    message: str
    span: Span


class Diagnostic(NamedTuple):
    """An error or a warning about a spec. `str()` gives it as `cnnspec check` prints it.

    Args:
        code: Its kind, such as `unknown-word`. The diagnostics page of the manual lists them all.
        message: What is wrong.
        span: The text that it is about; `file`, `line` and `column` say where that starts.
        help: What to do about it.
        label: A remark that is shown under the marked text.
        fixes: Edits that would remove it. Each has a `title`, its `edits` and whether it is `certain`.
        notes: Other places that matter, each with a `message` and a `span`.
        severity: `error` or `warning`.

    >>> (diagnostic,) = cnnspec.check("conv 32 3x3 rleu").diagnostics
    >>> diagnostic.code, diagnostic.line, diagnostic.column, diagnostic.help
    ('unknown-word', 1, 13, 'did you mean `relu`?')
    """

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
        """The diagnostic as `cnnspec check --json` prints it, in plain dicts and lists."""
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
        """The message, the marked line of the spec and the help. `paint` can add colour."""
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
    """Raised for a spec that has errors. `str()` gives them as `cnnspec check` prints them.

    Args:
        diagnostics: Every error and warning; kept as the list `diagnostics`.

    >>> try:
    ...     cnnspec.parse("cnov 32 3x3; dense 0")
    ... except cnnspec.SpecError as error:
    ...     print([diagnostic.code for diagnostic in error.diagnostics])
    ['unknown-statement', 'bad-value']
    """

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(list(diagnostics))
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        errors = sum(diagnostic.severity == "error" for diagnostic in self.diagnostics)
        return "\n\n".join([f"the spec has {counted(errors, 'error')}", *map(str, self.diagnostics)])


class Mistake(Exception):
    """An error in one statement. A layer raises it; the checker makes it a `Diagnostic` and goes on.

    Args:
        code: The diagnostic's code, such as `bad-value`.
        message: What is wrong.
        span: The text to mark. By default it is `argument`, or else the whole statement.
        help: What to do about it.
        label: A remark to show under the marked text.
        fixes: Edits that would remove the error.
        notes: Other places that matter.
        argument: The name of the layer's field whose value is wrong.

    >>> from dataclasses import dataclass
    >>> @cnnspec.register_layer
    ... @dataclass(frozen=True)
    ... class Noise(cnnspec.Layer):
    ...     word = "noise"
    ...     stddev: float
    ...     def validate(self):
    ...         if self.stddev > 1:
    ...             raise cnnspec.Mistake("bad-value", "this is too much noise", argument="stddev")
    ...     def lower(self, shape):
    ...         return [cnnspec.Call("layers.GaussianNoise", {"stddev": self.stddev})]
    >>> (diagnostic,) = cnnspec.check("noise 25").diagnostics
    >>> diagnostic.message, diagnostic.span.text
    ('this is too much noise', '25')
    """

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
        """The error as a record, placed at `statement` unless it has a span of its own."""
        span = self.span or statement
        return Diagnostic(self.code, self.message, span, self.help, self.label, self.fixes, self.notes)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Returns the edited text. Where edits overlap, only the first is applied."""
    pieces, done = [], 0
    ordered = sorted(set(edits), key=lambda edit: (edit.span.start, -edit.span.end, edit.text))
    for span, replacement in ordered:
        if span.start >= done:
            pieces += [text[done : span.start], replacement]
            done = span.end
    return "".join([*pieces, text[done:]])


def _place(span: Span) -> dict[str, Any]:
    end_line, end_column = span.source.position(span.end)
    start = {"file": span.source.name, "line": span.line, "column": span.column}
    return {**start, "end_line": end_line, "end_column": end_column}


def _cells(text: str) -> int:
    """How many columns of a terminal the text takes."""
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
