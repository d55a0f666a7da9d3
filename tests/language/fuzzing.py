"""Texts near real specs, and what must hold for every text.

Run: python -m tests.language.fuzzing 100000
"""

import json
import random
import re
import sys
from contextlib import suppress
from pathlib import Path

import cnnspec
from cnnspec.compiler.check import read_header
from cnnspec.compiler.editing import annotated_text, fix, format_text
from cnnspec.compiler.lower import lower
from cnnspec.compiler.resolve import resolved_text
from cnnspec.compiler.spec import Options
from cnnspec.compiler.vocabulary import keywords
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source
from cnnspec.layers.registry import BUILT_IN
from cnnspec.tasks.classification.head import head_errors

SEEDS = [
    *(path.read_text("utf-8") for path in sorted((Path(__file__).parents[2] / "specs").glob("*-small.cnn"))),
    *(example for kind in BUILT_IN for example in kind.examples),
    "let k = 3x3 # c\nlet a = relu\nblock b(n, s=(n - 1)) "
    "{ residual a { conv n k same stride=s } as y }\nb(2)\na",
    "relu as x; for w in 1, (2 ** 2) { from x; repeat w { dense w } }\nassert macs <= 2M",
    'dense classes\ntrain { data "a b"; optimizer sgd lr=.1 nesterov\n'
    "schedule cosine; early_stop 2 }\naugment { flip }",
]
WORDS = sorted(keywords())
SIGNS = [
    *"{}(),;=#\n\r\t\"'“”<>+-*/%.×\\\ufeff\x00é²٣",
    "**",
    "//",
    "{ }",
    "()",
    "as",
    "x",
    "w",
    "input",
    "channels",
]
NUMBERS = [
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "9999",
    "1e15",
    "1e999",
    "1e999k",
    "1e-400",
    "1/0",
    "3x3",
    "0x0",
    "2x2x2x2x2",
]


def mutated(seed):
    chance = random.Random(seed)
    pieces = re.findall(r"\w+|\W", chance.choice(SEEDS))
    for _ in range(chance.choice([1, 1, 2, 3, 6])):
        at = chance.randrange(len(pieces) + 1)
        new = chance.choice(chance.choice([WORDS, SIGNS, NUMBERS, pieces or SIGNS, [""]]))
        pieces[at : at + chance.choice([0, 1, 1, 2])] = [chance.choice(["{}", " {} "]).format(new)]
    return "".join(pieces)


def comments(text):
    return [span.text.rstrip() for span in parse_source(Source(text)).comments]


def meaning(result):
    if result.network:
        return lower(result.network), result.network.train, result.network.augment
    return None


def exercise(text):
    result = cnnspec.check(text)
    assert result.ok != any(diagnostic.severity == "error" for diagnostic in result.diagnostics)
    assert all(diagnostic.help and diagnostic.render() for diagnostic in result.diagnostics)
    json.dumps(result.to_json(), allow_nan=False)
    fix(result.spec, Options())
    with suppress(cnnspec.SpecError):
        read_header(text)
    if network := result.network:
        network.summary()
        assert all(error.render() for error in head_errors(network, 10))
        assert meaning(cnnspec.check(resolved_text(network, network.train, network.augment))) == meaning(
            result
        )
    if not result.spec.main.diagnostics:
        neat = format_text(text)
        assert format_text(neat) == neat
        assert comments(neat) == comments(text)
        assert (
            meaning(cnnspec.check(neat)) == meaning(cnnspec.check(annotated_text(result))) == meaning(result)
        )


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        try:
            exercise(mutated(seed))
        except Exception:
            print(f"seed {seed}: {mutated(seed)!r}")
            raise
