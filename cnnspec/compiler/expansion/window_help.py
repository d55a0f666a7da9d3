"""Help for a window that does not fit: how the map shrank, and fixes that are tried on the whole spec."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby

from cnnspec.compiler.expansion.trials import Trials
from cnnspec.compiler.expansion.walk import Misfit, Walk
from cnnspec.ir.graph import Tensor
from cnnspec.language.diagnostics import Diagnostic, Edit, Fix
from cnnspec.shapes import Shape, format_shape

_LARGEST_SIDE = 1 << 16


def explain_misfits(walk: Walk) -> list[Diagnostic]:
    trials = _Trials(walk)
    return [
        trials.explain(error, walk.misfits[error.span]) if error.code == "window-too-large" else error
        for error in walk.diagnostics
    ]


def _trail(tensor: Tensor) -> str:
    """The sides of the map from the input to here, such as `32 → 30 → 15`."""
    history: list[Shape] = []
    step: Tensor | None = tensor
    while step and len(step.shape) == len(tensor.shape):
        history.append(step.shape[:-1])
        step = step.parent
    square = all(len(set(sides)) == 1 for sides in history)
    steps = [format_shape(sides[:1] if square else sides) for sides, _ in groupby(reversed(history))]
    return " → ".join(steps if len(steps) <= 12 else [*steps[:3], "…", *steps[-8:]]) if len(steps) > 1 else ""


class _Trials(Trials):
    def explain(self, error: Diagnostic, misfit: Misfit) -> Diagnostic:
        trail = _trail(misfit.source)
        label = f"the input here is {format_shape(misfit.source.shape)}{f' ({trail})' if trail else ''}"
        fixes = [fix for fix in self._edits(misfit) if self._helps(fix.edits[0])]
        offers = [fix.title for fix in fixes]
        if shape := self._smallest_input():
            verb = "" if offers and offers[-1].startswith("use") else "use "
            offers.append(f"{verb}an input of at least {format_shape(shape[:-1])}")
            if self.walk.input_statement:
                fixes.append(Fix.replace(self.walk.input_statement, format_shape(shape), certain=False))
        if len(offers) > 1:
            offers[-1] = f"or {offers[-1]}"
        otherwise = "shrink the map less before this layer: add `same`, or remove a pool or stride"
        help = ", ".join(offers) or otherwise
        if self.walk.input and not (self.walk.input_statement or self.walk.options.input):
            help += f" (the spec has no `input` line, so {format_shape(self.walk.input.shape)} was assumed)"
        return error._replace(label=label, help=help, fixes=tuple(fixes))

    def _edits(self, misfit: Misfit) -> list[Fix]:
        largest, argument = misfit.error.largest, misfit.error.argument
        if not largest or argument not in misfit.spans:
            return []
        window, padding = misfit.spans[argument], misfit.spans.get("padding")
        in_call = misfit.statement.text.partition("(")[0].isidentifier()
        same = Edit(padding, "same") if padding else Edit(window.after, ", same" if in_call else " same")
        noun = "kernel" if argument == "kernel" else "pool"
        size = format_shape(largest)
        return [Fix("add `same`", (same,)), Fix(f"use a {noun} of at most {size}", (Edit(window, size),))]

    def _smallest_input(self) -> Shape | None:
        if not self.walk.input or len(self.walk.input.shape) < 2:
            return None
        *sides, channels = self.walk.input.shape

        def fits(candidate: list[int]) -> bool:
            trial = self._run(self.walk.spec, (*candidate, channels))
            return trial is not None and not trial.misfits

        high = max(sides)
        while not fits([high := 2 * high] * len(sides)):
            if high > _LARGEST_SIDE or self.budget < 0:
                return None
        if len(set(sides)) == 1:
            best = [_least(sides[0], high, lambda side: fits([side] * len(sides)))] * len(sides)
        else:
            best = [high] * len(sides)
            for axis, side in enumerate(sides):
                best[axis] = _least(side, high, lambda n, i=axis: fits([*best[:i], n, *best[i + 1 :]]))  # type: ignore[misc]
        shape = (*best, channels)
        return shape if self._is_better(self._run(self.walk.spec, shape)) else None


def _least(low: int, high: int, works: Callable[[int], bool]) -> int:
    return low + bisect_left(range(low, high), True, key=works)
