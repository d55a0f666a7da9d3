"""Diagnostics, fixes and formatting, through a real client."""

import subprocess
import sys

import pytest
from lsprotocol import types

from tests.editor.client import Editor

# Wide characters before the error on its line, and characters that Python, but no editor, ends a line at.
WIDE = '# 畳み込み 😀 \u2028 \f\ntrain { data "写真😀" }; let größe = 8; conv größe 3×3 ‸rleu\n'


def codes(buffer):
    return [(found.code, buffer.under(found.range)) for found in buffer.diagnostics]


def test_diagnostics_follow_the_typing(editor):
    buffer = editor.open("input 4x4x3\nconv 8 5x5 relu\n")
    assert codes(buffer) == [("window-too-large", "5x5")]
    assert buffer.diagnostics[0].severity == types.DiagnosticSeverity.Error
    (after_a_pause,) = buffer.wait()
    assert "help: add `same`" in after_a_pause.message
    assert buffer.type("input 4x4x3\nconv 8 5x5 relu same\n") == []
    (unused,) = buffer.type("let spare = 1\nrelu")
    assert (unused.severity, list(unused.tags)) == (types.DiagnosticSeverity.Warning, [1])


def test_a_burst_of_edits_ends_with_the_last_ones_diagnostics(editor):
    buffer = editor.open("")
    for units in range(50):
        buffer.send(f"dense {units} rleu")
    assert buffer.type("dense 10 relu") == []


def test_closing_clears_the_diagnostics(editor):
    buffer = editor.open("cnov 8 3")
    assert buffer.diagnostics
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(buffer.id))
    assert buffer.wait() == []
    assert buffer.at_cursor("hover") is None


@pytest.mark.parametrize("text", ["", "# later\n", "block unit(n) { conv n 3 relu }\n"])
def test_a_file_without_layers_is_left_in_peace(editor, text):
    assert editor.open(text).diagnostics == []


def holds_up_in_wide_text(editor, text):
    buffer = editor.open(text)
    assert codes(buffer) == [("unknown-word", "rleu")]
    assert buffer.actions()["write `relu`"] == buffer.text.replace("rleu", "relu")
    buffer.type(buffer.text.replace("rleu", "relu"))
    assert "3×3 relu ‹→ 30x30x8 · 224 params" in buffer.hinted()
    assert "activation=relu" in buffer.at_cursor("hover").contents.value
    assert ("größe", "variable") in buffer.colours()


@pytest.mark.parametrize(
    "text",
    [WIDE, WIDE.replace("\n", "\r\n"), WIDE.replace("\n", "\r"), "\ufeff" + WIDE.split("\n")[1]],
    ids=["lf", "crlf", "cr", "bom"],
)
def test_non_ascii_text(editor, text):
    holds_up_in_wide_text(editor, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-32"])
def test_an_editor_that_counts_in_other_units(encoding):
    editor = Editor(encoding)
    assert editor.capabilities.position_encoding == encoding
    holds_up_in_wide_text(editor, WIDE)
    assert editor.quit() == (0, "")


def test_each_offered_way_out_of_a_misfit_works(editor):
    buffer = editor.open("input 4x4x3\nconv 8 ‸5x5 relu\n")
    actions = buffer.actions()
    assert len(actions) >= 2
    for text in actions.values():
        assert buffer.type(text) == []


def test_fix_all(editor):
    buffer = editor.open("conv 8 3 rleu\npool max 2\nDense 10 sofmax\n")
    (text,) = buffer.actions([types.CodeActionKind.SourceFixAll]).values()
    assert text == "conv 8 3 relu\npool max 2\nDense 10 softmax\n"


def test_an_error_in_a_used_file_shows_here_until_that_is_saved(editor, tmp_path):
    folder = tmp_path / "Übung 1"
    folder.mkdir()
    blocks = folder / "blocks.cnn"
    blocks.write_text("block unit { conv 8 3 rleu }\nblock idle { cnov 1 1 }\n")
    main = editor.open('use "blocks.cnn"\n‸unit\n', (folder / "net.cnn").as_uri())
    assert codes(main) == [("unknown-word", "unit"), ("unknown-statement", 'use "blocks.cnn"')]
    assert main.diagnostics[0].related_information[0].location.uri == blocks.as_uri()
    assert main.actions() == {}

    blocks.write_text("block unit { conv 8 3 relu }\n")
    used = editor.open(blocks.read_text(), blocks.as_uri())
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(used.id))
    assert main.wait() == []


@pytest.mark.parametrize(
    ("text", "formatted"),
    [
        ("CONV 8   3×3 relu;pool max 2 # größe 😀", "conv 8 3x3 relu\npool max 2  # größe 😀\n"),
        ("relu\nrepeat 2 {\ntanh\n}\nrelu\n", "relu\nrepeat 2 {\n  tanh\n}\nrelu\n"),
        ("relu\n\n\n\nrelu\n\n\n", "relu\n\nrelu\n"),
        ("relu;relu\r\ntanh\r\n", "relu\r\nrelu\r\ntanh\r\n"),
        ("\ufeffRELU", "\ufeffrelu\n"),
        ("relu\nrelu", "relu\nrelu\n"),
        ("\n\n", ""),
        ("conv  (8", "conv  (8"),
    ],
)
def test_formatting(editor, text, formatted):
    assert editor.open(text).formatted() == formatted


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, input="")


def test_the_server_loads_no_framework():
    heavy = "{'keras', 'tensorflow', 'jax', 'numpy'}"
    assert python(f"import sys, cnnspec.editor.server; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_extra_is_named():
    hidden = "import sys; sys.modules['pygls'] = None; from cnnspec.cli.main import main"
    done = python(f"{hidden}; sys.exit(main(['lsp', '--stdio']))")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: the language server needs the `lsp` extra")
