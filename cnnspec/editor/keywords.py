"""The language's words that may stand at a place. Completion lists them; hover and colours look one up."""

import inspect
from typing import Literal, NamedTuple

from cnnspec.backbones.catalog import BackboneOptions
from cnnspec.compiler.binding import usage
from cnnspec.compiler.settings.forms import Form
from cnnspec.compiler.settings.reading import FORMS
from cnnspec.editor.places import Place
from cnnspec.language.literals import write_value
from cnnspec.layers.activations import OWNERS, Activated, Activation
from cnnspec.layers.joins import Join
from cnnspec.layers.parameters import Parameter, Signature, signature_of
from cnnspec.layers.registry import Entry, layer_words
from cnnspec.layers.values import BOOLEAN
from cnnspec.layers.weight_options import CONSTRAINTS, INITIALIZERS

Kind = Literal["keyword", "layer", "setting", "option", "value", "function", "variable"]


class Meaning(NamedTuple):
    """What completion and hover show for a word."""

    kind: Kind
    form: str
    """How it is written."""
    text: str
    """Markdown."""


Meanings = dict[str, Meaning]
"""Meanings by word. An option's word ends with `=`."""

STRUCTURES: Meanings = {
    form.split()[0]: Meaning("keyword", form, text)
    for form, text in {
        "input SHAPE": "One sample's shape, channels last: `32x32x3`, `200x4` or `784`.",
        "let NAME = VALUE": "A constant. `--set NAME=VALUE` overrides one at the top level.",
        "repeat COUNT { … }": "Runs the body several times, with fresh weights each time.",
        "for NAME in VALUE, … { … }": "Runs the body once for each value, with fresh weights each time.",
        "block NAME(a, b=1) { … }": "Defines a piece that is called like a layer.",
        'use "FILE"': "Brings in another spec's statements. The path is relative to this file.",
        "residual [ACTIVATION] { … }": "Adds the input, projected if need be, to the body's output.",
        "backbone NAME [frozen] [tune=N]": "A pretrained network, up to its last feature map.",
        "frozen { … }": "Training leaves these layers as they are, with their statistics.",
        "branch { … }": "One of the parallel paths of a `concat`, `add` or `multiply`.",
        "as NAME": "Names the current output.",
        "from NAME": "Continues from a named output.",
        "assert params|macs|memory < LIMIT": "A budget that fails `check`.",
        "augment { … }": "Random changes to each sample, in training only.",
        "train { … }": "How to train. Each setting is also a flag of `cnnspec train`.",
    }.items()
}
_BUDGETS = {
    "params": Meaning("value", "params", "All the network's parameters."),
    "macs": Meaning("value", "macs", "Multiply-adds for one sample."),
    "memory": Meaning("value", "memory", "Estimated bytes to train at the spec's batch size."),
    "size": Meaning("value", "size", "Estimated bytes of `model.onnx`."),
    "int8_size": Meaning("value", "int8_size", "Estimated bytes of the ONNX file from `export --int8`."),
}
_NUMBERS = {
    "channels": Meaning("variable", "channels", "The channel count that comes into this statement."),
    "classes": Meaning("variable", "classes", "The data's number of classes; 10 until the data is known."),
}
_FUNCTIONS = {
    "min": Meaning("function", "min(a, b, …)", "The smallest."),
    "max": Meaning("function", "max(a, b, …)", "The largest."),
    "round": Meaning("function", "round(a)", "The nearest whole number; a half goes up."),
    "floor": Meaning("function", "floor(a)", "Rounds down."),
    "ceil": Meaning("function", "ceil(a)", "Rounds up."),
}
_INPUT = {"input": Meaning("variable", "input", "The network's input.")}
_IN = {"in": STRUCTURES["for"]}
_AS = {"as": STRUCTURES["as"]}


def is_join(keyword: str) -> bool:
    return keyword in layer_words() and issubclass(layer_words()[keyword].kind, Join)


def takes_outputs(place: Place) -> bool:
    return place.keyword == "from" or is_join(place.keyword)


