"""`cnnspec compare`."""

import argparse
import json
import sys
from contextlib import closing

from cnnspec.api.compare import compare
from cnnspec.cli.model_arguments import add_value_range
from cnnspec.drawing.terminal import write
from cnnspec.training.progress import reporter_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="two or more run folders")
    parser.add_argument("--data", metavar="D", help="score them again on this named data set or path")
    add_value_range(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def run(arguments: argparse.Namespace) -> int:
    with closing(reporter_for(sys.stderr)) as aside:
        result = compare(
            *arguments.runs, data=arguments.data, value_range=arguments.value_range, progress=aside.reading
        )
    write(json.dumps(result.to_json()) if arguments.json else str(result), sys.stdout)
    return 0
