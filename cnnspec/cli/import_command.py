"""`cnnspec import`."""

import argparse
import sys
from pathlib import Path

from cnnspec.artifacts.folder import MODEL
from cnnspec.cli.spec_arguments import STANDARD_INPUT
from cnnspec.drawing.terminal import write
from cnnspec.exporting.destination import writing
from cnnspec.importing.convert import network_of
from cnnspec.importing.sources import architecture, model_file, read_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .keras, .h5, TF.js or JSON file, or - for JSON on standard input"
    )
    parser.add_argument("-o", "--out", metavar="SPEC", help="the file to write; standard output unless given")
    parser.add_argument("--input", metavar="SHAPE", help="such as 224x224x3, if the model leaves it open")


def run(arguments: argparse.Namespace) -> int:
    model = Path(arguments.model).expanduser()
    is_piped = arguments.model == STANDARD_INPUT
    network = network_of(
        read_json(sys.stdin.buffer, "<stdin>") if is_piped else architecture(model), arguments.input
    )
    if arguments.out in (None, STANDARD_INPUT):
        sys.stdout.write(network.source)
        return 0
    with writing(
        Path(arguments.out).expanduser(), [model, model / MODEL, model_file(model)], ".cnn"
    ) as draft:
        draft.write_bytes(network.source.encode())
    write(
        f"Wrote {arguments.out}: {len(network.layers)} layers, {network.total_params:,} parameters.",
        sys.stdout,
    )
    return 0
