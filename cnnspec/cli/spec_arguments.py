"""The arguments of every command that takes a spec: SPEC or `-`, `--input`, `--classes` and `--set`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from cnnspec.compiler.check import as_spec
from cnnspec.compiler.settings.forms import TRAIN_FORMS
from cnnspec.compiler.settings.spellings import OTHER_FLAGS
from cnnspec.compiler.spec import Spec, read_spec
from cnnspec.errors import UsageError
from cnnspec.files import replacing
from cnnspec.language.source import Source, UnreadableSpecError, read_source

STANDARD_INPUT = "-"
SPEC_HELP = "a spec file, or - for standard input"


def add_spec_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="SHAPE", help="such as 28x28x1, for a spec with no `input` line")
    parser.add_argument("--classes", type=int, metavar="N", help="what `classes` stands for")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="override a `let`")


def spec_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords `input`, `classes` and `set` of `check`, `read_header`, `parse` and `load`."""
    return {"input": arguments.input, "classes": arguments.classes, "set": read_assignments(arguments.set)}


def read_assignments(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, sign, _ in pairs:
        if not (sign and name.strip().isidentifier()):
            raise UsageError(f"--set takes NAME=VALUE, such as width=64, not {name!r}")
    return {name.strip(): value for name, _, value in pairs}


def open_spec(name: str) -> Spec:
    """Reads it once; `check` and `read_header` take the result."""
    if name == STANDARD_INPUT:
        return read_spec(read_source(sys.stdin.buffer, "<stdin>"), Path(), confined=False)
    try:
        return as_spec(Path(name))
    except UnreadableSpecError as error:
        if " " in name and not name.endswith(".cnn"):
            raise UnreadableSpecError(f"{error}; to give a spec's text, pipe it in and pass `-`") from None
        raise


def save_spec(name: str, source: Source) -> None:
    """Replaces the file in one step, so that a full disk or an interruption cannot cost the user's text."""
    import shutil

    path = Path(name).resolve()
    path.open("r+b").close()  # A read-only file stays as it is.
    with replacing(path) as draft:
        draft.write_bytes(source.text.encode())
        shutil.copymode(path, draft)


READING_SETTINGS = ("task", "labels", "sample", "target", "ignore", "split", "group", "layout", "value_range")
"""Those that say how data is read."""


def add_setting(parser: "argparse._ActionsContainer", name: str) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"} if name == "target" else {}
    names = [name, *(other for other, own in OTHER_FLAGS.items() if own == name and "_" in other)]
    flags = [f"--{each.replace('_', '-')}" for each in names] + ["--batch_size"] * (name == "batch")
    parser.add_argument(*flags, metavar="VALUE", help=TRAIN_FORMS[name].help, **several)
