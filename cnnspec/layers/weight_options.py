"""Initializers, regularizers and constraints, each read into the option that Keras takes."""

from collections.abc import Mapping
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.values import NON_NEGATIVE, NUMBER, POSITIVE, UNIT, Applied, ValueType, choice, size
from cnnspec.text import quoted_list

_Table = Mapping[str, tuple[str, Mapping[str, ValueType]]]

_NORMAL = {"mean": NUMBER, "stddev": NON_NEGATIVE}
_UNIFORM = {"minval": NUMBER, "maxval": NUMBER}
_SCALING = {
    "scale": POSITIVE,
    "mode": choice("fan_in", "fan_out", "fan_avg"),
    "distribution": choice("truncated_normal", "untruncated_normal", "uniform"),
}
INITIALIZERS: _Table = {
    "glorot_uniform": ("GlorotUniform", {}),
    "glorot_normal": ("GlorotNormal", {}),
    "he_uniform": ("HeUniform", {}),
    "he_normal": ("HeNormal", {}),
    "lecun_uniform": ("LecunUniform", {}),
    "lecun_normal": ("LecunNormal", {}),
    "zeros": ("Zeros", {}),
    "ones": ("Ones", {}),
    "constant": ("Constant", {"value": NUMBER}),
    "orthogonal": ("Orthogonal", {"gain": NUMBER}),
    "random_normal": ("RandomNormal", _NORMAL),
    "normal": ("RandomNormal", _NORMAL),
    "truncated_normal": ("TruncatedNormal", _NORMAL),
    "random_uniform": ("RandomUniform", _UNIFORM),
    "uniform": ("RandomUniform", _UNIFORM),
    "variance_scaling": ("VarianceScaling", _SCALING),
}

_AXES = size(0, "an axis such as `0`, or several such as `(0, 1, 2)`")
CONSTRAINTS: _Table = {
    "max_norm": ("MaxNorm", {"max_value": POSITIVE, "axis": _AXES}),
    "min_max_norm": (
        "MinMaxNorm",
        {"min_value": NON_NEGATIVE, "max_value": POSITIVE, "rate": UNIT, "axis": _AXES},
    ),
    "unit_norm": ("UnitNorm", {"axis": _AXES}),
    "non_neg": ("NonNeg", {}),
}
WORDS = (*_SCALING["mode"].words, *_SCALING["distribution"].words)


def _named(value: object, table: _Table, module: str) -> str | Call | None:
    """Keras's own string for a bare name; a constructor call for one with arguments."""
    name = value.name if isinstance(value, Applied) else value
    if not isinstance(name, str) or (name := name.lower()) not in table:
        return None
    if not isinstance(value, Applied):
        return name
    target, types = table[name]
    written = dict(zip(types, value.arguments, strict=False)) | dict(value.options)
    if len(written) < len(value.arguments) + len(value.options) or not written.keys() <= types.keys():
        takes = quoted_list(types, "and") if types else "no arguments"
        raise Mistake("bad-value", f"these are not the arguments of `{name}`", help=f"it takes {takes}")
    return Call(f"{module}.{target}", {key: types[key].read(item, key) for key, item in written.items()})


def _initializer(value: object) -> str | Call | None:
    if (constant := NUMBER.convert(value)) is not None:
        return Call("initializers.Constant", {"value": constant})
    return _named(value, INITIALIZERS, "initializers")


INITIALIZER = ValueType("an initializer such as `he_normal`, or a number", _initializer, tuple(INITIALIZERS))
CONSTRAINT = ValueType(
    "a constraint such as `max_norm(3)`",
    lambda value: _named(value, CONSTRAINTS, "constraints"),
    tuple(CONSTRAINTS),
)


def regularizer(l1: float, l2: float) -> Call | None:
    strengths = given(l1=unless(0, l1), l2=unless(0, l2))
    return Call("regularizers." + "".join(strengths).upper(), strengths) if strengths else None


def check_vector_init(initializer: Any, argument: str) -> None:
    if initializer in ("orthogonal",) or getattr(initializer, "target", "").endswith("Orthogonal"):
        message = f"`orthogonal` fills matrices, and `{argument}` is for a vector"
        raise Mistake("bad-value", message, help="use another initializer", argument=argument)


def check_axes(constraint: str | Call | None, rank: int, argument: str) -> None:
    axes = constraint.options.get("axis", (0,)) if isinstance(constraint, Call) else (0,)
    if max(axes) >= rank or len(set(axes)) < len(axes):
        help = f"name each axis once, from 0 to {rank - 1}"
        raise Mistake("bad-value", "the weights have no such axes", help=help, argument=argument)
