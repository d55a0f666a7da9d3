"""Matches a statement's arguments to the parameters of a layer or setting."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cnnspec.compiler.expressions.evaluate import Evaluator, constant_names, is_undefined, unknown_name
from cnnspec.compiler.expressions.scope import UNKNOWN, Scope
from cnnspec.ir.graph import Output
from cnnspec.language.diagnostics import Fix, Mistake, Note
from cnnspec.language.literals import write_value
from cnnspec.language.source import Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Argument, Group, Name, Option, Stray
from cnnspec.layers.parameters import Parameter, Signature
from cnnspec.layers.values import BOOLEAN, Applied
from cnnspec.text import quoted, quoted_list

_MOST_ERRORS = 8
_OPTION_HINTS = {
    "input_shape": "put the shape on a line of its own, first: `input 32x32x3`",
    "data_format": "channels always come last",
    "ceil_mode": "remove it, and put `pad after=1` before the pool where a last window is cut off",
    "axis": "it always works on the channels, which come last",
    "kernel_regularizer": "write `l1=` or `l2=` with the strength",
    "bias_regularizer": "write `bias_l1=` or `bias_l2=` with the strength",
    "activity_regularizer": "write `activity_l1=` or `activity_l2=` with the strength",
    "pad": "put a `pad` statement before this one",
}


class Bound(NamedTuple):
    """A statement's arguments by parameter name, and where each was written."""

    values: dict[str, Any]
    spans: dict[str, Span]
    errors: list[Mistake]
    usable: bool
    """False after an error, in this statement or in a value that it uses."""


def without_commas(arguments: Sequence[Argument]) -> list[Argument]:
    return [argument for argument in arguments if not (type(argument) is Stray and argument.text == ",")]


def usage(word: str, signature: Signature) -> str:
    """Such as `conv FILTERS KERNEL [ACTIVATION] [bn] [valid|same|full]`."""
    parts = [word]
    for parameter in signature.parameters:
        if parameter.bare:
            words = parameter.type.words
            text = "|".join(words[:3]) if 0 < len(words) < 6 else parameter.spelling.upper()
            text = parameter.spelling if parameter.type is BOOLEAN else text
            parts.append(text if parameter.required else f"[{text}]")
    return " ".join(parts)


