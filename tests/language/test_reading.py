"""Text as people save and type it."""

import io

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.language.literals import read_atom, write_value
from cnnspec.language.source import UnreadableSpecError, read_source
from cnnspec.text import printable

PLAIN = "conv 32 3x3 relu\npool max 2\ndense 10 softmax\n"


@pytest.mark.parametrize(
    "text",
    [
        "conv 32 3x3 relu; pool max 2; dense 10 softmax",
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "\u00a0"),
        PLAIN.replace(" ", " \u200b"),
        PLAIN.replace("\n", ';  # note; { ( "\n\n'),
        PLAIN.upper(),
        PLAIN.title(),
        PLAIN.replace("3x3", "3×3"),
        PLAIN.replace("3x3", "3"),
        PLAIN.replace("3x3", "(3, 3)"),
        PLAIN.replace("32 ", "32.0, "),
        PLAIN.replace("relu", "activation=“relu” padding = 'valid' strides=1"),
        "conv(32, (3, 3), activation='relu'); pool(max, pool_size=2); Flatten(); Dense(10, act=softmax)",
        "repeat 1\n{\n" + PLAIN + "}",
    ],
)
def test_the_same_network_however_it_is_typed(text):
    network = cnnspec.parse(text)
    assert network.total_params == 72_906
    assert lower(network) == lower(cnnspec.parse(PLAIN))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[
            ("0.5", 0.5),
            (".5", 0.5),
            ("5.", 5),
            ("1e-3", 0.001),
            ("1E3", 1000),
            ("1/255", 1 / 255),
            ("-1", -1),
        ],
        *[("400k", 400_000), ("2M", 2_000_000), ("1.1M", 1_100_000), ("2GB", 2 * 10**9), ("1MiB", 2**20)],
        *[("1_000", 1000), ("007", 7), ("4x2", (4, 2)), ("3X3", (3, 3)), ("-1x8", (-1, 8))],
    ],
)
def test_literals(text, value):
    read = read_atom(text, None).value
    assert (read, type(read)) == (value, type(value))
    assert read_atom(write_value(read), None).value == value


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        *[("2 + 3 * 4", 14), ("(2 + 3) * 4", 20), ("9-2-3", 4), ("24/2/3", 4), ("7 // 2", 3), ("7 % 4", 3)],
        *[("2 ** 3 ** 2", 512), ("10 + -2 ** 2", 6), ("0.1 * 3 * 10", 3), ("round(2.5)", 3), ("1e1+1", 11)],
        *[
            ("max(1, 5, 2)", 5),
            ("min(channels, 8)", 3),
            ("ceil(1.2) + floor(1.8)", 3),
            ("classes * 1k", 10_000),
        ],
    ],
)
def test_arithmetic(expression, value):
    assert cnnspec.parse(f"dense ({expression})").output_shape == (value,)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_places_count_lines_and_characters(ending):
    (error,) = cnnspec.check(f"\ufeff# é{ending}{ending}\tconv 3 3 rleu{ending}").diagnostics
    assert (error.line, error.column, error.span.text) == (3, 11, "rleu")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named_as_the_cause(encoding):
    with pytest.raises(UnreadableSpecError, match="UTF-8"):
        read_source(io.BytesIO("# é\nrelu".encode(encoding)), "a.cnn")


def test_control_characters_do_not_reach_the_terminal():
    (error,) = cnnspec.check("conv 3 3 \x1b[2J").diagnostics
    assert "\x1b" not in error.render()
    assert printable("a\u202eb") == "a\\u202eb"
    assert printable("a\u202eb", same_length=True) == "a\ufffdb"


def test_the_caret_stays_under_its_word_on_a_wide_or_long_line():
    for start in ("let 幅 = 3; conv 幅 3", "relu; " * 100 + "conv 3 3"):
        *_, code, carets, _ = cnnspec.check(f"{start} rleu").diagnostics[0].render().splitlines()
        assert carets.index("^^^^") == code.index("rleu") + code.count("幅")
        assert len(code) < 130


def test_options_may_be_numpy_values():
    network = cnnspec.parse("dense classes", input=np.array([8, 8, 3]), classes=np.int64(4))
    assert (network.input_shape, network.output_shape) == ((8, 8, 3), (4,))
    for classes in (float("inf"), np.array([1, 2])):
        with pytest.raises(cnnspec.UsageError, match="classes must be"):
            cnnspec.check("dense classes", classes=classes)
