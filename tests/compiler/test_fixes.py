"""`check --fix` keeps a spec's meaning, and brings no new error."""

import random
import re

import pytest

import cnnspec
from cnnspec.compiler.editing import fix
from cnnspec.compiler.spec import Options
from tests.language.fuzzing import SEEDS, meaning, mutated

MENDED = """
let width = 4; dense widht | let width = 4; dense width
let n = 2 * 16; dense n | let n = (2 * 16); dense n
dense 3; train { validation 0,2; epoch 3 } | dense 3; train { validation 0.2; epochs 3 }
conv 8 3 rleu; dense 0; Conv2D(3, 8, 3) | conv 8 3 relu; dense 0; Conv2D(3, 8, 3)
dropuot 0.5; poool max 2; flaten; dens 3 logsoftmax | dropout 0.5; pool max 2; flatten; dense 3 log_softmax
"""
LEFT = """
x = relu
x = relu; conv 3 3 same; add x
x = Conv2D(8, 3)(x)
c1 = conv 8 3; c1
conv 8 3; stride=2
Conv1D(8, 3)
conv3d 8 3
input 9x2; MaxPooling2D()
input 8x8x1; reshape 64x1; dense 0; conv2d 4 3
Conv2D(32, 3, 3)
layers.Dense(10)
conv 8 3 relu batchnorm
convT 8 3
conv 8 3 relu5
conv 8 3 sellu6
conv 8 3 lrelu
conv 8 3 geglu
conv 8 3 tan
conv 8 3 atanh
dense 3 softmin
dense 3; train { optimizer asgd }
relu as skip_a; relu; add skip_b
relu as skip; relu; add skips
let k = 3; conv 8 K
relu as first; relu; add frist; relu as frist
let k = 3; conv 8 k*k
for i in 1-3 { relu }
pool max 4 / 2
rescale (1, 0,5, 2, 3)
cnov 8 3; pool max 99
"""


def fixed(text):
    return fix(cnnspec.check(text).spec, Options())[0].spec.main.source.text


def errors(text):
    return {(d.line, d.code, d.message) for d in cnnspec.check(text).diagnostics if d.severity == "error"}


@pytest.mark.parametrize(("before", "after"), [line.split(" | ") for line in MENDED.strip().splitlines()])
def test_what_has_one_reading_is_mended(before, after):
    assert fixed(before) == after


@pytest.mark.parametrize("text", LEFT.strip().splitlines())
def test_what_could_mean_something_else_is_left(text):
    assert errors(text) and fixed(text) == text


def with_a_typo(text, chance):
    word = chance.choice(list(re.finditer("[a-z_]{3,}", text)))
    at = chance.randrange(word.start(), word.end() - 1)
    first, second = text[at : at + 2]
    typos = [second + first, second, first + first + second, chance.choice("aelnrs") + second]
    return text[:at] + chance.choice(typos) + text[at + 2 :]


def test_no_damaged_spec_gains_an_error():
    chance, mended = random.Random(0), 0
    for seed in range(150):
        before = with_a_typo(mutated(seed) + "\nrelu", chance)
        after = fixed(before)
        mended += errors(after) != errors(before)
        assert errors(after) <= errors(before), before
    assert mended > 30


def test_a_mended_typo_gives_the_spec_back():
    chance, mended = random.Random(0), 0
    sound = [text for text in (re.sub("#.*", "", seed) for seed in SEEDS) if cnnspec.check(text).ok]
    for _ in range(200):
        broken = with_a_typo(text := chance.choice(sound), chance)
        if (after := fixed(broken)) != broken:
            mended += 1
            # A block that was misspelt where it is defined gives its layers other paths.
            ours, theirs = (re.sub("path='.*?'", "", repr(meaning(cnnspec.check(x)))) for x in (after, text))
            assert ours == theirs, broken
    assert mended > 80
