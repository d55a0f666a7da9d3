"""Turns a library call's failure on an argument of the wrong kind into an error that says what to pass."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from cnnspec.errors import UsageError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_IN_WORDS: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    Mapping: "a dict",
    Sequence: "a list",
    Callable: "a function",
}


def kind_of(value: object) -> str:
    """In words, with the way from it to a spec where there is one."""
    if any(base.__module__.startswith("keras") for base in type(value).__mro__):
        return (
            "a Keras model; `cnnspec.from_keras(model)` gives its spec, and its `Run` or run folder predicts"
        )
    way = {
        "Run": "; `run.spec` is its spec",
        "CheckResult": "; its `.network` is the network",
        "Sweep": "; its `.run` is the winner",
    }
    return "None" if value is None else f"a {type(value).__name__}{way.get(type(value).__name__, '')}"


def _misfit(function: Callable[..., Any], arguments: Any, keywords: Any) -> str | None:
    import inspect  # Only a call that has failed pays for this.

    signature = inspect.signature(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        return f"{error}; it takes {', '.join(signature.parameters)}"
    for name, hint in get_type_hints(function).items():
        if name not in given or signature.parameters[name].kind in (
            inspect.Parameter.VAR_KEYWORD,
            inspect.Parameter.VAR_POSITIONAL,
        ):
            continue
        is_union = type(hint).__name__ in ("UnionType", "_UnionGenericAlias", "Union")
        kinds = [get_origin(each) or each for each in (get_args(hint) if is_union else [hint])]
        if Any not in kinds and not isinstance(
            given[name], tuple({int: Integral, float: Real}.get(k, k) for k in kinds)
        ):
            words = [_IN_WORDS.get(kind, f"a {kind.__name__}") for kind in kinds if kind is not type(None)]
            return f"`{name}` is {' or '.join(words)}, not {kind_of(given[name])}"
    return None


def explaining_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def explained(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except (TypeError, AttributeError, ValueError) as error:
            if problem := _misfit(function, arguments, keywords):
                raise WrongKindError(f"cnnspec.{function.__name__}: {problem}") from error
            raise

    return explained


class WrongKindError(UsageError, TypeError):
    """An argument is of a kind that the call does not take."""
