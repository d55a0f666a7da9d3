"""How a model did on each test sample, which lets two runs be compared without the data."""

from typing import TYPE_CHECKING

import numpy as np

from cnnspec.artifacts.folder import RESULTS, RunFolder
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.errors import RunError

if TYPE_CHECKING:
    from cnnspec.tasks.base import Scores

RESULT = np.dtype([("key", "<u8"), ("truth", "<u8"), ("group", "<i8"), ("result", "<f4")])
"""Hashes of the sample and of its target, its group's number, and the task's first metric on it alone."""


def results_of(split: Split, scores: "Scores") -> Array:
    results = np.zeros(len(split), RESULT)
    results["key"], results["group"] = split.keys, split.groups
    results["truth"], results["result"] = scores.by_sample()
    return results


def write_results(folder: RunFolder, results: Array) -> None:
    with folder.writing(RESULTS) as path:
        np.save(path, results, allow_pickle=False)


def read_results(folder: RunFolder) -> Array | None:
    """None for a run from before they were kept."""
    if not folder.has(RESULTS):
        return None
    try:
        results = np.load(folder.path / RESULTS, allow_pickle=False)
    except Exception:  # A damaged header raises errors of many kinds.
        results = None
    if not isinstance(results, np.ndarray) or results.dtype != RESULT or results.ndim != 1:
        raise RunError(f"{folder.path / RESULTS} is damaged; delete it, or give `--data`")
    return results
