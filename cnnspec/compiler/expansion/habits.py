"""What a statement in Keras's or PyTorch's style needs from the walk: its source, name and padding."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil

from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion import declarations
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.evaluate import as_output
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.settings.spellings import loose_settings
from cnnspec.compiler.spellings.layers import is_other_name
from cnnspec.compiler.spellings.words import written
from cnnspec.ir.graph import Output
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.syntax import Argument, Constant, Group, Name, Option, Statement, as_let
from cnnspec.layers.base import Layer, Window, per_axis
from cnnspec.layers.convolution import Conv, DepthwiseConv, SeparableConv
from cnnspec.layers.parameters import Signature
from cnnspec.layers.pooling import Pool
from cnnspec.layers.registry import is_reserved
from cnnspec.layers.shaping import Pad

_JOINS = re.compile(r"(.*\.)?(add|multiply|concat|concatenate)")
_CONVOLUTIONS = (Conv, DepthwiseConv, SeparableConv)
_SCAFFOLD = re.compile(r"(?i)(\w+ *= *)?([\w.]+\.)?(sequential(\(\))?|summary\(\))")


def is_mentioned(name: Name) -> bool:
    """Whether the spec reads this name anywhere."""
    return name.text in _words_read(name.span.source.text)


@lru_cache(1)
def _words_read(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])\w+\b(?![ \t]*=)", re.sub("#.*", "", text)))


def took_as_setting(walk: Walk, statement: Statement, scope: Scope) -> bool:
    """Whether it adds no layer: a setting outside its block, or a line that only opens a model."""
    if statement.body is None and _SCAFFOLD.fullmatch(statement.header.text):
        walk.respelt[statement.header] = ""
        return True
    if re.match(r"(?i)batch\s+norm", statement.header.text):
        return False
    if scope is not walk.top or not statement.head or not (found := loose_settings(statement)):
        return False
    block, settings = found
    is_constant = statement.form == "assignment" and is_mentioned(statement.head)
    # After a layer with weights, Keras's `RandomFlip` would flip its features.
    is_late = block == "augment" != statement.keyword and any(node.params for node in walk.graph.nodes)
    if not (is_constant or is_late):
        walk.given.setdefault(block, []).append((statement, settings))
    return not (is_constant or is_late)


def assigned_layer(
    walk: Walk, statement: Statement, scope: Scope, is_layer: Callable[[Name], bool]
) -> Statement | None:
    """The layer of `x = Conv2D(8, 3)(y)` or `x = conv 8 3`. The walk goes on from `y`."""
    first, *arguments = without_commas(statement.arguments)
    head = first.callee if isinstance(first, Group) else first
    if not isinstance(head, Name) or scope.find(head.text):
        return None
    # On its own, a word such as `relu` is also a value.
    is_known = is_layer(head) or is_other_name(head.text) or head.text in ("repeat", "residual", "frozen")
    if not is_known or (
        head is first and not (arguments or statement.body) and head.text.lower() in walk.value_words
    ):
        return None
    items = list(first.items) if isinstance(first, Group) else []
    is_join = _JOINS.fullmatch(head.text.lower())
    sources = _outputs(arguments[-1], scope) if arguments and isinstance(first, Group) else []
    if sources:
        arguments.pop()
    elif items and (sources := _outputs(items[0], scope)) and (len(sources) > 1 or not is_join):
        del items[0]
    else:
        sources = []
    if len(sources) > 1 and not is_join:
        return None
    if sources and ((binding := scope.find(sources[0].text)) and binding.value.tensor is not walk.current):
        walk.current = as_output(sources[0], walk.evaluator.value(sources[0], scope), scope).tensor
        walk.jumps[statement.header] = sources[0].text
    own = (*sources[1:], *items, *arguments)
    walk.respelt[statement.header] = written(head.text, own, Signature(), scope)
    return statement._replace(head=head, arguments=own, form="call" if head is not first else "plain")


def _outputs(argument: Argument, scope: Scope) -> list[Name]:
    """The names in `x`, `(x)` or `([x, y])`, if all are of outputs."""
    if isinstance(argument, Group) and not argument.callee:
        found = [_outputs(item, scope) for item in argument.items]
        return [name for names in found for name in names] if all(found) else []
    binding = scope.find(argument.text) if isinstance(argument, Name) else None
    return [argument] if isinstance(argument, Name) and binding and isinstance(binding.value, Output) else []


def given_name(walk: Walk, statement: Statement, scope: Scope) -> Name | None:
    """Keras's `name=`, if it is free to name the output."""
    for option in statement.arguments:
        if (
            isinstance(option, Option)
            and option.key.text == "name"
            and isinstance(option.value, Name | Constant)
        ):
            text = option.value.span.text.strip("\"'")
            is_free = text.lower() not in (
                *walk.value_words,
                "input",
                "classes",
                "channels",
            ) and not scope.find(text)
            return Name(text, option.value.span) if text.isidentifier() and is_free else None
    return None


