"""Reads what earlier formats stored as the present format. Only they need the parser, so it loads late."""

import ast
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.artifacts.weights import Checkpoint
from cnnspec.compiler.additions import SCALING
from cnnspec.compiler.settings.values import as_json
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.errors import RunError
from cnnspec.files import is_whole_zip

FORMAT = 2
FORMAT_1_FLAG = "format"
"""Among a run's remembered flags, marks one that keeps the splits and the recipe of format 1."""
FORMAT_1_CHECKPOINT = "checkpoint.npz"


def is_format_1(saved: dict[str, Any], place: Path) -> bool:
    """Raises RunError for a format from a later release."""
    if saved["format"] not in range(1, FORMAT + 1):
        raise RunError(f"{place} has format {saved['format']}, and this cnnspec reads up to {FORMAT}")
    return bool(saved["format"] == 1)


def json_from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Any of `run.json`, `sweep.json` and `metrics.json`."""
    from cnnspec.compiler.settings.reading import parse_augment, parse_setting

    if "flags" in saved:
        saved["flags"][FORMAT_1_FLAG] = "1"
    if "layers" in saved:
        # Format 1 stored these as they are printed.
        lines = {name: line.removeprefix(name) for name, line in saved["settings"].items()}
        augment = parse_augment(f"augment {lines.pop('augment')}")
        settings = {name: parse_setting(name, text) for name, text in lines.items()}
        saved["settings"] = as_json(settings | {"augment": augment})
        saved["input"] = [int(side) for side in saved["input"].split("x")]
        saved["layers"] = [
            _layer(number, *text.split(" on ")) for number, text in enumerate(saved["layers"], 1)
        ]
    return saved


def _layer(number: int, call: str, sources: str = "") -> dict[str, Any]:
    """From `Conv2D(filters=8, kernel_size=(3, 3)) on [2]`."""

    def value(node: ast.expr) -> Any:
        if not isinstance(node, ast.Call):
            return as_json(ast.literal_eval(node))
        return {
            "call": ast.unparse(node.func),
            "options": {word.arg: value(word.value) for word in node.keywords},
        }

    return {**value(ast.parse(call, mode="eval").body), "inputs": json.loads(sources or f"[{number - 1}]")}


def card_from_format_1(saved: dict[str, Any], architecture: dict[str, Any]) -> dict[str, Any]:
    """That format kept the input scaling only in the Keras model, and the keys of a few training samples."""
    from cnnspec.compiler.resolve import without_data_path

    first = architecture["config"]["layers"][1]["config"]
    return saved | {
        "spec": without_data_path(saved["spec"], CLASS_NAMES),
        "seen": [(int(key, 16), 0) for key in saved.get("training_keys", ())],
        "scaling": {key: first[key] for key in ("scale", "offset")}
        if first["name"].startswith(SCALING)
        else None,
        "whole": saved["value_scale"] != 1,
        "dimmest": 1 / saved["value_scale"],
    }


def checkpoint_from_format_1(path: Path, paths: Sequence[str]) -> Checkpoint:
    """Its arrays are numbered, in the order that `paths` has. Raises ValueError if it is damaged."""
    if not is_whole_zip(path):
        raise ValueError(path)
    with np.load(path) as saved:
        state, best = ([saved[key] for key in saved if key.startswith(kind)] for kind in ("state", "best"))
        history = json.loads(saved["history"].item())
    return Checkpoint(history, dict(zip(paths, state, strict=True)), dict(zip(paths, best, strict=False)))
