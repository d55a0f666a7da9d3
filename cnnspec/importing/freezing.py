"""Puts one `frozen { }` round each run of frozen statements."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cnnspec.importing.statements import Line, Word, plain

CROSSING = "<crossing>"
"""The head of a group of statements that share names, which a body must not part from their uses."""


def with_frozen(lines: Sequence[Line]) -> list[Line]:
    result: list[Line] = []
    for trains, group in groupby(lines, _trains):
        run = list(group)
        if trains:
            result += [written for line in run for written in _inside(line)]
        elif any(inner.learns for line in run for inner in line.walk()):
            marked = [index for index, line in enumerate(run) if any(inner.frozen for inner in line.walk())]
            first, end = marked[0], marked[-1] + 1
            result += [*_bare(run[:first]), plain("frozen", body=_bare(run[first:end])), *_bare(run[end:])]
        else:
            result += _bare(run)
    return result


def _trains(line: Line) -> bool:
    return any(inner.learns and not inner.frozen for inner in line.walk())


def _inside(line: Line) -> Iterator[Line]:
    """A statement of which something trains, with its frozen parts marked."""
    if line.body is None:
        yield Line(line.head, line.words)
    elif line.head == CROSSING:
        for inner in line.body:
            at = inner.words.index(Word("as")) if Word("as") in inner.words else len(inner.words)
            if inner.learns and inner.frozen:
                yield Line("frozen", (), (Line(inner.head, inner.words[:at]),))
                yield from [Line("as", inner.words[at + 1 :])] * (at < len(inner.words))
            else:
                yield Line(inner.head, inner.words)
    elif line.body and line.body[0].head == "branch":
        yield plain(line.head, body=[plain("branch", body=with_frozen(b.body or ())) for b in line.body])
    else:
        yield Line(line.head, line.words, tuple(with_frozen(line.body)))


def _bare(lines: Sequence[Line]) -> list[Line]:
    """Without marks and groups, so that statements that read the same are equal."""
    result: list[Line] = []
    for head, words, body, *_ in lines:
        inner = body and tuple(_bare(body))
        result += inner if inner and head == CROSSING else [Line(head, words, inner)]
    return result
