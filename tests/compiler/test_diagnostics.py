"""Each case is a spec with «» around the place of its one diagnostic."""

import re

import pytest

import cnnspec
from cnnspec.compiler.editing import fix
from cnnspec.compiler.spec import Options
from cnnspec.language.diagnostics import apply_edits
from cnnspec.tasks.binding import augment_errors
from cnnspec.tasks.classification.head import head_errors
from cnnspec.tasks.classification.task import Classification

ERRORS = """
unknown-setting | but differs | dense 3; augment { «random_resized_crop» }
unknown-word | but differs | dense 3; train { schedule «multistep» }
unknown-statement | `conv` | «cnov» 32 3 relu; pool max 99
unknown-statement | the outputs differ | conv 8 3; «lrn»
unknown-statement | but differs | «ReflectionPad2d»(1)
unknown-statement | `let` | «lett» w = 3; conv w 3; dense w
unknown-statement | `block` | «blok» b(n) { dense n }; b 3
unknown-statement | `unit` | block unit { relu }; «unti»
unknown-statement | `conv` | block idle { «cnov» 3 3 }; dense 3
unknown-statement | `repeat` | «loop» 3 { relu }
unknown-word | `relu` | repeat 5 { conv 3 3 «rleu» }
unknown-word | `relu` | repeat 0 { conv 3 3 «rleu» }; dense 3
unknown-word | `global` | pool «globl» avg
unknown-word | `he_normal` | conv 3 3 init=«he_norml»
unknown-word | `adam` | dense 3; train { optimizer «adma» }
unknown-option | `stride` | conv 3 3 «strid»=2
unknown-option | `momentum` | dense 3; train { optimizer sgd «momentun»=0.9 }
unknown-name | `width` | let width = 3; conv «widht» 3
syntax | add a `)` | conv 8 max(1, 2) stride=«(»2
syntax | add a `)` | conv ")" «(»3
syntax | remove it | conv "(" «)»
syntax | (1e999/1e999) | dropout «1e999/1e999»
duplicate | keep one | conv 8 3 init=normal(stddev=1, «stddev=2»)
extra-argument | the form is | conv 8 3 «leaky_relu(0.1, cap=3)»
unknown-name | `width` | let width = 3; conv (2 * «widht») 3
unknown-name | `relu` | let act = «rleu»; conv 3 3 act; act
unknown-name | `skip` | relu as skip; add «skp»
unknown-name | let w | repeat 1 { let w = 3 }; dense «w»
unknown-name | as NAME | block b { relu as inner }; b; add «inner»
missing-argument | FILTERS KERNEL | «conv 32 relu»
missing-argument | pool max 2 | «pool max»
missing-argument | b(n) | block b(n) { dense n }; «b»
extra-argument | dense UNITS | dense 3 «4»
bad-value | below 1 | dropout «1»
bad-value | whole number | let w = 0; conv «w» 3; conv w 3
bad-value | round | dense «(10 / 3)»
bad-value | another initializer | dense 3 bias_init=«orthogonal»
bad-value | from 0 to 1 | dense 3 constraint=«max_norm(3, axis=2)»
bad-value | groups=channels | dwconv 3 stride=«1x2»
bad-value | leave out the batch | input «1x8x8x8x3»; relu
duplicate | keep one | conv 3 3 relu «tanh»
duplicate | rename | let w = 1; let «w» = 2; dense w
duplicate | another name | block «conv» { relu }; dense 3
duplicate | keep one | dense 3; train { epochs 1; «epochs 2» }
conflict | keep one | conv 3 3 stride=2 dilation=«2»
conflict | bias=true | «conv 3 3 bn bias_l2=0.1»
conflict | remove | dense 3; train { «early_stop»; validation 0 }
conflict | keep one | dense 3; train { optimizer adam clipnorm=1 clipvalue=«1» }
misplaced | above | relu; «input 8x8x1»
misplaced | top level | repeat 1 { relu; «train» { epochs 1 } }
misplaced | train { folds 3 } | dense 3; «folds» 3
misplaced | branch | concat { «conv» 3 3 }
syntax | `)` | let w = «(»3 +; conv w 3; dense w
syntax | `}` | repeat 2 «{» relu; train { epochs 1 }
syntax | remove | relu «}»
syntax | quote | relu; train { data «"»a }; dense 3
syntax | stride=2 | conv 3 3 stride«=»
syntax | `3x3` | conv 3 «3 x 3»
syntax | `0.5` | dropout «0,5»
syntax | `(2 * w)` | let w = 2; conv «2 * w» 3
syntax | `#` | «//» a comment
syntax | ; pool | conv 3 3 relu «pool» max 2
syntax | let w | «w» = 3; dense 3
window-too-large | at least 3x3 | input 2x2x1; crop «1»
rank-mismatch | channels | input 28x20; conv 3 «3x3»
needs-map | reshape 28x28x1 | input 784; «conv 3 3»
not-divisible | 1, 3 | conv 4 3 groups=«2»
reshape-mismatch | 3,072 | reshape «28x28x1»
shape-mismatch | same | «residual» { conv 8 3 }
shape-mismatch | residual | conv 8 3 same; «add input»
shape-mismatch | channels | «concat» { branch { }; branch { pool max 2 } }
softmax-one-unit | sigmoid | dense 1 «softmax»
over-budget | `dense` | dense 3; «assert params < 9219»; assert params <= 9219; assert macs == 9216
over-budget | batch | dense 3; «assert memory < 2MB»; train { batch 64 }
recursive-block | repeat | block a { b }; block b { «a» }; a
use-failed | folder= | use «"blocks.cnn"»; unit width
no-layers | conv 32 | «»let w = 3
"""
WARNINGS = """
softmax-inside | relu | «dense 8 softmax»; dense 3
softmax-inside | very end | conv 2 1 relu; «softmax»; flatten
dropout-after-output | before | dense 3 softmax; «dropout 0.5»
dropout-after-output | before | dense 3; «dropout 0.5»; softmax
linear-in-a-row | relu | «dense 8»; dropout 0.5; dense 3
linear-in-a-row | relu | «conv 8 3»; conv 8 3 relu
channels-first | 32x32x3 | input «3x32x32»; conv 8 3
unused-name | remove | let «w» = 3; dense 3
unused-name | remove | relu as «x»; dense 3
unused-name | remove | block «b» { relu }; dense 3
unused-branch | join | relu as x; conv 3 3 relu; «tanh»; from x; dense 3
broadcast | residual | conv 1 1 relu; «add input»
huge-dense | 4,224 | input 64x64x3; conv 32 3 relu; «dense 128 relu»; dense 3
"""
FOR_TEN_CLASSES = """
wrong-classes | `classes` | dense «100» softmax
wrong-classes | `classes` | conv «7» 1; pool global avg; softmax
not-a-classifier | softmax | dense 10 «relu»
not-a-classifier | softmax | dense 10 «sigmoid»
not-a-classifier | dense classes | «conv 10 3»
not-a-classifier | very end | conv 10 32 softmax; «flatten»
not-a-classifier | very end | dense 10 softmax; «dropout 0.1»
bad-augment | remove | input 9x2; dense 10; augment { flip; «rotate 5» }
bad-augment | flatten | input 9; dense 10; augment { noise 0.1; «shift 1» }
"""


