"""Every request has an answer at every stage of typing, and the editor's words keep up with the language."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

from lsprotocol import types
from pygls.workspace import PositionCodec

import cnnspec
from cnnspec.compiler.expressions.evaluate import _FUNCTIONS
from cnnspec.compiler.vocabulary import BUDGETS
from cnnspec.editor.diagnostics import diagnostics
from cnnspec.editor.document import Document
from cnnspec.editor.keywords import STRUCTURES, meanings_at
from cnnspec.editor.places import Place
from cnnspec.editor.server import _REQUESTS
from cnnspec.layers import registry
from tests.editor.client import WHOLE

SPEC = """input 16x16x3 as first  # größe 😀
let w = (2 * max(2, 3))
block unit(n, step=1) {
  residual relu { conv(n, 3, same) stride=step init=normal(stddev=0.1) } as out
}
for n in w, 8 { unit n step=2 }
concat { branch { relu }; branch { pool max 1 } }
assert params < 2M
train { data "a b"; optimizer adam lr=1e-3 }
"""


def answer_everything(text, offset):
    document = Document("untitled:a", None, text, PositionCodec())
    position = types.Position(text.count("\n", 0, offset), offset - text.rfind("\n", 0, offset) - 1)
    context = SimpleNamespace(only=None, include_declaration=True)
    params = SimpleNamespace(position=position, range=WHOLE, context=context)
    return {method: answer(document, params) for method, (answer, _) in _REQUESTS.items()}


def test_typing_and_deleting_anywhere():
    chance = random.Random(0)
    assert cnnspec.check(SPEC).ok
    for cut in range(0, len(SPEC) + 1, 2):
        damaged = SPEC[:cut] + chance.choice(["", *'{}()="; \n#']) + SPEC[cut + chance.randrange(8) :]
        for text in (SPEC[:cut], damaged):
            colours = answer_everything(text, cut)[types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL].data
            assert min(colours, default=0) >= 0


def test_a_syntax_error_at_the_very_end_lies_inside_the_text():
    (diagnostic,) = diagnostics(Document("untitled:a", None, 'conv "😀)" (3', PositionCodec()))
    assert (diagnostic.range.start.character, diagnostic.range.end.character) == (11, 12)


def test_every_word_of_the_language_is_explained():
    assert set(STRUCTURES) == set(registry.STRUCTURE_WORDS)
    assert set(meanings_at(Place(words=("assert",)))) == set(BUDGETS)
    assert set(meanings_at(Place(words=("conv",), callee=""))) == {*_FUNCTIONS, "channels", "classes"}


def test_completion_comes_from_the_layer_class(monkeypatch):
    monkeypatch.setattr(registry, "_layers", registry.layer_words())

    @cnnspec.register_layer
    @dataclass(frozen=True)
    class Noise(cnnspec.Layer):
        """Adds noise."""

        word = "jitter"
        stddev: float = 0.1

        def lower(self, shape):
            return [cnnspec.Call("layers.GaussianNoise", {"stddev": self.stddev})]

    items = answer_everything("jitter ", 7)[types.TEXT_DOCUMENT_COMPLETION]
    assert [item.label for item in items] == ["stddev=", "as"]
    assert "Adds noise." in answer_everything("jitter", 1)[types.TEXT_DOCUMENT_HOVER].contents.value