def meanings_at(place: Place) -> Meanings:
    keyword = place.keyword
    if not keyword:
        return _statements(place.body)
    if place.is_new_name or keyword in ("use", "data", "group", "weights"):
        return {}
    if place.callee and (called := {**INITIALIZERS, **CONSTRAINTS}.get(place.callee)):
        inner = Signature(*(Parameter(name, type) for name, type in called[1].items()))
        return _arguments(inner, place.key)
    if place.callee is not None and place.callee != keyword:
        return _NUMBERS | _FUNCTIONS
    if place.body in FORMS:
        return _setting_arguments(place)
    if takes_outputs(place):
        return _INPUT | _AS
    if len(place.words) == 1 and keyword == "assert":
        return _BUDGETS
    if len(place.words) == 2 and keyword == "for":
        return _IN
    if signature := signature_at(place):
        return _arguments(signature, place.key) | ({} if place.key else _AS)
    return _NUMBERS | (_AS if keyword == "input" or keyword not in STRUCTURES else {})


def signature_at(place: Place) -> Signature | None:
    """The signature of the layer or setting whose arguments the place is among."""
    if place.body in FORMS:
        form = FORMS[place.body].get(place.keyword)
        if form and form.choices:
            return form.choices.get(place.words[1].lower()) if len(place.words) > 1 else None
        return form.signature if form else None
    if place.keyword == "backbone":
        return signature_of(BackboneOptions)
    if place.keyword == "residual":
        return signature_of(Activated)
    entry = layer_words().get(place.keyword)
    return _layer_signature(entry) if entry else None


def _layer_signature(entry: Entry) -> Signature:
    free = [p for p in signature_of(entry.kind).parameters if p.name not in entry.preset]
    if entry.kind is Activation and entry.preset:
        # The activations share one class, but `slope` is only for `leaky_relu`.
        free = [p for p in free if OWNERS[p.name] == entry.preset["function"]]
    return Signature(*free)


def _statements(body: str) -> Meanings:
    if body in FORMS:
        return {word: _setting(word, form) for word, form in FORMS[body].items()}
    if is_join(body):
        return {"branch": STRUCTURES["branch"]} | _AS
    elsewhere = ("branch", "input", "use", "assert", "augment", "train") if body else ("branch",)
    layers = {word: _layer(word, entry) for word, entry in layer_words().items()}
    return layers | {word: meaning for word, meaning in STRUCTURES.items() if word not in elsewhere}


def _setting(word: str, form: Form) -> Meaning:
    return Meaning("setting", f"{word} NAME" if form.choices else usage(word, form.signature), form.help)


def _layer(word: str, entry: Entry) -> Meaning:
    about = inspect.cleandoc(entry.kind.__doc__ or "")
    if issubclass(entry.kind, Join):
        return Meaning("layer", f"{word} NAME…\n{word} {{ branch {{ … }}; branch {{ … }} }}", about)
    if entry.preset:
        return Meaning("layer", word, about)
    signature = _layer_signature(entry)
    listed = [f"- `{p.spelling}{'' if p.bare else '='}`: {_about(p)}" for p in signature.parameters]
    return Meaning("layer", usage(word, signature), "\n".join([about, "", *listed]).strip())


def _setting_arguments(place: Place) -> Meanings:
    form = FORMS[place.body].get(place.keyword)
    if form and form.choices and len(place.words) == 1:
        return {
            name: Meaning("value", " ".join([name, *(f"{p.spelling}=" for p in own.parameters)]), form.help)
            for name, own in form.choices.items()
        }
    signature = signature_at(place)
    return _arguments(signature, place.key) if signature else {}


def _arguments(signature: Signature, key: str) -> Meanings:
    if key:
        parameter = signature.by_key.get(key)
        if parameter and parameter.type is BOOLEAN:
            return {word: _value(parameter, word) for word in ("true", "false")}
        if parameter and parameter.type.words:
            return {word: _value(parameter, word) for word in parameter.type.words}
        return _NUMBERS
    found = {word: _value(p, word) for word, p in signature.by_word.items()}
    found |= {word: _value(p, "true") for word, p in signature.flags.items()}
    found |= {f"{key}=": _option(p) for key, p in signature.by_key.items()}
    return found | (_NUMBERS if signature.positional else {})


def _option(parameter: Parameter) -> Meaning:
    text = f"{_about(parameter)}\n\nTakes {parameter.type.description}."
    return Meaning("option", f"{parameter.spelling}=…", text.strip())


def _value(parameter: Parameter, word: str) -> Meaning:
    return Meaning("value", f"{parameter.spelling}={word}", _about(parameter))


def _about(parameter: Parameter) -> str:
    default = "" if parameter.default in (None, False) else f"(default `{write_value(parameter.default)}`)"
    return f"{parameter.doc} {default}".strip()