def cases(table):
    rows = [line.split(" | ") for line in table.strip().splitlines()]
    return pytest.mark.parametrize(("code", "help", "marked"), rows, ids=[row[2] for row in rows])


def unmarked(marked):
    return re.sub("[«»]", "", marked)


def assert_one(found, severity, code, help, marked):
    place = marked.index("«"), marked.index("»") - 1
    assert [(d.severity, d.code, (d.span.start, d.span.end)) for d in found] == [(severity, code, place)]
    assert help in found[0].help


@cases(ERRORS)
def test_each_error_is_reported_once(code, help, marked):
    assert_one(cnnspec.check(unmarked(marked)).diagnostics, "error", code, help, marked)


@cases(WARNINGS)
def test_warnings(code, help, marked):
    assert_one(cnnspec.parse(unmarked(marked)).diagnostics, "warning", code, help, marked)


@cases(FOR_TEN_CLASSES)
def test_what_does_not_suit_the_data(code, help, marked):
    network = cnnspec.parse(unmarked(marked))
    assert_one(
        [*augment_errors(network, network.augment), *head_errors(network, 10)], "error", code, help, marked
    )


@pytest.mark.parametrize(
    ("text", "classes", "head"),
    [
        *[("dense 3 softmax", 3, "softmax"), ("dense 3; softmax", 3, "softmax"), ("dense 3", 3, "logits")],
        *[("dense 1 sigmoid", 2, "sigmoid"), ("dense 1", 2, "logits"), ("dense 3 log_softmax", 3, "logits")],
        ("conv 3 1 relu; pool global avg", 3, "logits"),
    ],
)
def test_heads(text, classes, head):
    network = cnnspec.parse(text)
    assert not head_errors(network, classes) and Classification(()).for_network(network).head == head


