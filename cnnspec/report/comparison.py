"""Runs side by side, as JSON and as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from typing import Any

from cnnspec.data.samples import Array
from cnnspec.tasks.metric import Metric
from cnnspec.text import counted, printable

_LEVEL = 0.05
_CAVEAT = (
    "The test covers the luck of the test samples, not seed-to-seed noise: before you credit a setting, "
    "train with other seeds."
)
_COMMENT = re.compile(r'("[^"\n]*")|#.*')
_SETTINGS = re.compile(r"^train \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Compared:
    name: str
    score: float
    """On the shared samples."""
    test_score: float | None
    """On the run's own test samples."""
    folds: Mapping[str, Any] | None
    params: int | None
    macs: int | None
    """Both are None where the spec has a layer kind that this process lacks."""
    epochs: int
    seconds: float
    """In those epochs."""


@dataclass(frozen=True)
class Gap:
    better: str
    worse: str
    gap: float
    wins: int
    losses: int
    """The samples on which `better` did better, and worse."""
    p: float
    p_adjusted: float
    """For the number of pairs, by Holm's method."""
    significant: bool

    @classmethod
    def of(cls, first: str, second: str, leads: Array, p: float, adjusted: float) -> "Gap":
        """`leads` has how much better the first did on each sample."""
        if leads.sum() < 0:
            first, second, leads = second, first, -leads
        wins, losses = int((leads > 0).sum()), int((leads < 0).sum())
        return cls(first, second, abs(float(leads.mean())), wins, losses, p, adjusted, adjusted < _LEVEL)


@dataclass(frozen=True, repr=False)
class Comparison:
    metric: Metric
    runs: Sequence[Compared]
    gaps: Sequence[Gap]
    """One for each pair of runs."""
    samples: int
    groups: int
    settings: Mapping[str, Sequence[str | None]]
    """Those that differ, with each run's value."""
    spec_lines: Sequence[Sequence[str]]
    """For each run, the lines that it drops from the first run's spec (`- `) and adds to it (`+ `)."""
    notes: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"metric": self.metric.name, "notes": [*self.notes, _CAVEAT]}

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        show, runs = self.metric.format, self.runs
        rows = {"": [run.name for run in runs], self.metric.name: [show(run.score, 2) for run in runs]}
        if any(run.test_score is not None and abs(run.test_score - run.score) > 1e-6 for run in runs):
            rows["on its own test"] = ["-" if r.test_score is None else show(r.test_score, 2) for r in runs]
        if any(run.folds for run in runs):
            rows["cross-validated"] = [
                f"{show(f['mean'], 2)} ± {show(f['std'], 2)} ({len(f['scores'])} folds)" if f else "-"
                for f in (run.folds for run in runs)
            ]
        rows["parameters"] = ["-" if run.params is None else f"{run.params:,}" for run in runs]
        rows["multiply-adds"] = ["-" if run.macs is None else f"{run.macs:,}" for run in runs]
        rows["time in epochs"] = [f"{run.seconds:,.1f} s" for run in runs]
        table = [[name, *cells] for name, cells in rows.items()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *cells in table:
            yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        if self.settings:
            yield from ("", "Settings that differ, in the same order:")
        for name, values in self.settings.items():
            yield f"  {name}: {' | '.join(value or '-' for value in values)}"
        for run, lines in zip(runs, self.spec_lines, strict=True):
            if lines:
                yield from ("", f"From the spec of {runs[0].name} to that of {run.name}:")
                yield from (f"  {line}" for line in lines)
        related = f" in {counted(self.groups, 'group')}" * (self.groups < self.samples)
        adjusted = f", with p adjusted for {len(self.gaps)} pairs" * (len(self.gaps) > 1)
        yield from ("", f"Paired on {counted(self.samples, 'sample')}{related}{adjusted}:")
        for gap in self.gaps:
            size = self.metric.gap(gap.gap, 2)
            lead = f"leads {gap.worse} by {size}" if gap.gap else f"ties with {gap.worse}"
            verdict = "more than noise" if gap.significant else "within noise"
            yield (
                f"  {gap.better} {lead}: {verdict} "
                f"(p = {gap.p_adjusted:.2g}; better on {gap.wins:,}, worse on {gap.losses:,})"
            )
        yield from ("", *self.notes, _CAVEAT)


def differences(specs: Sequence[str]) -> tuple[dict[str, list[str | None]], list[list[str]]]:
    """A `Comparison`'s `settings` and `spec_lines`, from the specs as runs resolve them."""
    settings, bodies = [], []
    for spec in (_COMMENT.sub(r"\1", spec) for spec in specs):
        lines = "".join(_SETTINGS.findall(spec)).splitlines()
        settings.append(dict(line.strip().partition(" ")[::2] for line in lines if line.strip()))
        bodies.append([line.rstrip() for line in _SETTINGS.sub("", spec).splitlines() if line.strip()])
    values = {name: [each.get(name) for each in settings] for own in settings for name in own}
    changed = {name: own for name, own in values.items() if len(set(own)) > 1}
    return changed, [list(_changed_lines(bodies[0], body)) for body in bodies]


def _changed_lines(old: list[str], new: list[str]) -> Iterator[str]:
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind != "equal":
            yield from (f"- {line}" for line in old[start:end])
            yield from (f"+ {line}" for line in new[new_start:new_end])
