"""Arguments to values: numbers, sizes, words and outputs."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from cnnspec.compiler.expressions.scope import UNKNOWN, Scope
from cnnspec.ir.graph import Output
from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.limits import MAX_LIST, MAX_NUMBER
from cnnspec.language.literals import write_value
from cnnspec.language.source import Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Argument, Constant, Group, Name, Operation, Option, Stray
from cnnspec.layers.values import Applied
from cnnspec.text import quoted, quoted_list

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda first, *others: min([first, *others]),
    "max": lambda first, *others: max([first, *others]),
    "round": lambda number: math.floor(number + 0.5),
    "floor": math.floor,
    "ceil": math.ceil,
}
BUILT_IN_NAMES = ("channels", "classes", "true", "false")


class Evaluator:
    """Evaluates arguments. `built_in` returns `channels`, `classes` or `input`, and None for other names."""

    def __init__(self, built_in: Callable[[Name], Any] = lambda name: None) -> None:
        self.built_in = built_in
        self.doubted: set[str] = set()
        """Names that a statement with an error may have meant to define. Using one is no further error."""
        self.doubt_all = False

    def doubts(self, name: str) -> bool:
        return self.doubt_all or name in self.doubted

    def value(self, argument: Argument, scope: Scope) -> Any:
        """The argument's value. An undefined name gives its own text, since it may be a word like `relu`."""
        if isinstance(argument, Constant):
            value = argument.value
            return _bounded(value, argument.span) if isinstance(value, float) else value
        if isinstance(argument, Name):
            return self._name(argument, scope)
        if isinstance(argument, Group):
            return self._group(argument, scope)
        if isinstance(argument, Operation):
            return self._operation(argument, scope)
        if isinstance(argument, Option):
            message = f"an option such as {quoted(argument.key.text + '=')} does not belong here"
            raise Mistake("syntax", message, argument.span, help="give only the value")
        raise stray_error(argument)

    def _name(self, name: Name, scope: Scope) -> Any:
        if binding := scope.find(name.text):
            return scope.read(name, binding)
        word = name.text.lower()
        if word in ("true", "false"):
            return word == "true"
        if (value := self.built_in(name)) is not None:
            return value
        return UNKNOWN if self.doubts(name.text) else name.text

    def _group(self, group: Group, scope: Scope) -> Any:
        if group.callee and group.callee.text.lower() in _FUNCTIONS:
            numbers = self._numbers(group.items, scope)
            try:
                return UNKNOWN if numbers is None else _FUNCTIONS[group.callee.text.lower()](*numbers)
            except TypeError:
                help = "`min` and `max` take several numbers; `round`, `floor` and `ceil` take one"
                raise Mistake("bad-value", "these arguments do not fit", group.span, help=help) from None
        named: dict[str, Any] = {}
        positional = []
        for item in group.items:
            if not (group.callee and isinstance(item, Option)):
                positional.append(self.value(item, scope))
            elif (key := item.key.text) in named:
                raise Mistake("duplicate", f"`{key}` is given twice", item.span, help="keep one of them")
            else:
                named[key] = self.value(item.value, scope)
        items = tuple(positional)
        if any(item is UNKNOWN for item in (*items, *named.values())):
            return UNKNOWN
        if not group.callee and len(items) == 1:
            return items[0]
        # Without this, a few `let`s could each double a value's size.
        is_list = not group.callee and all(type(item) in (int, float) for item in items)
        if _leaves((*items, *named.values())) > (1 + MAX_LIST if is_list else 16):
            help = f"a size has at most four, and a list of numbers {MAX_LIST:,}"
            raise Mistake("bad-value", "this has too many parts", group.span, help=help)
        return Applied(group.callee.text, items, named) if group.callee else items

    def _numbers(self, arguments: Sequence[Argument], scope: Scope) -> list[Any] | None:
        values = [self.value(argument, scope) for argument in arguments]
        for argument, value in zip(arguments, values, strict=True):
            if value is not UNKNOWN and type(value) not in (int, float):
                raise self._not_a_number(argument, value, scope)
        return None if UNKNOWN in values else values

    def _not_a_number(self, argument: Argument, value: Any, scope: Scope) -> Mistake:
        if is_undefined(argument, value, scope):
            return unknown_name(argument.span, scope)
        if isinstance(argument, Group) and argument.callee:
            message = f"there is no function {quoted(argument.callee.text)}"
            help = f"use {quoted_list(_FUNCTIONS)}"
            return unknown_word("unknown-name", message, argument.callee.span, _FUNCTIONS, help)
        message = f"arithmetic needs a number, not {quoted(write_value(value))}"
        return Mistake("bad-value", message, argument.span, help="work on a size's sides: `(2 * h, 2 * w)`")

    def _operation(self, operation: Operation, scope: Scope) -> Any:
        numbers = self._numbers(operation.operands, scope)
        if numbers is None:
            return UNKNOWN
        if len(numbers) == 1:
            return -numbers[0]
        result = numbers[0]
        for sign, number in zip(operation.operators, numbers[1:], strict=True):
            try:
                result = _bounded(_OPERATORS[sign](result, number), operation.span)
            except OverflowError:
                _bounded(math.inf, operation.span)
            except (ZeroDivisionError, ValueError):
                message = f"{result} {sign} {number} has no value"
                raise Mistake("bad-value", message, operation.span, help="check the numbers") from None
        return result


