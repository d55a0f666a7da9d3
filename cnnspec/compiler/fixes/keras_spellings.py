"""What people type out of habit from Keras, and how a spec says it."""

import re

from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.syntax import Constant, Group, Operation, Option, Statement
from cnnspec.shapes import Shape

# Each statement's other names, in lower case and without module, underscores or rank.
_OTHER_NAMES = {
    "conv": ("conv", "convolution"),
    "sepconv": ("separableconv",),
    "dwconv": ("depthwiseconv",),
    "tconv": ("convtranspose", "deconv", "transposedconv"),
    "pool": ("pooling",),
    "pool max": ("maxpool", "maxpooling"),
    "pool min": ("minpool",),
    "pool avg": ("avgpool", "averagepool", "averagepooling"),
    "pool global max": ("globalmaxpool", "globalmaxpooling"),
    "pool global avg": ("globalavgpool", "globalaveragepooling"),
    "dense": ("dense", "fc"),
    "flatten": ("flatten",),
    "dropout": ("dropout",),
    "dropout spatial": ("spatialdropout",),
    "batchnorm": ("bn", "batchnorm", "batchnormalization"),
    "layernorm": ("layernormalization",),
    "groupnorm": ("groupnormalization",),
    "pad": ("zeropadding",),
    "crop": ("cropping",),
    "resize": ("resizing",),
    "upsample": ("upsampling",),
    "rescale": ("rescaling",),
    "leaky_relu": ("leakyrelu",),
    "concat": ("concatenate",),
    "input": ("inputlayer",),
}
_STATEMENTS = {name: statement for statement, names in _OTHER_NAMES.items() for name in names}
# What Keras takes when the call has no arguments.
_DEFAULTS = {
    "pool max": "2",
    "pool avg": "2",
    "leaky_relu": "0.3",
    "upsample": "2",
    "pad": "1",
    "groupnorm": "32",
}
# The options that Keras also takes by position, after those that a spec does.
_BY_POSITION = {
    "conv": ("", "", "stride", "padding"),
    "sepconv": ("", "", "stride", "padding"),
    "tconv": ("", "", "stride", "padding"),
    "dwconv": ("", "stride", "padding"),
    "pool max": ("", "stride", "padding"),
    "pool avg": ("", "stride", "padding"),
    "rescale": ("", "offset"),
}
_KERAS_MODULE = r"((tf|tensorflow)\.)?(keras\.)?(layers\.)?\w+"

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


def _bare_name(keyword: str) -> str:
    return re.sub(r"^.*\.|_|[123]d$", "", keyword.lower())


def is_keras_name(word: str) -> bool:
    return _bare_name(word) in _STATEMENTS


def respell_statement(statement: Statement, shape: Shape | None) -> Mistake | None:
    """The error, with its fix, for a statement that has Keras's name for a layer; otherwise None.

    `shape` has the rank of the statement's input, or is None if that is not known.
    """
    head = statement.head
    assert head
    if not (spelling := _STATEMENTS.get(_bare_name(head.text))):
        return None
    span, words = head.span, [spelling]
    # In lower case, `leakyrelu` is a typo for our own word, which has its own default.
    if spelling in _DEFAULTS and head.text != "leakyrelu" and _lacks_first_argument(statement, spelling):
        words.append(_DEFAULTS[spelling])
    if statement.form == "call":
        span = statement.header
        words += _call_words(statement, spelling)
    message = f"`{head.text}` is written `{spelling}` in a spec"
    fix = Fix.replace(span, " ".join(words), certain=_means_the_same(statement, spelling, shape))
    return Mistake("unknown-statement", message, head.span, help=f"did you mean `{spelling}`?", fixes=[fix])


def _lacks_first_argument(statement: Statement, spelling: str) -> bool:
    if not spelling.startswith("pool"):
        return not statement.arguments
    return all(isinstance(item, Option) and "size" not in item.key.text for item in statement.arguments)


def _call_words(statement: Statement, spelling: str) -> list[str]:
    keys, words = iter(_BY_POSITION.get(spelling, ())), []
    for argument in statement.arguments:
        value = argument.value if isinstance(argument, Option) else argument
        key = argument.key.text if isinstance(argument, Option) else next(keys, "")
        text = f"({value.span.text})" if isinstance(value, Operation) else value.span.text
        words.append(f"{key}={text}" if key else text)
    # The label is no longer among the arguments.
    return words + re.findall(r"(?<=[\s)])as\s+\w+$", statement.header.text, re.IGNORECASE)


def _means_the_same(statement: Statement, spelling: str, shape: Shape | None) -> bool:
    """Whether the respelt statement surely builds the layer that the Keras code would."""
    keyword = statement.keyword
    positional = [argument for argument in statement.arguments if not isinstance(argument, Option)]
    if not re.fullmatch(_KERAS_MODULE, keyword):
        return False
    if statement.form == "call" and spelling in ("conv", "sepconv") and len(positional) > 2:
        return False  # `Conv2D(32, 3, 3)` is a 3x3 kernel in Keras 1, and PyTorch starts with the input.
    if re.search(r"batch_?norm[123]d$", keyword) and statement.arguments:
        return False  # PyTorch's `momentum` is one minus Keras's.
    if rank := re.search(r"([123])d$", keyword):
        # A statement takes its rank from what comes in.
        return shape is not None and len(shape) == int(rank[1]) + 1
    # On a feature map, Keras's `Dense` does not flatten.
    return _bare_name(keyword) != "dense" or (shape is not None and len(shape) == 1)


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
