"""An open spec: its check result, and conversions between offsets and the editor's positions."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from cnnspec.compiler.check import check_spec
from cnnspec.compiler.spec import Options, read_spec
from cnnspec.editor.places import Token
from cnnspec.language.source import Source, Span
from cnnspec.language.syntax import Statement


class Document:
    """One version of a buffer. `path` is None for one that has no file, which can then `use` none."""

    def __init__(self, uri: str, path: Path | None, text: str, codec: PositionCodec) -> None:
        self.uri, self.path, self.text, self.codec = uri, path, text, codec
        self.source = Source(text, str(path or uri))
        spec = read_spec(self.source, path and path.parent, confined=False)
        self.result = check_spec(spec, Options(), try_fixes=False)
        self.lacks_help = any(found.code == "window-too-large" for found in self.result.diagnostics)
        """Whether a window that does not fit still needs its fixes, which are too slow for each keystroke."""
        self._units_before: dict[Source, Sequence[int]] = {}
        # Source drops a byte-order mark, which an editor that sent it still counts.
        self._mark = codec.client_num_units(text[: len(text) - len(self.source.text)])

    def work_out_help(self) -> None:
        if self.lacks_help:
            self.result, self.lacks_help = check_spec(self.result.spec, Options()), False

    # pygls's own conversions also end a line at a form feed or U+2028, where editors do not.
    def position(self, span: Span) -> types.Position:
        """Where the span starts."""
        line, column = span.source.position(span.start)
        if span.source not in self._units_before:
            text = span.source.text
            totals = accumulate(map(self.codec.client_num_units, text), initial=0)
            self._units_before[span.source] = range(len(text) + 1) if text.isascii() else list(totals)
        before = self._units_before[span.source]
        units = before[span.start] - before[span.start - column + 1]
        return types.Position(line - 1, units + (self._mark if line == 1 and self.holds(span) else 0))

    def offset(self, position: types.Position) -> int:
        starts = self.source.line_starts
        if position.line >= len(starts):
            return len(self.source.text)
        offset, units = starts[position.line], 0 if position.line else self._mark
        for character in self.source.line_text(position.line + 1):
            if units >= position.character:
                break
            offset, units = offset + 1, units + self.codec.client_num_units(character)
        return offset

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span), self.position(span.after))

    def span(self, range: types.Range) -> Span:
        return Span(self.source, self.offset(range.start), self.offset(range.end))

    def location(self, span: Span) -> types.Location:
        uri = self.uri if self.holds(span) else Path(span.source.name).resolve().as_uri()
        return types.Location(uri, self.range(span))

    def holds(self, span: Span) -> bool:
        """Whether the span is in this document, and not in a file that it uses."""
        return span.source is self.source

    def touches(self, span: Span, offset: int) -> bool:
        return self.holds(span) and span.start <= offset <= span.end

    def is_option_key(self, word: Token) -> bool:
        return bool(word.place.words) and self.source.text[word.end :].lstrip(" \t").startswith("=")

    def statements_around(self, span: Span) -> list[Statement]:
        """The statements that contain the span, outermost first, in this file or a used one."""
        spec = self.result.spec
        files = (file for file in (spec.main, *spec.used.values()) if file and file.source is span.source)
        return list(_around(next(files).statements, span))

    def rewrite(self, text: str) -> list[types.TextEdit]:
        """The edit that gives the document this text. It spans only changed lines, so the cursor stays."""
        old, new = self.source.text.split("\n"), text.split("\n")
        if old == new:
            return []
        shortest = min(len(old), len(new)) - 1
        head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
        tail = next((i for i in range(shortest - head) if old[-1 - i] != new[-1 - i]), shortest - head)
        start, kept = self.source.line_starts[head], len("\n".join(old[len(old) - tail :]))
        changed = Span(self.source, start, len(self.source.text) - kept)
        return [types.TextEdit(self.range(changed), text[start : len(text) - kept])]


def _around(statements: Sequence[Statement], span: Span) -> Iterator[Statement]:
    after = bisect_right(statements, span.start, key=lambda statement: statement.span.start)
    if after and (statement := statements[after - 1]).span.covers(span):
        yield statement
        yield from _around(statement.body or (), span)
