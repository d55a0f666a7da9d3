"""A block's definition, and the matching of a call's arguments to its parameters."""

from collections.abc import Container
from typing import Any

from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion.declarations import constant
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.scope import Block, Scope
from cnnspec.language.diagnostics import Mistake, Note
from cnnspec.language.literals import write_value
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Argument, Group, Name, Option, Statement
from cnnspec.layers.registry import is_reserved
from cnnspec.text import quoted

_FORM = "write `block name(a, b=1) { … }`"


def declare_block(walk: Walk, statement: Statement, scope: Scope) -> None:
    match statement.arguments:
        case (Group(Name() as name, items),) | (Name() as name, Group(None, items)):
            pass
        case (Name() as name,):
            items = ()
        case _:
            raise Mistake("syntax", "a block needs a name, then any parameters in parentheses", help=_FORM)
    if is_reserved(name.text.lower()):
        message = f"`{name.text}` is already a word of the language"
        raise Mistake("duplicate", message, name.span, help="give the block another name")
    parameters: dict[str, tuple[Name, Argument | None]] = {}
    for item in items:
        if not isinstance(item, Name | Option):
            raise Mistake("syntax", "a parameter is a name, or `name=default`", item.span, help=_FORM)
        key, default = (item.key, item.value) if isinstance(item, Option) else (item, None)
        if key.text in parameters:
            raise Mistake("duplicate", f"two parameters are called `{key.text}`", key.span, help="rename one")
        parameters[key.text] = key, default
    block = Block(name.text, parameters, statement, scope)
    scope.define(name, block, "block")
    walk.blocks.setdefault(statement.header, block)


def bind_call(walk: Walk, block: Block, call: Statement, caller: Scope) -> tuple[Scope, str]:
    """Returns the scope that the block's body runs in, and a label such as `unit 64 step=2`."""
    header = block.statement.header
    walk.spend(header.end - header.start)
    form = f"its form is `{header.text.split(None, 1)[-1][:80]}`"
    defined = [Note("the block is defined here", header)]
    values: dict[str, Any] = {}
    label = [block.name]
    free = iter(block.parameters)
    for argument in without_commas(call.arguments):
        if isinstance(argument, Option):
            name, given = argument.key.text, argument.value
            if name not in block.parameters:
                message = f"`{block.name}` has no parameter {quoted(name)}"
                raise unknown_word("unknown-option", message, argument.key.span, block.parameters, form)
            if name in values:
                raise Mistake("duplicate", f"`{name}` is given twice", argument.span, help="keep one of them")
        else:
            name, given = next((name for name in free if name not in values), ""), argument
            if not name:
                message = f"`{block.name}` has no use for {quoted(argument.span.text)}"
                raise Mistake("extra-argument", message, argument.span, help=form, notes=defined)
        values[name] = constant(walk, given, caller)
        label.append(f"{name + '=' if given is not argument else ''}{write_value(values[name])[:40]}")
    inner = block.scope.child(holds_outputs=True)
    for name, (key, default) in block.parameters.items():
        if name not in values:
            if default is None:
                message = f"`{block.name}` needs its `{name}`"
                raise Mistake("missing-argument", message, help=form, notes=defined)
            values[name] = constant(walk, default, inner)
        inner.define(key, values[name], "parameter")
    return inner, " ".join(label)


def is_callable(name: Name, scope: Scope, layers: Container[str]) -> bool:
    """Whether the spec has a block of this name, or a constant that stands for a block or a layer."""
    value = binding.value if (binding := scope.find(name.text)) else None
    stands_for_one = isinstance(value, str) and (value.lower() in layers or scope.find(value, block=True))
    return bool(stands_for_one or scope.find(name.text, block=True))


def is_layer(name: Name, scope: Scope, layers: Container[str]) -> bool:
    return name.text.lower() in layers or is_callable(name, scope, layers)
