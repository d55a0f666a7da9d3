"""Layers under Keras's and PyTorch's names, and the short ones of papers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.spellings.options import paired
from cnnspec.compiler.spellings.words import keyed, literal, made
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.syntax import Argument, Constant, Group, Name, Option, Statement, Stray
from cnnspec.layers.parameters import Signature, signature_of
from cnnspec.layers.registry import Entry, built_in_words
from cnnspec.shapes import Shape, format_shape

# Each statement's other names, in lower case and without module, underscores or rank.
_OTHER_NAMES = {
    "conv": "convolution lazyconv",
    "sepconv": "separableconv separable",
    "dwconv": "depthwiseconv depthwise",
    "tconv": "convtranspose deconv transposedconv transposeconv",
    "pool": "pooling",
    "pool max": "maxpool maxpooling",
    "pool min": "minpool",
    "pool avg": "avgpool avgpooling averagepool averagepooling meanpool",
    "pool global max": "gmp globalmaxpool globalmaxpooling adaptivemaxpool",
    "pool global avg": "gap globalavgpool globalavgpooling globalaveragepool globalaveragepooling "
    "adaptiveavgpool",
    "dense": "fc fullyconnected lazylinear",
    "dropout spatial": "spatialdropout",
    "dropout samples": "droppath stochasticdepth",
    "batchnorm": "bn batchnormalization lazybatchnorm",
    "layernorm": "layernormalization",
    "groupnorm": "groupnormalization",
    "groupnorm channels center=false scale=false": "instancenorm",
    "pad": "zeropadding zeropad",
    "crop": "cropping",
    "resize": "resizing",
    "upsample": "upsampling",
    "rescale": "rescaling",
    "hard_silu": "hardswish",
    "silu": "swish",
    "flatten": "view",
    "linear": "identity",
    "concat": "concatenate",
    "input": "input inputlayer",
}
_STATEMENTS = {word.replace("_", ""): word for word in built_in_words()}
_STATEMENTS |= {name: statement for statement, names in _OTHER_NAMES.items() for name in names.split()}
# What Keras, or for dropout PyTorch, takes when the call has no arguments.
_DEFAULTS = {
    "pool max": "2",
    "pool avg": "2",
    "upsample": "2",
    "pad": "1",
    "groupnorm": "32",
    "dropout": "0.5",
    "dropout spatial": "0.5",
}
# The options that are also given by position. `in` is the number of channels or features that come in.
_KERAS_ORDER = {
    **dict.fromkeys(("conv", "sepconv", "tconv"), "filters kernel stride padding"),
    **dict.fromkeys(("pool max", "pool avg", "pool min"), "size stride padding"),
    "dwconv": "kernel stride padding",
    "rescale": "scale offset",
    "dense": "units",
}
_TORCH_ORDER = {
    "conv": "in filters kernel stride padding dilation groups bias",
    "tconv": "in filters kernel stride padding output_padding",
    "dense": "in units bias",
    "batchnorm": "in epsilon momentum",
    "groupnorm": "groups in epsilon",
    "layernorm": "in epsilon",
    "groupnorm channels center=false scale=false": "in epsilon",
}
_INCOMING = ("in_channels", "in_features", "num_features", "num_channels", "normalized_shape")
_MODULE = r"((tf|tensorflow|torch)\.)?(keras\.)?((layers|nn)\.)?"
_WIDEST_KERNEL = 11


@dataclass
class Respelt:
    """A statement in our words, with what its own words also say of its input."""

    word: str
    arguments: list[Argument]
    rank: int | None = None
    incoming: Argument | None = None
    needs_vector: bool = False
    is_of_shape: bool = False
    """Whether it holds only for the shape that came in."""


def _bare_name(text: str) -> str:
    return re.sub(rf"^{_MODULE}|_|-|[123]d(?=$|transpose)", "", text.lower())


def is_other_name(word: str) -> bool:
    return _bare_name(word) in _STATEMENTS


def unwrapped(statement: Statement) -> Statement:
    """The layer inside `model.add(…)`."""
    match statement.arguments:
        case (Group(Name() as callee, items),) if re.fullmatch(r"\w+\.add", statement.keyword):
            return statement._replace(head=callee, arguments=items)
    return statement


def respelt_layer(
    statement: Statement, scope: Scope, shape: Shape | None, layers: Mapping[str, Entry]
) -> Respelt | None:
    """None if the statement has no layer's other name. Raises Mistake if it could mean several layers."""
    assert statement.head
    name, span = statement.head.text, statement.head.span
    arguments = [each for each in statement.arguments if not (type(each) is Stray and each.text == ",")]
    # The longest name wins: `global average pooling`, `max pool`.
    for count in (2, 1, 0):
        more = [each.text for each in arguments[:count] if type(each) is Name and not scope.find(each.text)]
        if len(more) == count and (spelling := _STATEMENTS.get(_bare_name(name + "".join(more)))):
            break
    else:
        return None
    signature = (
        signature_of(entry.kind) if (entry := built_in_words().get(spelling.split()[0])) else Signature()
    )
    arguments, bare = paired(arguments[count:], signature, scope), _bare_name(name)
    options = {each.key.text.lower(): each for each in arguments if isinstance(each, Option)}
    known = ("same", "valid", "full", "bn", "true", "false", "nobias", "leakyrelu", "batchnorm", *layers)
    numbers = [
        each
        for each in arguments
        if not isinstance(each, Option)
        and (
            not (literal(each) in known or re.fullmatch(r"[skp]\d\d?", each.span.text))
            or (type(each) is Name and scope.find(each.text))
        )
    ]
    is_torch = bool(re.search(r"nn\.|[A-Z].*[123]d$", name))
    if spelling == "linear" and bare == "linear" and (numbers or options):
        spelling = "dense"
    if spelling == "prelu" and is_torch:
        return None  # PyTorch's learns one slope in all, which no layer here does.
    spelling = (
        "dropout spatial"
        if spelling == "dropout" and name.lower() != "dropout" and name[-2:-1].isdigit()
        else spelling
    )
    word, *rest = spelling.split()
    found = Respelt(word, made(" ".join(rest), span))
    found.rank = int(rank[1]) if (rank := re.search(r"([123])d(transpose)?$", name.lower())) else None
    found.needs_vector = bare == "dense" and "." in name
    if "adaptive" in bare:
        size = next(iter([*numbers, *(each.value for each in options.values())]), None)
        return _adaptive(found, size, shape, statement)

    if bare == "view":
        if not re.fullmatch(r"-1|\w+\.size\(0\)", numbers[0].span.text if len(numbers) == 2 else ""):
            return None
        found.incoming = numbers[1] if numbers[0].span.text == "-1" else None
        return found
    if word == "resize" and len(numbers) == 2:
        sides = Group(None, tuple(numbers), numbers[0].span.to(numbers[1].span))
        arguments, numbers = [sides, *(each for each in arguments if each not in numbers)], [sides]
    keys = _order(spelling, name, numbers, options, is_torch).split()
    for argument in arguments:
        if isinstance(argument, Option):
            key = argument.key.text.lower()
            argument = keyed("in", argument.value) if key in _INCOMING else argument
            argument = keyed("slope", argument.value) if (key, word) == ("alpha", "leaky_relu") else argument
        elif keys and any(argument is each for each in numbers):
            argument = keyed(keys.pop(0), argument)
        elif literal(argument) in ("true", "false") and word not in ("conv", "dense"):
            continue  # PyTorch's `inplace`.
        elif word in ("flatten", "softmax", "log_softmax") and literal(argument) == 1:
            continue
        if isinstance(argument, Option) and argument.key.text == "in":
            found.incoming = argument.value
        else:
            found.arguments.append(_from_torch(argument) if is_torch and word == "batchnorm" else argument)
    if not numbers and not any(
        re.search("size|kernel|factor|padding|groups|slope|alpha|rate|^[kp]$", key)
        and not (key == "padding" and word == "pool")
        for key in options
    ):
        # In lower case, `leakyrelu` is our own word, which has its own default.
        slope = "0.01" if is_torch else "0.3" * (name != name.lower())
        found.arguments[len(rest) : len(rest)] = made(
            (_DEFAULTS | {"leaky_relu": slope}).get(spelling, ""), span
        )
    if bare == "zeropad" and isinstance(literal(numbers[0] if numbers else None), tuple):
        raise Mistake(
            "bad-value",
            "PyTorch lists the sides in another order",
            help="write `pad left=… right=… top=… bottom=…`",
        )
    if word == "batchnorm" and is_torch and shape and len(shape) == 1:
        found.rank = None
    return found


