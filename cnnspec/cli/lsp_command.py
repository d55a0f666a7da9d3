"""`cnnspec lsp`."""

import argparse
from importlib.util import find_spec

from cnnspec.errors import MissingExtraError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdio", action="store_true", help="changes nothing; accepted because some editors add it"
    )


def run(arguments: argparse.Namespace) -> int:
    if not find_spec("pygls"):
        raise MissingExtraError("the language server", "lsp")
    from cnnspec.editor.server import SpecServer

    SpecServer().start_io()
    return 0
