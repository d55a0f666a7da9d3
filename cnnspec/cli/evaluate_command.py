"""`cnnspec evaluate`."""

import argparse
import json
import sys
from contextlib import closing

from cnnspec.cli.model_arguments import add_run, add_value_range
from cnnspec.inference.evaluate import evaluate
from cnnspec.training.progress import reporter_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--data", required=True, metavar="D", help="a named data set or a path")
    add_value_range(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON document")
    form.add_argument("--csv", action="store_true", help="print the scores of each class as CSV")


def run(arguments: argparse.Namespace) -> int:
    with closing(reporter_for(sys.stderr)) as aside:
        result = evaluate(
            arguments.trained, arguments.data, value_range=arguments.value_range, progress=aside.reading
        )
        for note in result.notes:
            aside.note(note)
    if arguments.json:
        print(json.dumps(result.to_json()))
    elif arguments.csv:
        result.write_csv(sys.stdout)
    else:
        output, kind = reporter_for(), "" if result.split == "all" else f"{result.split} "
        output.show_classes(result.scores)
        output.say(f"{result.summary()}, on {result.samples:,} {kind}samples", "bold")
    return 0