def _order(
    spelling: str, name: str, numbers: Sequence[Argument], options: Mapping[str, Option], is_torch: bool
) -> str:
    """PyTorch names the incoming channels first, and Keras does not."""
    keras, torch = _KERAS_ORDER.get(spelling, ""), _TORCH_ORDER.get(spelling, "")
    if not torch or "lazy" in name.lower() or options.keys() & _INCOMING:
        return keras
    if spelling not in ("conv", "tconv"):
        takes_input = (
            len(numbers) > 1 if spelling in ("dense", "groupnorm") else is_torch or "norm" in spelling
        )
        takes_input |= "out_features" in options
        return torch if takes_input and not name.endswith("Normalization") else keras
    count = len(numbers) + len(options.keys() & {"kernel_size", "kernel", "k", "out_channels"})
    if count < 3:
        return keras
    second, third = (literal(each) for each in (*numbers, None, None)[1:3])
    if is_torch or len(numbers) < 3 or (type(second) is int and second > _WIDEST_KERNEL):
        return torch
    if isinstance(second, tuple) or (re.search("[123]D", name) and second != third):
        return keras
    first, second_text, third_text = (each.span.text for each in numbers[:3])
    raise Mistake(
        "extra-argument",
        "these three numbers mean different things to Keras 1, Keras 3 and PyTorch",
        help=f"write `{spelling} {first} {second_text}x{third_text}`, `{spelling} {first} {second_text} "
        f"stride={third_text}` or `{spelling} {second_text} {third_text}`",
    )


