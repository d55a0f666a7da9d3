"""Hints, hover, completion and navigation, through a real client."""

from pathlib import Path

import pytest
from lsprotocol import types

from cnnspec.compiler.settings.forms import OPTIMIZERS, TRAIN_FORMS
from cnnspec.layers.registry import layer_words

SPECS = Path(__file__).parents[2] / "specs"
UNIT = "# Halves the map.\nblock unit(filters, step=2) {\n  conv filters 3 same relu stride=step\n}\n"


def test_hints_give_each_statements_shape_and_parameters(editor):
    assert editor.open("conv 32 3x3 relu; pool max 2; dense 10 softmax  # tiny").hinted() == (
        "conv 32 3x3 relu ‹→ 30x30x32 · 896 params (assuming input 32x32x3)›; pool max 2 ‹→ 15x15x32›; "
        "dense 10 softmax ‹→ 10 · 72,010 params · 72,906 in all›  # tiny"
    )


def test_hints_in_blocks_and_loops(editor):
    lines = editor.open(f"input 16x16x1\n{UNIT}repeat 3 {{ unit 1 }}\n").hinted().split("\n")
    assert lines[3].endswith("stride=step ‹→ 8x8x1 … 2x2x1 · 30 params in 3 runs›")
    assert lines[5] == "repeat 3 { unit 1 } ‹→ 2x2x1 · 30 params›"


def test_hints_stop_at_an_error_and_keep_to_the_range(editor):
    buffer = editor.open("input 8x8x1\nrelu\npool max 2\ncnov 8 3\nflatten")
    assert buffer.hinted() == "input 8x8x1\nrelu ‹→ 8x8x1›\npool max 2 ‹→ 4x4x1›\ncnov 8 3\nflatten"
    assert buffer.hinted(types.Range(types.Position(2, 0), types.Position(3, 0))).count("‹") == 1


def test_resnet50s_total(editor):
    assert "25,636,712 in all" in editor.open((SPECS / "resnet50.cnn").read_text()).hinted()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "co‸nv 32 3 relu",
            ["conv FILTERS KERNEL", "32x32x3 → 30x30x32 · 896 params", "777,600", "`stride=`"],
        ),
        ("den‸se 10", ["inserted flatten"]),
        ("conv 32 3 str‸ides=2", ["stride=…", "the window's step"]),
        ("conv(32, 3, SA‸ME)", ["padding=same"]),
        ("train {\n  optimizer sgd moment‸um=0.9 }", ["from 0 to 1"]),
        ("re‸peat 2 { relu }", ["fresh weights"]),
        ("dense cla‸sses", ["number of classes"]),
        (UNIT + "un‸it 8", ["block unit(filters, step=2)", "Halves the map.", "→ 16x16x8 · 224 params"]),
        ("let größe = 8\nconv (2 * grö‸ße) 3", ["let größe = 8"]),
    ],
)
def test_hover(editor, text, expected):
    shown = editor.open(text).at_cursor("hover").contents.value
    assert [part for part in expected if part not in shown] == []


