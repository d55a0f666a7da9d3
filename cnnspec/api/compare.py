"""`cnnspec.compare`."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from cnnspec.artifacts.folder import RunFolder
from cnnspec.artifacts.sample_results import read_results, results_of
from cnnspec.artifacts.trained_model import UnknownSpecError
from cnnspec.compiler.check import check
from cnnspec.compiler.settings.reading import parse_value_range
from cnnspec.data.info import DatasetInfo, survey
from cnnspec.data.samples import Array, Progress
from cnnspec.data.similarity.near_copies import connected
from cnnspec.errors import DataError, UsageError
from cnnspec.inference.paired_test import holm, paired_p
from cnnspec.inference.predictor import Predictor
from cnnspec.inference.scored_split import scoring_split
from cnnspec.report.comparison import Compared, Comparison, Gap, differences
from cnnspec.runtime.named_download import download
from cnnspec.text import counted
from cnnspec.training.run import Run, open_run


def compare(
    *runs: Any, data: Any = None, value_range: float | None = None, progress: Progress | None = None
) -> Comparison:
    """Sets runs side by side, and tests each gap between them on the test samples that they share.

    Args:
        runs: Two or more `Run`s or run folders, or one list of them.
        data: Score them again on this, leaving out whatever any of them was trained on.
        value_range: The value that stands for white in `data`, where that is not clear.
        progress: Called with a label, the number done and the total.

    Raises:
        DataError: The runs have no test samples in common.

    >>> good = cnnspec.train("dense 10 softmax", "digits", epochs=5)
    >>> poor = cnnspec.train("dense 1; dense 10 softmax", "digits", epochs=1)
    >>> (gap,) = cnnspec.compare(good, poor).gaps
    >>> gap.better, gap.significant
    ('run 1', True)
    """
    given = list(runs[0] if len(runs) == 1 and isinstance(runs[0], list | tuple) else runs)
    if len(given) < 2 or not all(isinstance(each, Run | str | os.PathLike) for each in given):
        raise UsageError("compare takes two or more runs, or their folders")
    opened = [each if isinstance(each, Run) else open_run(each) for each in given]
    names = [str(run.folder or f"run {number}") for number, run in enumerate(opened, 1)]
    names = [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
    if len({run.trained.card.task_name for run in opened}) > 1:
        raise UsageError("these runs learned different tasks, so their scores cannot be compared")
    notes, results, white = list[str](), list[Array](), parse_value_range(value_range)
    surveyed = cache(lambda source, stated: survey(source or data, stated, download=download))
    for name, run in zip(names, opened, strict=True):
        kept = _kept_results(run) if data is None else None
        if kept is None:
            try:
                found = surveyed(_own_data(run) if data is None else None, run.trained.card.stated)
                kept = _scored_again(run, found, white, progress)
            except DataError as error:
                why = f"{name} kept no results for its test samples, so it needs `--data`"
                raise DataError(f"{why if data is None else f'cannot score {name}'}: {error}") from None
            notes.append(f"{name} was scored again, on {counted(len(kept), 'sample')} that it has not seen.")
            if not run.trained.card.lists_every_sample:
                notes[-1] += " It lists only some of its training samples, so others may be among them."
        results.append(kept)
    shared, groups = _shared(results, is_new_data=data is not None)
    if any(len(each) > len(groups) for each in results):
        notes.append(f"Their test samples or labels differ, so only the {len(groups):,} in common count.")
    metric = opened[0].trained.card.task.metrics[0]
    pairs = list(combinations(range(len(opened)), 2))
    leads = [metric.sign * (shared[a] - shared[b]) for a, b in pairs]
    chances = [paired_p(lead, groups) for lead in leads]
    gaps = [
        Gap.of(names[a], names[b], lead, p, adjusted)
        for (a, b), lead, p, adjusted in zip(pairs, leads, chances, holm(chances), strict=True)
    ]
    compared = [_compared(*each) for each in zip(names, opened, shared, strict=True)]
    settings, lines = differences([run.spec for run in opened])
    return Comparison(metric, compared, gaps, len(groups), len(set(groups.tolist())), settings, lines, notes)


def _kept_results(run: Run) -> Array | None:
    kept = read_results(RunFolder(run.folder)) if run.results is None and run.folder else run.results
    # The run whose weights it started from may have been trained on some of them.
    return None if kept is None else kept[~np.isin(kept["key"], run.trained.card.seen["key"])]


def _own_data(run: Run) -> str:
    network = check(run.spec).network
    if not network or not network.train.data:
        raise DataError("its spec does not say where the data is")
    return str(network.train.data)


def _scored_again(run: Run, found: DatasetInfo, white: float | None, progress: Progress | None) -> Array:
    scored = scoring_split(found, run.trained.card, progress, white)
    unseen = scored.split.subset(~np.isin(scored.split.groups, scored.split.groups[scored.seen]))
    if not len(unseen):
        raise DataError(f"it was trained on all of {found.name}")
    return results_of(unseen, Predictor(run.trained).score(unseen, progress))


def _shared(results: Sequence[Array], is_new_data: bool) -> tuple[list[Array], Array]:
    """Each run's results on the samples that all have, with the same targets; and those samples' groups."""
    places = []
    for own in results:
        copies, found = Counter[tuple[int, int]](), {}
        for place, sample in enumerate(zip(own["key"].tolist(), own["truth"].tolist(), strict=True)):
            copies[sample] += 1
            found[sample, copies[sample]] = place
        places.append(found)
    common = [sample for sample in places[0] if all(sample in other for other in places)]
    if not common:
        raise DataError(
            "no sample of this data is new to all of these runs; give other data"
            if is_new_data
            else "these runs have no test sample in common, with the same label, so they cannot be paired; "
            "give `--data` with samples that none was trained on"
        )
    rows = [own[[found[sample] for sample in common]] for own, found in zip(results, places, strict=True)]
    # Samples that any run holds to be related are.
    links = []
    for own in rows:
        _, firsts, numbers = np.unique(own["group"], return_index=True, return_inverse=True)
        links.append(np.stack([firsts[numbers], np.arange(len(own))], axis=1))
    return [own["result"].astype(np.float64) for own in rows], connected(len(common), np.concatenate(links))


def _compared(name: str, run: Run, results: Array) -> Compared:
    params = macs = None
    with suppress(UnknownSpecError):
        params, macs = run.trained.network.total_params, run.trained.network.macs
    return Compared(
        name=name,
        score=float(results.mean()),
        test_score=run.metrics[run.trained.card.task.metrics[0].test_name],
        folds=run.metrics.get("folds"),
        params=params,
        macs=macs,
        epochs=len(run.history),
        seconds=round(sum(row["seconds"] for row in run.history), 3),
    )