def with_input(walk: Walk, statement: Statement, scope: Scope) -> tuple[Statement, str]:
    """Keras's first layer may give the input's shape. Also gives the statement that says so."""
    for option in () if walk.started else statement.arguments:
        if isinstance(option, Option) and option.key.text in ("input_shape", "input_dim"):
            line = Statement(option.key._replace(text="input"), (option.value,), option.span, option.span)
            declarations.declare(walk, line, scope)
            rest = tuple(each for each in statement.arguments if each is not option)
            return statement._replace(
                arguments=rest
            ), f"{written('input', line.arguments, Signature(), scope)}; "
    return statement, ""


def assigned_constant(walk: Walk, statement: Statement) -> Statement | None:
    """`width = 32` as its `let`, if the name is used. An unused one may be meant as an option."""
    own = as_let(statement)
    if (
        own is statement
        or not statement.head
        or is_reserved(statement.keyword)
        or not is_mentioned(statement.head)
    ):
        return None
    walk.respelt[statement.header] = f"let {statement.header.text}"
    return own


def joined_names(arguments: Sequence[Argument], signature: Signature, scope: Scope) -> list[Argument] | None:
    """Without the options of a join that say nothing. None if it has none."""
    own = [
        each for each in arguments if not re.fullmatch(r"(axis *= *-1|dim *= *1|name *=.*)", each.span.text)
    ]
    return own if len(own) < len(arguments) else None


def without_overhang(statement: Statement, kind: type[Layer], scope: Scope) -> tuple[Statement, bool]:
    """Without `ceil_mode` or `padding=causal`, which pad one end more; and whether it had that."""
    words = (
        "ceil_mode=true" if kind is Pool else "(padding=)?causal" if issubclass(kind, _CONVOLUTIONS) else None
    )
    if not words or scope.find("causal"):
        return statement, False
    rest = tuple(
        each
        for each in statement.arguments
        if not re.fullmatch(words, re.sub("[ \"']", "", each.span.text.lower()))
    )
    return statement._replace(arguments=rest), len(rest) < len(statement.arguments)


def padded_first(walk: Walk, layer: Layer, overhangs: bool) -> Sequence[Layer]:
    if isinstance(layer, Pool):
        return _padded_pool(walk, layer, overhangs)
    if not (overhangs and walk.current):
        return [layer]
    if len(shape := walk.current.shape) != 2 or getattr(layer, "padding", None) != "valid":
        raise Mistake("bad-value", "`causal` is the only padding of a 1-D convolution", help="write `same`")
    window = layer.window(shape)
    assert isinstance(window, Window)
    return [Pad(amount=((int(window.extent[0]) - 1, 0),)), layer]


def _padded_pool(walk: Walk, pool: Pool, rounds_up: bool) -> list[Pad | Pool]:
    """PyTorch's padding of any max pool. After a ReLU, zeros do as well as its minus infinity."""
    is_padded = not isinstance(pool.padding, str) or (rounds_up and pool.padding == "valid")
    if not (is_padded and walk.current and pool.size) or len(shape := walk.current.shape) < 2:
        return [pool]
    sides = []
    size, stride = per_axis(pool.size, shape, "size"), per_axis(pool.stride or pool.size, shape, "stride")
    margins = per_axis((0,) if isinstance(pool.padding, str) else pool.padding, shape, "padding")
    for length, width, step, margin in zip(shape, size, stride, margins, strict=False):
        last = ceil((length + 2 * margin - width) / step) * step
        is_cut_off = rounds_up and 0 < last < length + margin
        sides.append((margin, last + width - length - margin if is_cut_off else margin))
    overhangs = any(before != after for before, after in sides)
    is_own = pool.mode == "avg" or not any(margins) or tuple(2 * margin + 1 for margin in margins) == size
    fits = all(2 * margin <= width for margin, width in zip(margins, size, strict=True))
    if (overhangs or not is_own) and fits and pool.mode == "max" and _is_never_negative(walk):
        return [Pad(amount=tuple(sides)), replace(pool, padding="valid")]
    if overhangs:
        help = (
            "`ceil_mode` works on a max pool after a ReLU; `same` also keeps the last window, but moves "
            "the others"
        )
        raise Mistake("bad-value", "this pool's last window would be cut off", help=help)
    return [pool]


def _is_never_negative(walk: Walk) -> bool:
    waiting = {walk.current.name} if walk.current else set()
    for node in reversed(walk.graph.nodes):
        if node.name in waiting:
            waiting.remove(node.name)
            if node.kind in ("pool", "dropout", "concat", "pad"):
                waiting |= set(node.inputs)
            elif node.layer.applied_activation not in ("relu", "relu6", "sigmoid"):
                return False
            if not waiting:
                return True
    return False
