"""The tables and errors that the README and the tutorial show are what `cnnspec check` prints.

A `console` fence holds one `$ cnnspec check FILE` and its output, where FILE is the last `cnn` fence
above it. A line of only `…` stands for one or more lines that are left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs" / "tutorial.md"]
FENCE = re.compile(r"^```(\w*).*\n((?s:.*?))^```$", re.MULTILINE)


def transcripts():
    for page in PAGES:
        text, spec = page.read_text(encoding="utf-8"), None
        for fence in FENCE.finditer(text):
            if fence[1] == "cnn":
                spec = fence[2]
            elif fence[1] == "console":
                line = text.count("\n", 0, fence.start()) + 1
                yield pytest.param(spec, fence[2], id=f"{page.name}:{line}")


@pytest.mark.parametrize(("spec", "transcript"), list(transcripts()))
def test_check_prints_what_is_shown(spec, transcript, tmp_path):
    command, *shown = transcript.splitlines()
    assert command.startswith("$ cnnspec check ")
    arguments = command.split()[2:]
    (tmp_path / arguments[1]).write_text(spec, encoding="utf-8")
    terminal = {"COLUMNS": "80", "NO_COLOR": "1", "PYTHONIOENCODING": "utf-8"}
    printed = subprocess.run(
        [sys.executable, "-m", "cnnspec", *arguments],
        cwd=tmp_path,
        env=os.environ | terminal | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    ).stdout
    pattern = "".join(r"(?:.*\n)+" if line == "…" else re.escape(line) + "\n" for line in shown)
    assert re.fullmatch(pattern, printed), f"it prints:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.parametrize("mark", ["│", r"(error|warning)\["], ids=["table", "diagnostic"])
def test_output_is_shown_and_only_where_it_is_checked(page, mark):
    text = page.read_text(encoding="utf-8")
    unchecked = FENCE.sub(lambda fence: "" if fence[1] == "console" else fence[0], text)
    assert re.search(mark, text)
    assert not re.search(mark, unchecked)