def _from_torch(argument: Argument) -> Argument:
    """Its batch norm's momentum is one minus Keras's."""
    if isinstance(argument, Option) and argument.key.text.lower() == "momentum":
        if not isinstance(value := literal(argument.value), int | float):
            raise Mistake(
                "bad-value",
                "PyTorch's `momentum` is one minus ours",
                help="write `batchnorm momentum=0.9` for its 0.1",
            )
        return keyed("momentum", Constant(round(1 - value, 12), argument.value.span))
    return argument


def _adaptive(found: Respelt, size: Argument | None, shape: Shape | None, statement: Statement) -> Respelt:
    wanted, span = literal(size) if size else 1, statement.header
    sides: tuple[Any, ...] = wanted if isinstance(wanted, tuple) else (wanted,) * (found.rank or 1)
    if set(sides) == {1} or shape is None:
        found.arguments += made("keepdims", span)
        found.is_of_shape = set(sides) != {1}
        return found
    if len(sides) != len(shape) - 1 or not all(
        type(n) is int and n and not old % n for old, n in zip(shape, sides, strict=False)
    ):
        message = f"no pool turns a {format_shape(shape[:-1])} map into {format_shape(sides)}"
        raise Mistake(
            "bad-value",
            message,
            help="give the `input` that the network was made for, or use `pool global avg`",
        )
    window = format_shape([old // new for old, new in zip(shape, sides, strict=False)])
    found.arguments, found.is_of_shape = [found.arguments[1], *made(window, span)], True
    return found


def verify(found: Respelt, name: str, shape: Shape, incoming: object) -> None:
    """Raises Mistake where the other framework's layer would not take this input."""
    if found.rank is not None and found.rank != len(shape) - 1:
        message = f"`{name}` is {found.rank}-D, but its input is {format_shape(shape)}"
        help = f"give the `input` {found.rank} sides before its channels; `{found.word}` takes any number"
        raise Mistake("rank-mismatch", message, help=help)
    if found.needs_vector and len(shape) > 1:
        message = f"Keras's `Dense` does not flatten its {format_shape(shape)} input"
        raise Mistake(
            "rank-mismatch",
            message,
            help="put `flatten` before it; for each position alone, write `conv N 1x1`",
        )
    has = prod(shape) if found.word in ("dense", "flatten") else shape[-1]
    if type(incoming) is int and incoming != has:
        noun = "features" if found.word in ("dense", "flatten") else "channels"
        message = (
            f"`{name}` is written for {incoming} incoming {noun}, but gets {has}, from {format_shape(shape)}"
        )
        help = (
            f"check the `input` line, where the channels come last, as in `input 28x28x1`; or write {has} "
            "here"
        )
        raise Mistake("shape-mismatch", message, found.incoming and found.incoming.span, help=help)
