"""The examples in the README and the docs are specs, and the references are complete."""

import re
from pathlib import Path

import pytest

import cnnspec
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, OPTIMIZERS, SCHEDULES, TRAIN_FORMS
from cnnspec.language import limits
from tests.layers import reference

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def examples():
    """A fence is `cnn` for a spec with nothing to report, or `cnn CODE` for one with that diagnostic."""
    for page in (ROOT / "README.md", *sorted(DOCS.glob("*.md"))):
        text = page.read_text(encoding="utf-8")
        for found in re.finditer(r"^ *```cnn(?: +([\w-]+))? *\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            yield pytest.param(
                found[2], found[1], id=f"{page.name}:{text.count(chr(10), 0, found.start()) + 1}"
            )


@pytest.mark.parametrize(("text", "code"), list(examples()))
def test_example(text, code):
    found = [diagnostic.code for diagnostic in cnnspec.check(text).diagnostics]
    if found == ["no-layers"] and not code:  # Settings or blocks alone.
        found = [diagnostic.code for diagnostic in cnnspec.check(f"{text}\ndense 10").diagnostics]
    assert found == ([code] if code else [])


def test_the_layer_reference_is_what_the_classes_say():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), (
        "run python -m tests.layers.reference"
    )


def test_each_code_has_an_entry_and_each_entry_a_code():
    folders = ("language", "layers", "ir", "compiler", "tasks")
    source = "".join(
        path.read_text("utf-8") for name in folders for path in (ROOT / "cnnspec" / name).rglob("*.py")
    )
    raisers = "Mistake|Diagnostic|unknown_word|_warning|_error|LimitPassed|__init__"
    codes = set(re.findall(rf'(?:{raisers})\(\s*"([a-z-]+)"', source)) | {"bad-data", "unreadable"}
    codes |= set(re.findall(r'(?:_CODE|_ENDING|code: str) = "([a-z-]+)"', source))
    assert (
        set(re.findall(r"^### (\S+)$", (DOCS / "diagnostics.md").read_text("utf-8"), re.MULTILINE)) == codes
    )


def test_the_limits_are_stated():
    page = (DOCS / "diagnostics.md").read_text("utf-8")
    assert all(f"| {value:,} |" in page for name, value in vars(limits).items() if name.startswith("MAX_"))


def test_every_setting_and_option_is_listed():
    page = (DOCS / "language.md").read_text("utf-8")
    choices = OPTIMIZERS | SCHEDULES
    options = {parameter.name for signature in choices.values() for parameter in signature.parameters}
    assert [
        word for word in (*TRAIN_FORMS, *AUGMENT_FORMS, *choices, *options) if f"`{word}" not in page
    ] == []
