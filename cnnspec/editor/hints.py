"""Inlay hints: each statement's output shape and parameters, shown after it."""

from collections.abc import Iterator, Sequence

from lsprotocol import types

from cnnspec.compiler.expansion.walk import StatementResult
from cnnspec.editor.document import Document
from cnnspec.language.syntax import Statement
from cnnspec.shapes import format_shape


def inlay_hints(document: Document, params: types.InlayHintParams) -> list[types.InlayHint]:
    result, asked = document.result, document.span(params.range)
    known = [each for each in _hinted(result.spec.main.statements) if each.header in result.outcomes]
    labels = {each.span.after: outcome_text(result.outcomes[each.header]) for each in known}
    if top := [each for each in result.spec.main.statements if each.span.after in labels]:
        if result.input_shape and not any(each.keyword == "input" for each in result.spec.statements):
            labels[top[0].span.after] += f" (assuming input {format_shape(result.input_shape)})"
        if result.network and len(top) > 1:
            labels[top[-1].span.after] += f" · {result.network.total_params:,} in all"
    return [
        types.InlayHint(document.position(span), f"→ {label}", padding_left=True)
        for span, label in labels.items()
        if asked.covers(span)
    ]


def outcome_text(outcomes: Sequence[StatementResult]) -> str:
    """A statement's shapes and total parameters. One in a loop or a block has an outcome for each run."""
    shapes = list(dict.fromkeys(format_shape(outcome.shape) for outcome in outcomes))
    text = ", ".join(shapes) if len(shapes) <= 2 else f"{shapes[0]} … {shapes[-1]}"
    if params := sum(outcome.params for outcome in outcomes):
        text += f" · {params:,} params" + (f" in {len(outcomes)} runs" if len(outcomes) > 1 else "")
    return text


def _hinted(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        # A loop on one line gets one hint. A block's definition has none of its own, so its body does.
        if statement.keyword == "block" or statement.span.line != statement.span.end_line:
            yield from _hinted(statement.body or ())
        if statement.keyword != "input":
            yield statement
