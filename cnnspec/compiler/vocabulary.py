"""Every word that means something in a spec."""

from cnnspec.backbones.catalog import BackboneOptions
from cnnspec.compiler.expressions.evaluate import BUILT_IN_NAMES
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, TRAIN_FORMS
from cnnspec.layers.parameters import Signature, signature_of
from cnnspec.layers.registry import STRUCTURE_WORDS, layer_words
from cnnspec.layers.weight_options import WORDS

BUDGETS = ("params", "macs", "memory", "size", "int8_size")


def _signatures() -> list[Signature]:
    forms = [*TRAIN_FORMS.values(), *AUGMENT_FORMS.values()]
    kinds = {entry.kind for entry in layer_words().values()}
    chosen = [signature for form in forms for signature in form.choices.values()]
    return [*map(signature_of, (*kinds, BackboneOptions)), *(form.signature for form in forms), *chosen]


def value_words() -> set[str]:
    """The words that a constant may stand for."""
    words = {*layer_words(), *WORDS, *(name for form in TRAIN_FORMS.values() for name in form.choices)}
    for signature in _signatures():
        words.update(signature.flags, *(parameter.type.words for parameter in signature.parameters))
    return words


def keywords() -> set[str]:
    """The words whose letter case does not matter."""
    others = {*STRUCTURE_WORDS, *TRAIN_FORMS, *AUGMENT_FORMS, *BUDGETS, *BUILT_IN_NAMES, "in"}
    return value_words().union(others, *(signature.by_key for signature in _signatures()))
