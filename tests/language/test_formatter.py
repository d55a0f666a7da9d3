from pathlib import Path

import pytest

import cnnspec
from cnnspec.compiler.editing import annotated_text, format_text

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.cnn"))


@pytest.mark.parametrize(
    ("messy", "neat"),
    [
        ("CONV  32\t3×3 ReLU ;Pool MAX 2;;", "conv 32 3x3 relu\npool max 2\n"),
        (
            "\n\nlet w=( 2*-a+1 )\n\n\n\nconv w 3 stride = 2\n\n",
            "let w = (2 * -a + 1)\n\nconv w 3 stride=2\n",
        ),
        ("block b( a,c = 1 ){relu;tanh}", "block b(a, c=1) { relu; tanh }\n"),
        ("for w in 1 ,2\n{\n\n      relu\n\n}as x", "for w in 1, 2 {\n  relu\n} as x\n"),
        (
            "repeat 2{#why\nrelu#so\n#last\n}#end\n#tail",
            "repeat 2 {  #why\n  relu  #so\n  #last\n}  #end\n#tail\n",
        ),
        ("repeat 2 { relu; tanh } # both", "repeat 2 { relu; tanh }  # both\n"),
        ("let Same = 3; conv Same 3", "let Same = 3\nconv Same 3\n"),
        ("TRAIN{DATA Flip}", "train { data Flip }\n"),
        ("train{group Batch;data=03x3}", "train { group Batch; data 03x3 }\n"),
        ('for x in "{ {" {\nrelu\n}', 'for x in "{ {" {\n  relu\n}\n'),
        ("b(2*w,k=(3,3)) as y", "b(2 * w, k=(3, 3)) as y\n"),
        ("conv 8 99x99 rleu; no_such_layer 3", "conv 8 99x99 rleu\nno_such_layer 3\n"),
        (
            f"repeat 2 {{ {'conv 64 3x3 same relu; ' * 5}}}",
            "repeat 2 {\n" + "  conv 64 3x3 same relu\n" * 5 + "}\n",
        ),
        ("", ""),
    ],
)
def test_layout(messy, neat):
    assert format_text(messy) == neat
    assert format_text(neat) == neat


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_the_examples_are_in_the_canonical_layout(path):
    text = path.read_text(encoding="utf-8")
    assert format_text(text) == text


def test_a_syntax_error_is_refused():
    with pytest.raises(cnnspec.SpecError, match="never closed"):
        format_text("conv (3")


def test_annotations_keep_comments_and_replace_themselves():
    once = annotated_text(cnnspec.check("conv 8 3 relu # first\nrepeat 2 {\npool max 2\n}\nconv 8 99"))
    assert once.splitlines() == [
        "conv 8 3 relu  # first  # → 30x30x8",
        "repeat 2 {",
        "  pool max 2   # → 15x15x8, 7x7x8",
        "}              # → 7x7x8",
        "conv 8 99",
    ]
    assert annotated_text(cnnspec.check(once)) == format_text(once) == once
    assert annotated_text(cnnspec.check(once, input="12x12x1")).startswith(
        "conv 8 3 relu  # first  # → 10x10x8\n"
    )
