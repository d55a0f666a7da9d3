"""The flags of every command that trains: the data, and each setting of `train { }`."""

import argparse
from pathlib import Path
from typing import Any

from cnnspec.cli.spec_arguments import add_setting
from cnnspec.compiler.settings.forms import TRAIN_FORMS
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.training.options import RunOptions

_SETTINGS = [name for name in TRAIN_FORMS if name != "data"]


def add_data(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument("--data", required=required, metavar="D", help=f"{', '.join(CLASS_NAMES)}, or a path")


def add_time(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time", metavar="T", help="such as 90s or 5m: write the best spec for that time")


def add_train_options(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    settings = parser.add_argument_group("settings", "as in `train { }`; a flag wins over the spec")
    for name in _SETTINGS:
        add_setting(settings, name)
    settings.add_argument(
        "--lr", "--learning-rate", metavar="VALUE", help="the optimizer's rate; Adam's if none is named"
    )
    settings.add_argument("--augment", metavar="VALUE", help="as in `augment { }`: 'flip; shift 4'")
    parser.add_argument("--backend", choices=("tensorflow", "jax"), help="default: JAX if it sees a GPU")
    parser.add_argument(
        "--no-optimize", action="store_true", help="train the model exactly as Keras builds it"
    )


def train_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in (*_SETTINGS, "augment", "lr")}


def run_options(arguments: argparse.Namespace, **more: Any) -> RunOptions:
    optimize = not arguments.no_optimize
    return RunOptions(arguments.out, Path("runs"), arguments.resume, optimize, arguments.backend, **more)
