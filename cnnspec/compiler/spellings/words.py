"""Makes arguments that nobody wrote, and writes a statement in the canonical way."""

from collections.abc import Sequence

from cnnspec.compiler.expressions.scope import Scope
from cnnspec.language.literals import read_atom, write_value
from cnnspec.language.source import Span
from cnnspec.language.syntax import Argument, Constant, Group, Name, Operation, Option
from cnnspec.layers.parameters import Signature


def made(text: str, span: Span) -> list[Argument]:
    """From words such as `max 2 stride=1`. A word is a text, and so never a user's constant."""

    def value(word: str) -> Argument:
        if word.isidentifier() and word not in ("channels", "true", "false"):
            return Constant(word, span)
        return read_atom(word, span)

    pairs = (word.rpartition("=") for word in text.split())
    return [keyed(key, value(word)) if key else value(word) for key, _, word in pairs]


def keyed(key: str, value: Argument) -> Option:
    return Option(Name(key, value.span), value, value.span)


def literal(argument: Argument | None) -> object:
    """A number, a size or a word, in lower case; None for what must be evaluated."""
    if isinstance(argument, Group) and not argument.callee:
        items = tuple(map(literal, argument.items))
        return items if all(type(item) is int for item in items) else None
    value = argument.text if isinstance(argument, Name) else getattr(argument, "value", None)
    return value.lower() if isinstance(value, str) else None if isinstance(argument, Option) else value


def _text(argument: Argument, scope: Scope) -> str:
    if isinstance(argument, Name):
        return argument.text
    if isinstance(argument, Operation):
        return f"({argument.span.text})"
    if isinstance(argument, Group) and isinstance(sides := literal(argument), tuple):
        return write_value(sides)
    if isinstance(argument, Constant) and isinstance(argument.value, str):
        return f'"{argument.value}"' if scope.find(argument.value) else write_value(argument.value)
    if isinstance(argument, Constant) and read_atom(argument.span.text, argument.span) != argument:
        return write_value(argument.value)
    return argument.span.text


def written(head: str, arguments: Sequence[Argument], signature: Signature, scope: Scope) -> str:
    """With our own names for the options, and none where a value can stand alone."""
    bare = [_text(argument, scope) for argument in arguments if not isinstance(argument, Option)]
    given = {
        getattr(signature.by_key.get(each.key.text.lower()), "spelling", each.key.text): _text(
            each.value, scope
        )
        for each in arguments
        if isinstance(each, Option)
    }
    by_position = [text for text in bare if text.lower() not in (*signature.by_word, *signature.flags)]
    for parameter in signature.positional[len(by_position) :]:
        if parameter.spelling not in given:
            break
        bare.append(given.pop(parameter.spelling))
    if head != "pool":  # Its mode comes first.
        bare.sort(key=lambda text: text.lower() in (*signature.by_word, *signature.flags))
    for key, text in list(given.items()):
        if key in signature.by_key and signature.by_word.get(text.lower()) == signature.by_key[key]:
            bare.append(given.pop(key))
    return " ".join([head, *bare, *(f"{key}={text}" for key, text in given.items())])
