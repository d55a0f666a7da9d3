"""What people type out of habit from Keras, and how a spec says it."""

import re

from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.syntax import Constant, Group, Option, Statement

# By the name in lower case, without module, underscores or rank.
_STATEMENTS = {
    "conv": "conv",
    "convolution": "conv",
    "separableconv": "sepconv",
    "depthwiseconv": "dwconv",
    "maxpool": "pool max",
    "maxpooling": "pool max",
    "minpool": "pool min",
    "avgpool": "pool avg",
    "averagepool": "pool avg",
    "averagepooling": "pool avg",
    "globalmaxpool": "pool global max",
    "globalmaxpooling": "pool global max",
    "globalavgpool": "pool global avg",
    "globalaveragepooling": "pool global avg",
    "pooling": "pool",
    "dense": "dense",
    "fc": "dense",
    "flatten": "flatten",
    "dropout": "dropout",
    "spatialdropout": "dropout spatial",
    "bn": "batchnorm",
    "batchnorm": "batchnorm",
    "batchnormalization": "batchnorm",
    "layernormalization": "layernorm",
    "groupnormalization": "groupnorm",
    "zeropadding": "pad",
    "cropping": "crop",
    "resizing": "resize",
    "upsampling": "upsample",
    "rescaling": "rescale",
    "leakyrelu": "leaky_relu",
    "concatenate": "concat",
    "inputlayer": "input",
}
# What Keras takes when the call has no arguments.
_DEFAULTS = {
    "pool max": "2",
    "pool avg": "2",
    "leaky_relu": "0.3",
    "upsample": "2",
    "pad": "1",
    "groupnorm": "32",
}

OPTION_HINTS = {
    "input_shape": "put the shape on a line of its own, first: `input 32x32x3`",
    "name": "name an output with `as NAME` at the end of the statement",
    "data_format": "channels always come last",
    "axis": "it always works on the channels, which come last",
    "kernel_regularizer": "write `l1=` or `l2=` with the strength",
    "bias_regularizer": "write `bias_l1=` or `bias_l2=` with the strength",
    "activity_regularizer": "write `activity_l1=` or `activity_l2=` with the strength",
    "pad": "write `same`, `valid` or `full`, or put a `pad` statement before this one",
}


def respell_statement(statement: Statement) -> Mistake | None:
    assert statement.head
    name = re.sub(r"^.*\.|_|[123]d$", "", statement.keyword)
    if not (spelling := _STATEMENTS.get(name)):
        return None
    span, words = statement.head.span, [spelling]
    if statement.form == "call":
        span = statement.header
        words += [argument.span.text for argument in statement.arguments]
    if not statement.arguments and spelling in _DEFAULTS:
        words.append(_DEFAULTS[spelling])
    message = f"`{statement.head.text}` is written `{spelling}` in a spec"
    fix = Fix.replace(span, " ".join(words), certain=True)
    return Mistake(
        "unknown-statement", message, statement.head.span, help=f"did you mean `{spelling}`?", fixes=[fix]
    )


def respell_option(option: Option) -> str | None:
    """`kernel_regularizer=l2(0.01)` as `l2=0.01`."""
    owner, _, noun = option.key.text.lower().partition("_")
    call = option.value
    if noun != "regularizer" or not isinstance(call, Group) or not call.callee or len(call.items) != 1:
        return None
    norm = call.callee.text.lower().rpartition(".")[2]
    if norm not in ("l1", "l2") or not isinstance(call.items[0], Constant):
        return None
    return f"{'' if owner == 'kernel' else owner + '_'}{norm}={call.items[0].span.text}"