def _leaves(value: Any) -> int:
    if isinstance(value, Applied):
        return 1 + _leaves((*value.arguments, *value.options.values()))
    return 1 + sum(map(_leaves, value)) if type(value) is tuple else 1


def _bounded(number: float, span: Span) -> float:
    if abs(number) > MAX_NUMBER:
        raise Mistake("too-large", "this number is too large", span, help=f"the limit is {MAX_NUMBER:.0e}")
    return int(number) if number == int(number) else number


def is_undefined(argument: Argument, value: object, scope: Scope) -> bool:
    return isinstance(argument, Name) and isinstance(value, str) and not scope.find(argument.text)


def constant_names(scope: Scope) -> list[str]:
    return [*scope.names("constant", "parameter", "loop variable"), *BUILT_IN_NAMES]


def unknown_name(span: Span, scope: Scope, words: Sequence[str] = ()) -> Mistake:
    help = f"define it first: `let {span.text[:40]} = …`"
    known = [*constant_names(scope), *words]
    return unknown_word("unknown-name", f"{quoted(span.text)} is not defined", span, known, help)


def as_output(argument: Argument, value: object, scope: Scope) -> Output:
    if isinstance(value, Output):
        return value
    if value is UNKNOWN:
        return Output(None)
    help = "name an output first, with `as NAME` after a layer"
    if is_undefined(argument, value, scope):
        message = f"no output is named {quoted(argument.span.text)}"
        raise unknown_word("unknown-name", message, argument.span, [*scope.names("output"), "input"], help)
    raise Mistake("bad-value", f"{quoted(argument.span.text)} is not an output", argument.span, help=help)


def stray_error(stray: Stray) -> Mistake:
    text, span = stray
    if re.fullmatch(r"\d+(\*\d+)+", text):
        size = text.replace("*", "x")
        help = f"write `{size}` for a size, or `({text})` for the product"
        fixes = [Fix.replace(span, size, certain=False), Fix.replace(span, f"({text})", certain=False)]
        message = f"{quoted(text)} is neither a size nor a number"
        return Mistake("syntax", message, span, help=help, fixes=fixes)
    if re.fullmatch(r"-?[\w.]+((\*\*?|//?|[-+%])[\w.]+)+|-[^\W\d]\w*", text):
        return needs_parentheses(span)
    help = "a number looks like `0.5`, `1e-3` or `400k`; a size like `3x3`, or with names `(k, k)`"
    return Mistake("syntax", f"{quoted(text)} is not a number, a size or a name", span, help=help)


def needs_parentheses(span: Span) -> Mistake:
    text, before = span.text, span.source.line_text(span.line)[: span.column - 1]
    is_name = re.search(r"[^\W\d]-[^\W\d]", text)
    # `16-64` may be a range, `4 / 2` a window and its stride, and `k*k` a size.
    notations = r"\d+(-\d+)+|(?!1/)\d+/\d|[^\W\d]\w*(\*[^\W\d]\w*)+(\*\d+)?"
    is_notation = re.fullmatch(notations, text.replace(" ", ""))
    is_constant = re.search(r"\blet\s+\w+\s*=\s*$", before, re.IGNORECASE)
    fix = Fix.replace(span, f"({text})", certain=not is_name and bool(is_constant or not is_notation))
    return Mistake("syntax", "arithmetic goes in parentheses", span, help=fix.title, fixes=[fix])