@pytest.mark.parametrize("text", ["# co‸nv", "conv 3‸2 3", "cn‸ov", 'train { data "co‸nv" }', "relu  ‸  "])
def test_no_hover(editor, text):
    assert editor.open(text).at_cursor("hover") is None


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("‸", [*layer_words(), "input", "repeat"], ["branch", "epochs"]),
        (UNIT + "repeat 2 { ‸ }", ["unit", "conv"], ["train", "filters"]),
        (
            "conv 8 3 ‸",
            ["relu", "same", "bn", "stride=", "as"],
            ["strides=", "conv", "multiplier=", "slope="],
        ),
        ("conv 8 3 relu stride=2 ‸", ["same", "dilation="], ["tanh", "stride="]),
        ("let width = 8\nconv ‸\nlet later = 1", ["width", "channels"], ["later", "relu"]),
        ("conv 8 3 init=he‸", ["he_normal"], ["relu"]),
        ("conv 8 3 init=normal(‸", ["stddev="], ["stride="]),
        ("conv 8 3 bias=‸", ["true", "false"], ["same"]),
        ("conv (2 * ‸", ["channels", "round"], ["relu"]),
        ("pool ‸", ["max", "global"], ["relu"]),
        ("leaky_relu ‸", ["slope="], ["alpha=", "relu"]),
        ("block a(inner) { relu }\nblock b(own) {\n for w in 1, 2 {\n  conv ‸", ["own", "w"], ["inner"]),
        (UNIT + "unit 8 ‸", ["step="], ["relu"]),
        ("let n = 1\nrepeat 2 { relu as skip }\nadd ‸", ["skip", "input"], ["n"]),
        ("concat { ‸ }", ["branch"], ["conv"]),
        ("train\n{\n  ‸\n}", list(TRAIN_FORMS), ["conv", "flip"]),
        ("train { optimizer ‸ }", list(OPTIMIZERS), ["lr="]),
        ("train { optimizer sgd ‸ }", ["lr=", "nesterov"], ["beta_1="]),
        ("augment { flip ‸ }", ["vertical"], ["shift"]),
        ("assert ‸", ["params", "macs", "memory"], ["conv"]),
    ],
)
def test_completion(editor, text, offered, withheld):
    labels = {item.label for item in editor.open(text).at_cursor("completion")}
    assert (set(offered) - labels, labels & set(withheld)) == (set(), set())


@pytest.mark.parametrize("text", ["# co‸", "let ‸", "relu as ‸", "conv 3x‸", 'use "‸"'])
def test_no_completion(editor, text):
    assert not editor.open(text).at_cursor("completion")


def test_a_completion_replaces_what_was_typed(editor):
    buffer = editor.open("let größe😀 = 1; conv 8 3 str‸ relu")
    (item,) = [item for item in buffer.at_cursor("completion") if item.label == "stride="]
    assert buffer.edited([item.text_edit]) == "let größe😀 = 1; conv 8 3 stride= relu"


@pytest.mark.parametrize(
    "text",
    [
        "let »w = 8\nconv (2 * w‸) 3",
        "let w = 8\nblock b(»w) { conv ‸w 3 }\nb w",
        "u‸nit\nblock »unit { relu }",
        "block unit(»step=1) { pool max step }\nunit st‸ep=2",
        "for »w in 4, 8 { conv w‸ 3 }",
        "relu as »skip\ntanh\nadd sk‸ip",
    ],
)
def test_definition(editor, text):
    buffer = editor.open(text.replace("»", ""))
    assert buffer.offset(buffer.at_cursor("definition").range.start) == text.replace("‸", "").index("»")


def test_definition_in_a_used_file(editor, tmp_path):
    (tmp_path / "blöcke.cnn").write_text(UNIT)
    for text, line in (('use "blöcke.cnn"\nun‸it 8', 1), ('use "blö‸cke.cnn"\nunit 8', 0)):
        found = editor.open(text, (tmp_path / f"net{line}.cnn").as_uri()).at_cursor("definition")
        assert (found.uri, found.range.start.line) == ((tmp_path / "blöcke.cnn").as_uri(), line)


def test_references_and_outline(editor):
    buffer = editor.open("let ‸w = 8\nblock b(w) { let inner = w; conv inner 3 }\nb w\nconv w 3 as last")
    found = buffer.at_cursor("references", context=types.ReferenceContext(include_declaration=False))
    assert [place.range.start.line for place in found] == [2, 3]
    outline = [(s.name, [child.name for child in s.children]) for s in buffer.ask("documentSymbol")]
    assert outline == [("w", []), ("b", ["inner"]), ("last", [])]


def test_colours(editor):
    assert editor.open("block b(n) { conv n 3x3 relu stride=2 }  # 😀\nb 8").colours() == [
        *(("block", "keyword"), ("b", "function"), ("n", "parameter"), ("conv", "type"), ("n", "parameter")),
        *(("3x3", "number"), ("relu", "enumMember"), ("stride", "property"), ("2", "number")),
        *(("# 😀", "comment"), ("b", "function"), ("8", "number")),
    ]