@pytest.mark.parametrize(
    "text",
    [
        "conv 8 1x7; conv 8 7x1 relu",
        "dwconv 3; conv 8 1 relu",
        "conv 8 1 bn; conv 48 1 bn relu",
        "conv 3 1 softmax; multiply input; dense 3",
        "dense 64 relu; dropout 0.5",
        "input 2x128x1; conv 4 1x3",
        "as x; repeat 2 { conv 3 3 same relu; add x as x }",
        "let _spare = 1; for i in 1, 2 { relu }",
    ],
)
def test_no_warning_for_what_is_meant(text):
    assert cnnspec.parse(text).diagnostics == ()


def test_every_error_in_one_run():
    text = "conv 3 99\ncnov 3 3\nconv (3 +\nconv 3 3 rleu strid=2\ndense 0\ntrain { epoch 1 }"
    assert [error.line for error in cnnspec.check(text).diagnostics] == [1, 2, 3, 4, 4, 5, 6]


def test_the_unclosed_brace_is_found_by_its_indentation():
    (error,) = cnnspec.check("block b {\n  residual {\n    relu\n}\nb\n").diagnostics
    assert error.line == 2


TINY = "input 32x32x3\nconv 8 3 relu\npool max 2\nconv 8 3 relu; pool max 2\npool max 2\nconv 64 5x5 relu\n"


def test_a_window_that_does_not_fit():
    (error,) = cnnspec.check(TINY, name="tiny.cnn").diagnostics
    assert error.render().splitlines() == [
        "error[window-too-large]: a 5x5 kernel does not fit a 3x3 input",
        " --> tiny.cnn:6:9",
        "  |",
        "6 | conv 64 5x5 relu",
        "  |         ^^^ the input here is 3x3x8 (32 → 30 → 15 → 13 → 6 → 3)",
        "  = help: add `same`, use a kernel of at most 3x3, or an input of at least 46x46",
    ]
    assert [cnnspec.check(apply_edits(TINY, change.edits)).ok for change in error.fixes] == [True] * 3
    assert not cnnspec.check(TINY.replace("32x32", "45x45")).ok


def test_a_fix_that_only_moves_the_error_is_not_offered():
    (error,) = cnnspec.check(TINY + "pool max 2").diagnostics
    assert error.help == "add `same`, or use an input of at least 54x54"


def test_an_error_in_a_block_points_at_the_call_too():
    (error,) = cnnspec.check("block b(k) {\n  conv 8 k relu\n}\nb 3\nb 40").diagnostics
    assert (error.line, [note.span.line for note in error.notes]) == (2, [5])
    assert "5 | b 40\n  | ---- in this call of `b`" in error.render()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "cnov 8 3 rleu strid=2 # rleu\r\ndense 3 sofmax",
            "conv 8 3 relu stride=2 # rleu\r\ndense 3 softmax",
        ),
        ("let w = 4; dense w*w+1; dropout 0,5", "let w = 4; dense (w*w+1); dropout 0.5"),
        *[(text, text) for text in ("conv 3 99", "conv 3 3 telu", "relu as a1; add a2", "conv 8 3*3")],
    ],
)
def test_only_fixes_with_one_right_answer_are_applied(before, after):
    result, _ = fix(cnnspec.check(before).spec, Options())
    assert result.spec.main.source.text == after


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("too-large", "repeat 1000000000 { relu }"),
        ("too-large", "repeat 9999 { repeat 9999 { repeat 9999 { } } }"),
        ("too-large", "repeat 6000 { relu; relu }"),
        (
            "too-large",
            "block b0 { }\n" + "".join(f"block b{n + 1} {{ b{n}; b{n} }}\n" for n in range(40)) + "b40",
        ),
        ("too-large", "dense (9 ** 9 ** 9 ** 9)"),
        ("too-large", "dense " + "9" * 9000),
        ("too-large", "repeat 100 { upsample 2 }"),
        ("too-large", "relu\n" * 50_000),
        ("too-deep", "repeat 1 { " * 5000),
        ("too-deep", "dense " + "(" * 5000),
        ("too-deep", "dense (" + "-" * 5000 + "1)"),
        ("too-deep", "".join(f"block b{n} {{ b{n + 1} }}\n" for n in range(500)) + "block b500 { }; b0"),
        (
            "bad-value",
            "let a0 = 1\n" + "".join(f"let a{n + 1} = (a{n}, a{n})\n" for n in range(99)) + "dense a99",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_limits(code, text):
    assert [error.code for error in cnnspec.check(text).diagnostics] == [code]


def test_a_file_of_nonsense_is_cut_short():
    assert (
        len(cnnspec.check("zzz\n" * 9000).diagnostics) == len(cnnspec.check("(\n" * 9000).diagnostics) == 101
    )
