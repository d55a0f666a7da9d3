"""The commands of .pre-commit-hooks.yaml, run as pre-commit runs them: with no dependency but Lark."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HOOKS = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text(encoding="utf-8")
ENTRIES = dict(re.findall(r"id: (\S+).*?entry: ([^\n]+)", HOOKS, re.DOTALL))
ONLY_LARK = """
import runpy, sys

class OnlyLark:
    def find_spec(name, path, target=None):
        if name.split(".")[0] not in {"cnnspec", "lark", *sys.stdlib_module_names}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyLark)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def hook(tmp_path):
    def run(name, **files):
        for stem, text in files.items():
            (tmp_path / f"{stem}.cnn").write_bytes(text if isinstance(text, bytes) else text.encode())
        words = ENTRIES[name].removeprefix("python -P -m ").split()
        command = [sys.executable, "-c", ONLY_LARK, *words, *(f"{stem}.cnn" for stem in files)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.stderr == ""
        return done.returncode, done.stdout

    return run


def test_sound_specs_and_files_of_blocks_pass_in_silence(hook):
    assert hook("cnnspec-check", blocks="block unit { relu }", net='use "blocks.cnn"\nunit') == (0, "")


def test_a_warning_does_not_stop_a_commit(hook):
    status, shown = hook("cnnspec-check", net="let spare = 1\nrelu")
    assert (status, shown[:8]) == (0, "warning[")


def test_every_faulty_file_is_named(hook):
    status, shown = hook("cnnspec-check", a=b"\xff", b="dense 10\nassert params < 1k", c="cnov 8 3", d="relu")
    assert status == 1
    assert re.findall(r"\b\w\.cnn", shown) == ["a.cnn", "b.cnn", "c.cnn"]


def test_formatting(hook, tmp_path):
    assert hook("cnnspec-fmt", net="RELU;tanh") == (0, "reformatted net.cnn\n")
    assert (tmp_path / "net.cnn").read_text() == "relu\ntanh\n"
