"""Matches a statement's arguments to the parameters of a layer or setting."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cnnspec.compiler.expressions.evaluate import Evaluator, constant_names, is_undefined, unknown_name
from cnnspec.compiler.expressions.scope import UNKNOWN, Scope
from cnnspec.compiler.fixes.keras_spellings import OPTION_HINTS, respell_option
from cnnspec.ir.graph import Output
from cnnspec.language.diagnostics import Edit, Fix, Mistake, Note
from cnnspec.language.literals import write_value
from cnnspec.language.source import Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Argument, Group, Name, Option, Stray
from cnnspec.layers.parameters import Parameter, Signature
from cnnspec.layers.values import BOOLEAN, Applied
from cnnspec.text import quoted, quoted_list

_MOST_MISTAKES = 8


class Bound(NamedTuple):
    values: dict[str, Any]
    spans: dict[str, Span]
    mistakes: list[Mistake]
    usable: bool
    """False after a mistake, here or in a value that was passed in."""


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
    """For one statement. Goes on after a mistake, so that each argument gets its say."""

    def __init__(self, word: str, signature: Signature, evaluator: Evaluator, scope: Scope) -> None:
        self.word, self.signature, self.evaluator, self.scope = word, signature, evaluator, scope
        self.values: dict[str, Any] = {}
        self.spans: dict[str, Span] = {}
        self.mistakes: list[Mistake] = []
        self.lost_place = False
        """After a bare argument that meant nothing, the places of the others are a guess."""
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
            except Mistake as mistake:
                mistake.span = (
                    mistake.span or (argument.value if isinstance(argument, Option) else argument).span
                )
                self.mistakes.append(mistake)
                self.lost_place |= mistake.code != "bad-value"
                if len(self.mistakes) == _MOST_MISTAKES:
                    break
        if not (self.mistakes or self.unknown):
            for parameter in self.signature.required:
                if parameter.name not in self.values:
                    self.mistakes.append(self._missing(parameter))
                    break
        return Bound(self.values, self.spans, self.mistakes, not (self.mistakes or self.unknown))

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
        signature, value = self.signature, self._value(argument)
        if value is UNKNOWN:
            self.lost_place = True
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
            if (
                word
                and not (free and free.type.convert(value))
                and (not free or self._undefined(argument, value))
            ):
                raise self._unknown_word(argument, word, free)
            if self.lost_place:
                return None
            if not free:
                message = f"`{self.word}` has no use for {quoted(argument.span.text)}"
                raise Mistake("extra-argument", message, help=self._form())
            self._assign(free, value, argument)
        return word

    def _undefined(self, argument: Argument, value: object) -> bool:
        return is_undefined(argument, value, self.scope)

    def _assign(self, parameter: Parameter, value: Any, argument: Argument) -> None:
        if parameter.name in self.values:
            notes = (
                [Note("first given here", self.spans[parameter.name])] if parameter.name in self.spans else []
            )
            message = f"the {parameter.spelling} is given twice"
            raise Mistake("duplicate", message, help="keep one of them", notes=notes)
        self.values[parameter.name], self.spans[parameter.name] = UNKNOWN, argument.span
        if value is UNKNOWN:
            return
        try:
            self.values[parameter.name] = parameter.type.read(value, parameter.spelling)
        except Mistake as mistake:
            raise self._explain(mistake, parameter, value, argument) from None

    def _explain(self, mistake: Mistake, parameter: Parameter, value: Any, argument: Argument) -> Mistake:
        words = parameter.type.words
        named = argument.callee if isinstance(argument, Group) and argument.callee else argument
        binding = self.scope.find(argument.text) if isinstance(argument, Name) else None
        if binding and binding.span:
            mistake.notes = (Note(f"`{argument.span.text}` is {write_value(value)[:40]}", binding.span),)
            binding.value = UNKNOWN  # One error is enough, however often the name is used.
        elif words and isinstance(value, str | Applied) and named.span.text.lower() not in words:
            message = f"{quoted(named.span.text)} is not a known {parameter.spelling}"
            known = [*words, *constant_names(self.scope)]
            return unknown_word("unknown-word", message, named.span, known, mistake.help)
        elif self._undefined(argument, value) and parameter.type is not BOOLEAN:
            return unknown_name(argument.span, self.scope)
        elif type(value) is tuple and len(self.signature.required) > 1:
            mistake.help += f"; the form is `{usage(self.word, self.signature)}`"
        elif isinstance(argument, Group) and type(value) is float and "whole" in mistake.help:
            mistake.help += "; `//` and `round(…)` give one"
        return mistake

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
            message = f"`{word}` needs `=` and a value"
            return Mistake(
                "unknown-word",
                message,
                help=f"write `{word}=…`, with {signature.by_key[word].type.description}",
            )
        message = f"{quoted(word)} means nothing to `{self.word}`"
        if word in ("batchnorm", "batch_norm") and "bn" in signature.flags:
            # `bn` comes before the activation, wherever it is written.
            fix = Fix.replace(span, "bn", certain="activation" not in self.values)
            return Mistake("unknown-word", message, help="write `bn`", fixes=[fix])
        known = [*signature.by_word, *signature.flags, *constant_names(self.scope)]
        mistake = unknown_word("unknown-word", message, span, known, self._form())
        if free and free.required and not any(self._is_word(fix.edits[0].text) for fix in mistake.fixes):
            return unknown_name(span, self.scope)
        return mistake

    def _unknown_option(self, option: Option) -> Mistake:
        key = option.key.text.lower()
        message = f"`{self.word}` has no option {quoted(option.key.text)}"
        if (text := respell_option(option)) and text.split("=")[0] in self.signature.by_key:
            fix = Fix(f"write `{text}`", (Edit(option.span, text),), certain=True)
            return Mistake("unknown-option", message, option.key.span, help=fix.title, fixes=[fix])
        if key in OPTION_HINTS:
            return Mistake("unknown-option", message, option.key.span, help=OPTION_HINTS[key])
        known = [p.spelling for p in self.signature.parameters]
        mistake = unknown_word("unknown-option", message, option.key.span, known, self._form())
        if mistake.fixes:
            return mistake
        return unknown_word("unknown-option", message, option.key.span, self.signature.by_key, self._form())
