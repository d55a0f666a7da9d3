"""`cnnspec predict`."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from cnnspec.artifacts.folder import fresh_folder
from cnnspec.cli.model_arguments import add_run, add_value_range
from cnnspec.drawing.terminal import paint_for, write
from cnnspec.inference.predict import predict
from cnnspec.inference.predictor import predictor_for
from cnnspec.text import printable

_QUIET_SECONDS = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="an image, a folder, or an npz, npy, CSV or IDX file"
    )
    parser.add_argument(
        "--top", "--top-k", type=int, default=1, metavar="K", help="give the K likeliest classes"
    )
    maps = parser.add_argument_group("masks and pictures")
    maps.add_argument("-o", "--out", metavar="DIR", help="where to write them; default: predictions/NAME-N")
    maps.add_argument(
        "--tiles",
        action=argparse.BooleanOptionalAction,
        help="work in tiles, not resized; default: large inputs",
    )
    maps.add_argument("--overlay", action="store_true", help="also draw each mask over its picture")
    add_value_range(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON list")
    form.add_argument("--csv", action="store_true", help="print CSV")


@contextmanager
def _default_folder(model: Path) -> Iterator[Path]:
    """It is named after the run, and goes again if nothing is written in it."""
    name = model.name if model.is_dir() else model.parent.name if model.stem == "model" else model.stem
    folder = fresh_folder(Path("predictions"), name)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
            folder.parent.rmdir()


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()

    @cache
    def reporter() -> Any:
        from cnnspec.training.progress import reporter_for  # It takes longer to import than a picture takes.

        return stack.enter_context(closing(reporter_for(sys.stderr)))

    def progress(label: str, done: int, total: int) -> None:
        if time.monotonic() - started > _QUIET_SECONDS and done < total:
            reporter().reading(label, done, total)

    out, trained = arguments.out, predictor_for(arguments.trained).trained
    with ExitStack() as stack:
        if out is None and trained.card.task.has_maps:
            out = stack.enter_context(_default_folder(Path(arguments.trained).resolve()))
        results = predict(
            trained,
            arguments.paths,
            top=arguments.top,
            out=out,
            tiles=arguments.tiles,
            overlay=arguments.overlay,
            skip_unreadable=True,
            value_range=arguments.value_range,
            progress=progress,
        )
    paint = paint_for(sys.stderr)
    for note in results.notes:
        write(paint("faint", note), sys.stderr)
    for name, reason in results.unreadable.items():
        write(paint("warning", printable(f"cannot read {name}: {reason}")), sys.stderr)
    if arguments.json:
        print(json.dumps(results.to_json()))
    elif arguments.csv:
        results.write_csv(sys.stdout)
    elif results:
        write("\n".join(results.table_lines()), sys.stdout)
    return int(not results or not results.unreadable.keys().isdisjoint(arguments.paths))
