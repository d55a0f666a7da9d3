"""`cnnspec export`."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from cnnspec.cli.spec_arguments import STANDARD_INPUT, add_spec_options, open_spec, spec_options
from cnnspec.drawing.terminal import write
from cnnspec.errors import UsageError
from cnnspec.exporting.export import export
from cnnspec.exporting.formats import FORMATS, format_for
from cnnspec.exporting.source import export_source, names_a_run
from cnnspec.text import printable
from cnnspec.training.progress import reporter_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SPEC|RUN", help="a spec file (- for standard input) or a run folder"
    )
    parser.add_argument("--to", choices=FORMATS, help="the format; the suffix of PATH decides unless given")
    parser.add_argument(
        "-o", "--out", metavar="PATH", help="without it, python and svg go to standard output"
    )
    parser.add_argument("--int8", action="store_true", help="quantize a run, for onnx or litert")
    parser.add_argument("--any-size", action="store_true", help="the onnx model fits a picture of any size")
    parser.add_argument(
        "--data", metavar="D", help="for the input and classes, the script, or calibrating int8"
    )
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
        format_for(arguments.to, Path(), ["int8"] * arguments.int8 + ["any-size"] * arguments.any_size)
        found = export_source(source, arguments.data, **spec_options(arguments))
        sys.stdout.buffer.write(text_of(found).encode())
        notes, stream = found.assumptions(), sys.stderr
    else:
        options = {name: getattr(arguments, name) for name in ("to", "int8", "any_size", "data")}
        with closing(reporter_for(sys.stderr)) as aside:
            done = export(source, arguments.out, progress=aside.reading, **options, **spec_options(arguments))
        notes, stream = [f"Wrote {done.path}.", *done.notes], sys.stdout
    for note in notes:
        write(printable(note), stream)
    return 0
