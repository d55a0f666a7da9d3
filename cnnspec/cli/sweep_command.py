"""`cnnspec sweep`."""

import argparse
import json
import sys
from pathlib import Path

from cnnspec.cli.spec_arguments import SPEC_HELP, add_spec_options, open_spec, spec_options
from cnnspec.cli.train_arguments import add_train_options, run_options, train_settings
from cnnspec.errors import UsageError
from cnnspec.sweeps.sweep import run_sweep
from cnnspec.training.progress import reporter_for
from cnnspec.training.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "--set takes the values of a `let` name or a setting: width=16,32,64 or depth=1..4 "
        "or, with --trials, lr=1e-4..1e-2."
    )
    parser.add_argument("spec", metavar="SPEC", help=SPEC_HELP)
    add_train_options(parser)
    add_spec_options(parser)
    parser.add_argument("--trials", type=int, metavar="N", help="search with N variants, not the whole grid")
    parser.add_argument("--full", action="store_true", help="train every variant to the end")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder; default: runs/NAME-sweep-N")
    parser.add_argument("--resume", action="store_true", help="continue the sweep in --out")
    parser.add_argument("--json", action="store_true", help="print the ranking as one JSON document")


def run(arguments: argparse.Namespace) -> int:
    options = spec_options(arguments)
    vary = options.pop("set")
    if len(vary) < len(arguments.set):
        raise UsageError("a name is in `--set` twice; give its values together, as in width=16,32,64")
    request = Request.of(open_spec(arguments.spec), arguments.data, train_settings(arguments), **options)
    reporter = reporter_for(sys.stderr if arguments.json else None)
    result = run_sweep(request, vary, arguments.trials, arguments.full, run_options(arguments), reporter)
    if arguments.json:
        print(json.dumps(result.to_json()))
    return 0
