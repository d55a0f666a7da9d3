"""`cnnspec predict`."""

import argparse
import json
import sys
from contextlib import closing

from cnnspec.cli.spec_arguments import add_value_range
from cnnspec.drawing.terminal import write
from cnnspec.inference.predict import predict
from cnnspec.text import printable
from cnnspec.training.progress import reporter_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trained", metavar="RUN", help="a run folder, or its model.keras")
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="an image, a folder, or an npz, npy, CSV or IDX file"
    )
    parser.add_argument(
        "--top", "--top-k", type=int, default=1, metavar="K", help="give the K likeliest classes"
    )
    add_value_range(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON list")
    form.add_argument("--csv", action="store_true", help="print CSV")


def run(arguments: argparse.Namespace) -> int:
    with closing(reporter_for(sys.stderr)) as aside:
        results = predict(
            arguments.trained,
            arguments.paths,
            top=arguments.top,
            skip_unreadable=True,
            value_range=arguments.value_range,
            progress=aside.reading,
        )
        for note in results.notes:
            aside.say(note, "dim")
        for name, reason in results.unreadable.items():
            aside.note(printable(f"cannot read {name}: {reason}"))
    if arguments.json:
        print(json.dumps(results.to_json()))
    elif arguments.csv:
        results.write_csv(sys.stdout)
    elif results:
        write("\n".join(results.table_lines()), sys.stdout)
    return int(not results or not results.unreadable.keys().isdisjoint(arguments.paths))
