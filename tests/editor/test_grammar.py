"""The TextMate grammar knows exactly the language's words."""

import json
import re
from pathlib import Path

import pytest

from cnnspec.backbones.catalog import BackboneOptions
from cnnspec.compiler.settings.reading import FORMS
from cnnspec.compiler.vocabulary import BUDGETS
from cnnspec.layers.joins import Join
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.registry import BUILT_IN, STRUCTURE_WORDS

ROOT = Path(__file__).parents[2]
GRAMMAR = json.loads((ROOT / "grammars" / "cnnspec.tmLanguage.json").read_text(encoding="utf-8"))
RULES = GRAMMAR["repository"]


def words_of(rule):
    return set(re.search(r"\(\?i:([\w|]+)\)", rule["match"])[1].split("|"))


def bare_words(signatures):
    return {word for signature in signatures for word in (*signature.by_word, *signature.flags)}


def test_statements():
    assert words_of(RULES["layers"]) == {word for kind in BUILT_IN for word in kind.words()}
    assert words_of(RULES["structures"]) == set(STRUCTURE_WORDS)


def test_arguments():
    signatures = [signature_of(kind) for kind in (*BUILT_IN, BackboneOptions) if not issubclass(kind, Join)]
    assert words_of(RULES["values"]) == bare_words(signatures) | set(BUDGETS)


@pytest.mark.parametrize("block", FORMS)
def test_settings(block):
    *_, settings, _, values = RULES[block]["patterns"]
    forms = FORMS[block].values()
    signatures = [signature for form in forms for signature in (form.signature, *form.choices.values())]
    assert words_of(settings) == set(FORMS[block])
    assert words_of(values) == bare_words(signatures) | {name for form in forms for name in form.choices}


def test_a_layers_word_counts_only_at_the_start_of_a_statement():
    line = "CONV 8 3 relu; relu6; repeat 2 { pool max 2 }; convoy"
    assert re.findall(RULES["layers"]["match"], line) == ["CONV", "relu6", "pool"]


def test_the_vs_code_extension_names_this_grammar():
    manifest = json.loads((ROOT / "editors" / "vscode" / "package.json").read_text(encoding="utf-8"))
    assert manifest["contributes"]["grammars"][0]["scopeName"] == GRAMMAR["scopeName"]
