"""`cnnspec lsp`."""

import argparse
import gc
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

    server = SpecServer()
    # The protocol's many classes never die, and walking them would stall a keystroke now and then.
    gc.freeze()
    server.start_io()
    return 0
