"""`cnnspec export`."""

import argparse
import sys
from pathlib import Path

from cnnspec.cli.spec_arguments import STANDARD_INPUT, add_spec_options, open_spec, spec_options
from cnnspec.drawing.terminal import write
from cnnspec.errors import UsageError
from cnnspec.exporting.export import export
from cnnspec.exporting.formats import FORMATS
from cnnspec.exporting.source import export_source, names_a_run
from cnnspec.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SPEC|RUN", help="a spec file (- for standard input) or a run folder"
    )
    parser.add_argument("--to", choices=FORMATS, help="the format; the suffix of PATH decides unless given")
    parser.add_argument(
        "-o", "--out", metavar="PATH", help="without it, python and svg go to standard output"
    )
    parser.add_argument("--data", metavar="D", help="gives the input and classes, and the script its data")
    add_spec_options(parser)


def run(arguments: argparse.Namespace) -> int:
    is_printed = arguments.out in (None, STANDARD_INPUT)
    text_of = FORMATS[arguments.to].text if arguments.to else None
    if is_printed and not text_of:
        raise UsageError(
            "say where to write, with `-o PATH`; only `--to python` and `--to svg` can be printed"
        )
    source = Path(arguments.source) if names_a_run(arguments.source) else open_spec(arguments.source)
    if is_printed and text_of:
        found = export_source(source, arguments.data, **spec_options(arguments))
        sys.stdout.buffer.write(text_of(found).encode())
        notes, stream = found.assumptions(), sys.stderr
    else:
        done = export(source, arguments.out, to=arguments.to, data=arguments.data, **spec_options(arguments))
        notes, stream = [f"Wrote {done.path}.", *done.notes], sys.stdout
    for note in notes:
        write(printable(note), stream)
    return 0
