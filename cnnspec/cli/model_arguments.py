"""The arguments of the commands that run a trained model."""

import argparse


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trained", metavar="RUN", help="a run folder, or its .onnx or .keras file")


def add_value_range(parser: argparse.ArgumentParser) -> None:
    help = "the value that stands for white in the data, such as 4095"
    parser.add_argument("--value-range", metavar="N", help=help)
