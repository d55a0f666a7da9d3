"""`cnnspec explain`."""

import argparse
import json
import sys
from contextlib import closing

from cnnspec.api.explain import explain
from cnnspec.cli.model_arguments import add_value_range
from cnnspec.text import amount, printable
from cnnspec.training.progress import reporter_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trained", metavar="RUN", help="a run folder, or its .keras file")
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="an image, a folder, or an npz, npy, CSV or IDX file"
    )
    parser.add_argument("-o", "--out", required=True, metavar="DIR", help="the folder for the pictures")
    parser.add_argument("--class", dest="label", metavar="NAME", help="explain this class, not the predicted")
    parser.add_argument("--layer", metavar="NAME", help="use this layer's map, not the last")
    add_value_range(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON list")


def run(arguments: argparse.Namespace) -> int:
    with closing(reporter_for(sys.stderr)) as aside:
        results = explain(
            arguments.trained,
            arguments.paths,
            arguments.out,
            label=arguments.label,
            layer=arguments.layer,
            skip_unreadable=True,
            value_range=arguments.value_range,
            progress=aside.reading,
        )
        for note in dict.fromkeys(results.notes):
            aside.note(note)
        for name, reason in results.unreadable.items():
            aside.note(printable(f"cannot read {name}: {reason}"))
    if arguments.json:
        print(json.dumps([each.to_json() for each in results]))
    else:
        for each in results:
            remark = "" if each.peak else "  (no place speaks for it)"
            answer = f"{each.confidence:.1%}" if each.value is None else amount(each.value)
            print(printable(f"{each.path}  {each.label} {answer}  {each.output}{remark}"))
    return int(not results or not results.unreadable.keys().isdisjoint(arguments.paths))
