"""`cnnspec init`."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from cnnspec.api.init import seconds_in
from cnnspec.cli.spec_arguments import READING_SETTINGS, add_setting
from cnnspec.cli.train_arguments import add_data, add_time
from cnnspec.drawing.terminal import write
from cnnspec.errors import UsageError
from cnnspec.files import replacing
from cnnspec.text import printable
from cnnspec.training.auto.choosing import written_spec
from cnnspec.training.progress import reporter_for
from cnnspec.training.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser, required=True)
    parser.add_argument("-o", "--out", type=Path, metavar="SPEC", help="without it, standard output")
    add_time(parser)
    parser.add_argument("--input", metavar="SHAPE", help="such as 160x160x3, instead of one that is chosen")
    for name in READING_SETTINGS:
        add_setting(parser, name)


def run(arguments: argparse.Namespace) -> int:
    stated = {name: getattr(arguments, name) for name in READING_SETTINGS}
    out, request = arguments.out, Request.of("", arguments.data, stated, input=arguments.input)
    if out and out.exists():
        raise UsageError(f"{out} exists already; choose another path")
    with closing(reporter_for(sys.stderr)) as aside:
        text = written_spec(request, seconds_in(arguments.time), None, aside.reading)
    if out in (None, Path("-")):
        sys.stdout.buffer.write(text.encode())
        return 0
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        draft.write_bytes(text.encode())
    write(
        f"{text}\nWrote {printable(str(out))}. To train it: cnnspec train {printable(str(out))}", sys.stdout
    )
    return 0
