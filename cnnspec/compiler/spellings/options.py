"""Options under other names, or without their `=`. What the language takes as it is stays as it is."""

import re
from collections.abc import Sequence
from math import prod

from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.spellings.words import keyed, literal, made
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.syntax import Argument, Constant, Group, Name, Operation, Option, Stray
from cnnspec.layers.parameters import Signature

# By our name. The first of ours that a statement has is meant.
_OTHER_KEYS = {
    "padding": "pad p",
    "stride": "s",
    "kernel": "k ksize size kernel_shape",
    "size": "k kernel kernel_size scale_factor factor",
    "filters": "out out_channels channels num_filters",
    "units": "out out_features",
    "rate": "p gamma",
    "epsilon": "eps",
    "groups": "num_groups",
    "interpolation": "mode",
    "slope": "negative_slope",
    "shape": "input_shape",
    "warmup": "pct_start",
    "every": "step_size",
    "factor": "gamma",
}
_OTHER_WORDS = {"nobias": "bias=false", "no_bias": "bias=false", "leakyrelu": "leaky_relu"}
_BATCH_NORM = ("batchnorm", "batch_norm", "batchnormalization")
# With these values, or any for None, they say nothing about the network.
_IDLE: dict[str, tuple[object, ...] | None] = {
    "name": None,
    "inplace": None,
    "data_format": ("channels_last",),
    "padding_mode": ("zeros",),
    "align_corners": ("false",),
    "ceil_mode": ("false",),
    "affine": ("true",),
    "start_dim": (1,),
    "dim": (1,),
    "include_top": ("false",),
    "pretrained": ("true",),
}


def _own_key(key: str, signature: Signature) -> str | None:
    if key in signature.by_key:
        return key
    return next(
        (own for own, keys in _OTHER_KEYS.items() if own in signature.by_key and key in keys.split()), None
    )


def _penalty(option: Option, signature: Signature) -> Option | None:
    """`kernel_regularizer=l2(0.01)` as `l2=0.01`."""
    owner, _, noun = option.key.text.lower().partition("_")
    call = option.value
    if noun != "regularizer" or not isinstance(call, Group) or not call.callee or len(call.items) != 1:
        return None
    key = f"{'' if owner == 'kernel' else owner + '_'}{call.callee.text.lower().rpartition('.')[2]}"
    strength = call.items[0].value if isinstance(call.items[0], Option) else call.items[0]
    return keyed(key, strength) if re.search("l[12]$", key) and key in signature.by_key else None


def _respelt_option(option: Option, signature: Signature) -> list[Argument]:
    key = option.key.text.lower()
    if key == "activation" and literal(option.value) == "none" and isinstance(option.value, Name):
        return []
    if key in ("mean", "std") and not signature.by_key:
        help = (
            "remove the line: a `backbone` normalizes its input, and `train { scaling standard }` any other"
        )
        raise Mistake("unknown-option", f"this layer has no `{key}`", option.span, help=help)
    if key in signature.by_key:
        return [option]
    if own := _own_key(key, signature):
        return [option._replace(key=option.key._replace(text=own))]
    if key in _IDLE and ((values := _IDLE[key]) is None or literal(option.value) in values):
        return []
    return [_penalty(option, signature) or option]


def _product(argument: Argument, scope: Scope) -> Operation | None:
    """`4*width` without its parentheses. `3*3` and `k*k` could be sizes."""
    span = argument.span
    found = re.fullmatch(r"(\d{1,9})\*([^\W\d]\w*)|([^\W\d]\w*)\*(\d{1,9})", span.text)
    if type(argument) is not Stray or not found or not scope.find(name := found[2] or found[3]):
        return None
    start = span.start + span.text.index(name)
    own = Name(name, span._replace(start=start, end=start + len(name)))
    return Operation((Constant(int(found[1] or found[4]), span), own), ("*",), span)


def respelt_arguments(
    arguments: Sequence[Argument], signature: Signature, scope: Scope
) -> list[Argument] | None:
    """None if nothing is to be respelt."""
    given = [each for each in arguments if not (type(each) is Stray and each.text == ",")]
    found: list[Argument] = []
    for argument in paired(given, signature, scope):
        word = argument.text.lower() if type(argument) is Name and not scope.find(argument.text) else ""
        if isinstance(argument, Option):
            found += _respelt_option(argument, signature)
        elif "units" in signature.by_key and re.fullmatch(r"\d{1,9}(\*\d{1,9}){1,4}", argument.span.text):
            found.append(Constant(prod(map(int, argument.span.text.split("*"))), argument.span))
        elif product := _product(argument, scope):
            found.append(product)
        elif (
            not word
            or word in signature.by_word
            or word in signature.flags
            or word in ("channels", "classes")
        ):
            found.append(argument)
        elif re.fullmatch(r"[skp]\d{1,2}", word) and (key := _own_key(word[0], signature)):
            found.append(keyed(key, Constant(int(word[1:]), argument.span)))
        elif (
            word in _BATCH_NORM
            and "bn" in signature.flags
            and not any(_is_activation(each, signature) for each in found)
        ):
            found += made("bn", argument.span)
        elif word in _OTHER_WORDS and "bias" in signature.by_key:
            found += made(_OTHER_WORDS[word], argument.span)
        else:
            found.append(argument)
    return None if found == given else found


def _is_activation(argument: Argument, signature: Signature) -> bool:
    if isinstance(argument, Option):
        return signature.by_key.get(argument.key.text.lower()) == signature.by_key["activation"]
    return signature.by_word.get(str(literal(argument))) == signature.by_key["activation"]


def paired(arguments: Sequence[Argument], signature: Signature, scope: Scope) -> list[Argument]:
    """With `stride 2` as an option."""
    found: list[Argument] = []
    for argument in arguments:
        last = found[-1] if found else None
        word = last.text.lower() if type(last) is Name and not scope.find(last.text) else ""
        is_value = word in (*signature.by_word, *signature.flags, "channels", "classes")
        if word and not is_value and _own_key(word, signature) and not isinstance(argument, Option | Stray):
            assert isinstance(last, Name)
            found[-1] = Option(last, argument, last.span.to(argument.span))
        else:
            found.append(argument)
    return found
