"""A network as a Keras script that needs no cnnspec."""

import re
import textwrap
from collections import defaultdict
from importlib.resources import files
from string import Template

from cnnspec.compiler.network import Network
from cnnspec.data.dataset import VALIDATION_SHARE
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.exporting.script.other_tasks import TaskTraining
from cnnspec.exporting.script.python_source import WIDTH, expression, laid_out, model_function
from cnnspec.exporting.script.training import Training
from cnnspec.ir.program import Program
from cnnspec.language.diagnostics import SpecError
from cnnspec.shapes import format_shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import augment_errors
from cnnspec.tasks.classification.task import Classification
from cnnspec.text import printable

_COLOURS = {1: "grayscale", 3: "rgb", 4: "rgba"}
_SPLIT_FOLDERS = """\
SPLIT_FOLDERS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}"""
_MAIN = """\
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default=DATA, help=DATA_FORMS)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--out", type=Path, help="a .keras file to save the model in")
    parser.add_argument("--weights", required=NEEDS_WEIGHTS, help="a .keras file")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error(f"say what to train on: {DATA_FORMS}")
    out = arguments.out
    if out and not (out.suffix == ".keras" and out.parent.is_dir()):
        parser.error("--out takes a .keras file in a folder that exists")
    model = train(arguments.data, arguments.epochs, arguments.weights)
    if out:
        model.save(out)"""


def script_text(
    network: Network,
    program: Program,
    name: str,
    data: str | None,
    is_run: bool,
    takes_bytes: bool = True,
    task: Task | None = None,
) -> str:
    """`program` is the network as `build_model()` is to give it."""
    shapes = f"{format_shape(network.input_shape)} to {format_shape(network.output_shape)}"
    notes = [f"Exported by cnnspec from {name}."]
    summary = f"{shapes}, with {network.total_params:,} parameters."
    model = model_function(program, summary)
    classes = max(2, network.output_shape[-1])
    if task is None or task.has_classes:
        task = Classification(("",) * classes).for_network(network)
    errors = task.check_head(network)
    if errors or network.train.task not in (None, task.name):
        is_other = network.train.task not in (None, task.name)
        why = "the data must be known: export with `--data`" if is_other else errors[0].message
        notes.append(f"There is no training here, since {why}.")
        top = [
            '"""A network in Keras."""',
            "",
            *_comments(notes),
            "",
            "import keras",
            "from keras import layers",
        ]
        return _joined(top, model, _entry("build_model().summary()"))
    if errors := list(augment_errors(network, network.augment)):
        raise SpecError(errors)
    training = (
        Training(network, task.head, is_run, takes_bytes)
        if task.has_classes
        else TaskTraining(network, task, is_run, takes_bytes)
    )
    pictures = _takes_pictures(network)
    parts = defaultdict(bool, training.parts(pictures), picture=pictures, validation=training.validates)
    if is_run:
        notes.append(
            "build_model() includes the run's input scaling. For the trained weights, "
            "call load_weights() on it with the path of the run's model.keras."
        )
    notes += training.differences
    notes.append("The splits, the order of samples and the first weights are not those of `cnnspec train`.")
    top = ['"""Builds a network in Keras and, when run, trains and tests it."""', "", *_comments(notes), ""]
    top += [
        "import argparse",
        *["import csv"] * parts["table"],
        "import os",
        *["import re"] * (parts["files"] or parts["tags"]),
        "from pathlib import Path",
        "",
        "import keras",
        "import numpy as np",
    ]
    top += ["from keras import layers", *["from PIL import Image, ImageOps"] * parts["files"]]
    top += ["", *_constants(training, classes, data, parts)]
    return _joined(
        top, model, [_data_functions(training, parts)], training.function(), [_MAIN], _entry("main()")
    )


def _joined(*parts: list[str]) -> str:
    return "\n\n\n".join("\n".join(lines) for lines in parts) + "\n"


def _entry(statement: str) -> list[str]:
    return ['if __name__ == "__main__":', f"    {statement}"]


def _comments(notes: list[str]) -> list[str]:
    return [f"# {line}" for note in notes for line in textwrap.wrap(printable(note), WIDTH - 2)]


def _takes_pictures(network: Network) -> bool:
    return len(network.input_shape) == 3 and network.input_shape[-1] in _COLOURS


def _constants(training: Training, classes: int, data: str | None, parts: dict[str, bool]) -> list[str]:
    settings, pictures = training.settings, parts["folder"] or parts["files"]
    forms = "a named set such as mnist" + (
        ", an .npz file or image folders" if pictures else " or an .npz file"
    )
    if not (parts["classes"] or parts["own"]):
        forms = "an .npz file" + (" or a CSV of files" if parts["table"] else " or a folder" * parts["pairs"])
    values = {
        "DATA_FORMS": forms,
        "INPUT_SHAPE": training.network.input_shape,
        **({"CLASSES": classes} if parts["classes"] or parts["segmentation"] else {}),
        **training.constants(parts),
        "EPOCHS": settings.epochs,
        "BATCH": settings.batch,
        "NEEDS_WEIGHTS": training.needs_weights,
        "SEED": settings.seed,
        **({"VALIDATION": settings.validation or VALIDATION_SHARE} if training.validates else {}),
    }
    lines = laid_out("DATA = ", data)
    if data and len(lines[0]) > WIDTH:
        whole = expression(data)
        pieces = [f"    {expression(data[start : start + 60])}" for start in range(0, len(data), 60)]
        lines = ["DATA = (", *([f"    {whole}"] if len(whole) <= WIDTH - 4 else pieces), ")"]
    lines += [line for name, value in values.items() for line in laid_out(f"{name} = ", value)]
    return lines + [_SPLIT_FOLDERS] * pictures


def _data_functions(training: Training, parts: dict[str, bool]) -> str:
    def kept(template: str) -> str:
        """The parts between `#name` and `#end` are kept only where they apply."""
        text = files(__package__).joinpath(template).read_text(encoding="utf-8")
        return re.sub(r"(?ms)^#(\w+)\n(.*?)^#end\n", lambda part: part[2] * parts[part[1]], text)

    fit = training.settings.fit
    return Template(kept("data.py.txt").rstrip()).substitute(
        task_functions=kept("task_data.py.txt"),
        downloaded=expression(tuple(name for name in CLASS_NAMES if name != "digits")),
        colours=expression(_COLOURS.get(training.network.input_shape[-1])),
        fit="" if fit == "stretch" else f"\n            {fit}_to_aspect_ratio=True,",
    )
