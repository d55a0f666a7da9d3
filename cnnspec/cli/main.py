"""Picks the command and turns errors into exit statuses."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from cnnspec.errors import CnnspecError, UsageError
from cnnspec.runtime.process import release_process, stop_status, take_process

# Each has a module `cnnspec.cli.<name>_command` with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "check": "show a spec's shapes, costs and mistakes",
    "train": "train a spec, or one that is written for the data; test it and write a run folder",
    "init": "write a spec that suits some data",
    "backbones": "list the pretrained networks",
    "evaluate": "score a run on labelled data",
    "predict": "label images with a run",
    "explain": "draw where a run looked in each input",
    "compare": "set runs side by side, and test whether they differ",
    "fmt": "lay specs out in the canonical way",
    "export": "write a spec or run as Python, Keras, ONNX, LiteRT, SavedModel or SVG",
    "import": "turn a Keras model into a spec",
    "sweep": "train variants of a spec and rank them",
    "lsp": "run the language server",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="cnnspec", description="A compiler for convolutional networks.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, so that `check` starts at once.
        if words[:1] == [name]:
            module = importlib.import_module(f"cnnspec.cli.{name}_command")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    if arguments.version:
        from importlib.metadata import version

        print("cnnspec", version("cnnspec"))
        return 0
    if "run" not in arguments:
        parser.print_help(sys.stderr)
        return 2
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CnnspecError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        if getattr(arguments, "json", False):
            import json

            found = [diagnostic.to_json() for diagnostic in getattr(error, "diagnostics", ())]
            print(json.dumps({"ok": False, "error": str(error), "diagnostics": found}))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return stop_status()


def run_process() -> int:
    """`main`, for a process that ends with it and so need not search a framework's objects for garbage."""
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class or file name that the terminal cannot show must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # The language server has nothing to save, and its orderly end would wait for one more message.
        take_process(at_once=sys.argv[1:2] == ["lsp"])
        return main()
    except KeyboardInterrupt:  # While the command was being imported.
        return stop_status()
    finally:
        release_process()
        gc.freeze()