class Binder:
    """Binds one statement. It goes on after an error, so that every argument is checked."""

    def __init__(self, word: str, signature: Signature, evaluator: Evaluator, scope: Scope) -> None:
        self.word, self.signature, self.evaluator, self.scope = word, signature, evaluator, scope
        self.values: dict[str, Any] = {}
        self.spans: dict[str, Span] = {}
        self.errors: list[Mistake] = []
        self.lost_position = False
        """True after a bare argument that was not understood, when the positions of the rest are unknown."""
        self.unknown = False

    def bind(self, arguments: Sequence[Argument], preset: Mapping[str, Any] | None = None) -> Bound:
        self.values.update(preset or {})
        previous: Any = self.values.get("function")
        for argument in without_commas(arguments):
            try:
                if isinstance(argument, Option):
                    self._option(argument)
                    previous = None
                else:
                    previous = self._bare(argument, previous)
            except Mistake as error:
                value = argument.value if isinstance(argument, Option) else argument
                error.span = error.span or value.span
                self.errors.append(error)
                self.lost_position |= error.code != "bad-value"
                if len(self.errors) == _MOST_ERRORS:
                    break
        missing = [parameter for parameter in self.signature.required if parameter.name not in self.values]
        if missing and not (self.errors or self.unknown):
            self.errors.append(self._missing(missing[0]))
        return Bound(self.values, self.spans, self.errors, not (self.errors or self.unknown))

    def _value(self, argument: Argument) -> Any:
        value = self.evaluator.value(argument, self.scope)
        if isinstance(value, Output):
            if isinstance(argument, Name) and self._is_word(argument.text.lower()):
                return argument.text
            message = f"{quoted(argument.span.text)} is an output, not a value"
            raise Mistake("bad-value", message, help=f"continue from it with `from {argument.span.text}`")
        self.unknown |= value is UNKNOWN
        return value

    def _is_word(self, word: str) -> bool:
        return word in self.signature.by_word or word in self.signature.flags

    def _option(self, option: Option) -> None:
        parameter = self.signature.by_key.get(option.key.text.lower())
        if not parameter:
            raise self._unknown_option(option)
        self._assign(parameter, self._value(option.value), option.value)

    def _bare(self, argument: Argument, previous: Any) -> Any:
        """Binds an argument that has no name. Returns its word, which is the next one's `previous`."""
        signature, value = self.signature, self._value(argument)
        if value is UNKNOWN:
            self.lost_position = True
            return None
        # `leaky_relu(0.1)` is `leaky_relu 0.1`.
        is_simple_call = isinstance(value, Applied) and len(value.arguments) == 1 and not value.options
        if is_simple_call and (parameter := signature.following.get(value.name.lower())):
            self._assign(parameter, value.arguments[0], argument)
            value = value.name
        word = value.lower() if isinstance(value, str) else None
        if word in signature.by_word:
            self._assign(signature.by_word[word], value, argument)
        elif word in signature.flags:
            self._assign(signature.flags[word], True, argument)
        elif not word and previous in signature.following:
            self._assign(signature.following[previous], value, argument)
        else:
            free = next((p for p in signature.positional if p.name not in self.values), None)
            fits = word and free and free.type.convert(value)
            if word and not fits and (not free or is_undefined(argument, value, self.scope)):
                raise self._unknown_word(argument, word, free)
            if self.lost_position:
                return None
            if not free:
                message = f"`{self.word}` has no use for {quoted(argument.span.text)}"
                raise Mistake("extra-argument", message, help=self._form())
            self._assign(free, value, argument)
        return word

    def _assign(self, parameter: Parameter, value: Any, argument: Argument) -> None:
        if parameter.name in self.values:
            first = self.spans.get(parameter.name)
            notes = [Note("first given here", first)] if first else []
            message = f"the {parameter.spelling} is given twice"
            raise Mistake("duplicate", message, help="keep one of them", notes=notes)
        self.values[parameter.name], self.spans[parameter.name] = UNKNOWN, argument.span
        if value is UNKNOWN:
            return
        try:
            self.values[parameter.name] = parameter.type.read(value, parameter.spelling)
        except Mistake as error:
            raise self._explain(error, parameter, value, argument) from None

    def _explain(self, error: Mistake, parameter: Parameter, value: Any, argument: Argument) -> Mistake:
        words = parameter.type.words
        named = argument.callee if isinstance(argument, Group) and argument.callee else argument
        binding = self.scope.find(argument.text) if isinstance(argument, Name) else None
        if binding and binding.span:
            error.notes = (Note(f"`{argument.span.text}` is {write_value(value)[:40]}", binding.span),)
            binding.value = UNKNOWN  # One error is enough, however often the name is used.
        elif words and isinstance(value, str | Applied) and named.span.text.lower() not in words:
            message = f"{quoted(named.span.text)} is not a known {parameter.spelling}"
            known = [*words, *constant_names(self.scope)]
            return unknown_word("unknown-word", message, named.span, known, error.help)
        elif is_undefined(argument, value, self.scope) and parameter.type is not BOOLEAN:
            return unknown_name(argument.span, self.scope)
        elif type(value) is tuple and len(self.signature.required) > 1:
            error.help += f"; the form is `{usage(self.word, self.signature)}`"
        elif isinstance(argument, Group) and type(value) is float and "whole" in error.help:
            error.help += "; `//` and `round(…)` give one"
        return error

    def _form(self) -> str:
        options = [f"{p.spelling}=" for p in self.signature.parameters if not p.bare]
        more = f", then {quoted_list(options[:8], 'and')}{' …' * (len(options) > 8)}" if options else ""
        return f"the form is `{usage(self.word, self.signature)}`{more}"

    def _missing(self, parameter: Parameter) -> Mistake:
        message = f"`{self.word}` needs its {parameter.spelling}"
        help = f"give {parameter.type.description}, as in `{usage(self.word, self.signature)}`"
        return Mistake("missing-argument", message, help=help)

    def _unknown_word(self, argument: Argument, word: str, free: Parameter | None) -> Mistake:
        signature, span = self.signature, argument.span
        if word in signature.by_key:
            help = f"write `{word}=…`, with {signature.by_key[word].type.description}"
            return Mistake("unknown-word", f"`{word}` needs `=` and a value", help=help)
        message = f"{quoted(word)} means nothing to `{self.word}`"
        if word in ("batchnorm", "batch_norm") and "bn" in signature.flags:
            fix = Fix.replace(span, "; batchnorm", certain=False)
            help = "after the activation, write `; batchnorm`; `bn` would put it before"
            return Mistake("unknown-word", message, help=help, fixes=[fix])
        known = [*signature.by_word, *signature.flags, *constant_names(self.scope)]
        error = unknown_word("unknown-word", message, span, known, self._form())
        if free and free.required and not any(self._is_word(fix.edits[0].text) for fix in error.fixes):
            return unknown_name(span, self.scope)
        return error

    def _unknown_option(self, option: Option) -> Mistake:
        key = option.key.text.lower()
        message = f"`{self.word}` has no option {quoted(option.key.text)}"
        if key in _OPTION_HINTS:
            return Mistake("unknown-option", message, option.key.span, help=_OPTION_HINTS[key])
        known = [p.spelling for p in self.signature.parameters]
        error = unknown_word("unknown-option", message, option.key.span, known, self._form())
        if error.fixes:
            return error
        return unknown_word("unknown-option", message, option.key.span, self.signature.by_key, self._form())
