"""Turns a whole statement in Keras's or PyTorch's style into ours, and finds the name that it gives."""

from collections.abc import Mapping
from typing import NamedTuple

from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion import declarations, habits
from cnnspec.compiler.expansion.blocks import is_callable, is_layer
from cnnspec.compiler.expansion.statement_errors import unknown_statement_error
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.spellings.layers import respelt_layer, unwrapped, verify
from cnnspec.compiler.spellings.words import literal
from cnnspec.language.syntax import Name, Option, Statement
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.registry import (
    Entry,
    built_in_words,
    is_reserved,
)


class OwnLayer(NamedTuple):
    entry: Entry
    statement: Statement
    before: str | None
    """What goes in front of its canonical form; with None, it has none."""


def as_ours(walk: Walk, statement: Statement, scope: Scope, layers: Mapping[str, Entry]) -> OwnLayer | None:
    """None if it is no layer but the input, which is then declared."""
    statement = unwrapped(statement)
    assert statement.head
    shape = walk.current.shape if walk.current and not walk.dry else None
    if (found := respelt_layer(statement, scope, shape, layers)) is None:
        raise unknown_statement_error(walk, statement, statement.head, scope)
    own = statement._replace(
        head=statement.head._replace(text=found.word), arguments=tuple(found.arguments), form="plain"
    )
    if found.word == "input":
        declarations.declare(walk, own, scope, is_respelt=True)
        return None
    own, before = habits.with_input(walk, own, scope)
    incoming = found.incoming and walk.evaluator.value(found.incoming, scope)
    if walk.current and not walk.dry:
        has_neck = walk.necks and found.word == "dense"
        verify(found, statement.head.text, walk.current.shape, None if has_neck else incoming)
    # What could not be held against its input stays as it was written.
    is_sure = not found.is_of_shape and bool(walk.current or walk.dry or not (found.rank or found.incoming))
    return OwnLayer(built_in_words()[found.word], own, before if is_sure else None)


def named(
    walk: Walk, statement: Statement, scope: Scope, layers: Mapping[str, Entry]
) -> tuple[Statement, Name | None]:
    """With the name that `x = …` or `name=x` gives its output."""
    head, entry = statement.head, layers.get(statement.keyword)
    assert head
    name = None
    if statement.form == "assignment" and not is_reserved(statement.keyword):
        if own := habits.assigned_layer(walk, statement, scope, lambda word: is_layer(word, scope, layers)):
            statement, name = own, head
    elif "name" in statement.header.text and statement.keyword not in declarations.DECLARATIONS:
        is_taken = is_callable(head, scope, layers) or (entry and "name" in signature_of(entry.kind).by_key)
        name = None if is_taken else habits.given_name(walk, statement, scope)
    if name:
        walk.implied_names[statement.header] = name
    return statement, name


def is_torch_call(statement: Statement) -> bool:
    """Whether it has one more number or truth by position than our statement of that name takes."""
    values = [literal(each) for each in without_commas(statement.arguments) if not isinstance(each, Option)]
    if statement.keyword in ("layernorm", "batchnorm", "groupnorm", "flatten"):
        return len(values) > (statement.keyword == "groupnorm") and statement.form == "call"
    return statement.keyword in ("relu", "relu6", "silu") and values == ["true"]
