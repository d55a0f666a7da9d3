"""`cnnspec fmt`."""

import argparse
import sys

from cnnspec.cli.spec_arguments import (
    SPEC_HELP,
    STANDARD_INPUT,
    add_spec_options,
    open_spec,
    save_spec,
    spec_options,
)
from cnnspec.compiler.check import check_spec
from cnnspec.compiler.editing import annotated_text, format_spec, respelt
from cnnspec.compiler.spec import read_options
from cnnspec.drawing.terminal import print_diagnostics, write
from cnnspec.language.diagnostics import SpecError
from cnnspec.language.source import Source, UnreadableSpecError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("specs", nargs="+", metavar="SPEC", help=f"{SPEC_HELP} (and then output)")
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit with 1 if a file would change"
    )
    parser.add_argument("--annotate", action="store_true", help="write each line's output shape as a comment")
    add_spec_options(parser)


def run(arguments: argparse.Namespace) -> int:
    status = 0
    for name in arguments.specs:
        try:
            status |= _format(name, arguments)
        except SpecError as error:
            print_diagnostics(error.diagnostics, sys.stderr)
            status = 1
        except UnreadableSpecError as error:
            write(f"error: {error}", sys.stderr)
            status = 1
    return status


def _format(name: str, arguments: argparse.Namespace) -> int:
    spec = open_spec(name)
    source, options = spec.main.source, read_options(**spec_options(arguments))
    if arguments.annotate:
        text = annotated_text(check_spec(spec.with_source(respelt(spec, options)), options))
    else:
        text = format_spec(spec, options)
    # A file keeps its kind of line ends, so that a Windows checkout passes `--check`.
    if source.text.partition("\n")[0].endswith("\r") and name != STANDARD_INPUT:
        text = text.replace("\n", "\r\n")
    if arguments.check:
        if text != source.text:
            write(f"{source.name} would be reformatted", sys.stdout)
        return int(text != source.text)
    if name == STANDARD_INPUT:
        sys.stdout.buffer.write(text.encode())
    elif text != source.text:
        save_spec(name, Source(text))
        write(f"reformatted {source.name}", sys.stdout)
    return 0
