"""`cnnspec train`."""

import argparse
import json
import sys
from pathlib import Path

import psutil

from cnnspec.api.train import start_run
from cnnspec.cli.spec_arguments import SPEC_HELP, add_spec_options, open_spec, spec_options
from cnnspec.cli.train_arguments import add_time, add_train_options, run_options, train_settings
from cnnspec.runtime.process import owns_process
from cnnspec.training.hosts import DEFAULT_TIMEOUT, Hosts
from cnnspec.training.progress import reporter_for
from cnnspec.training.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "spec", nargs="?", metavar="SPEC", help=f"{SPEC_HELP}; without it, one is written for --data"
    )
    add_train_options(parser)
    add_time(parser)
    add_spec_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; default: runs/NAME-N")
    parser.add_argument("--resume", action="store_true", help="continue the run in --out")
    parser.add_argument("--explain", action="store_true", help="list what the compiler did for speed")
    parser.add_argument("--tensorboard", action="store_true", help="also write TensorBoard logs")
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON document")
    hosts = parser.add_argument_group("several machines", "run the command on each; use a trusted network")
    hosts.add_argument("--hosts", type=int, metavar="N", help="how many there are")
    hosts.add_argument("--host-index", type=int, metavar="I", help="which this is, from 0; 0 writes the run")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where host 0 listens")
    hosts.add_argument(
        "--host-timeout",
        type=int,
        default=DEFAULT_TIMEOUT,
        metavar="S",
        help="seconds to wait for all to arrive; default: %(default)s",
    )


def run(arguments: argparse.Namespace) -> int:
    spec = "" if arguments.spec is None else open_spec(arguments.spec)
    request = Request.of(spec, arguments.data, train_settings(arguments), **spec_options(arguments))
    options = run_options(
        arguments,
        tensorboard=arguments.tensorboard,
        hosts=Hosts.of(arguments.hosts, arguments.host_index, arguments.coordinator, arguments.host_timeout),
    )
    reporter = reporter_for(sys.stderr if arguments.json else None, arguments.explain)
    finished = start_run(
        request,
        options,
        reporter,
        arguments.spec is None,
        arguments.time,
        psutil.Process().create_time() if owns_process() else None,
    )
    if arguments.json:
        print(json.dumps(finished.metrics | {"folder": finished.folder and str(finished.folder)}))
    return 0
