"""Help for a skip connection whose sides do not match: the nearest input, crop or pad that works."""

from collections.abc import Sequence

from cnnspec.compiler.expansion.trials import Trials
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.language.diagnostics import Diagnostic, Edit, Fix
from cnnspec.shapes import Shape, format_shape

_BUDGET = 600_000
_FURTHEST = 32
"""How far from the input's sides others are tried."""


def explain_mismatches(walk: Walk, errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    trials = _Trials(walk, budget=_BUDGET)
    return [trials.explain(error) if error.span in walk.mismatches else error for error in errors]


def _border(word: str, amounts: Shape) -> str:
    before, after = (tuple((amount + more) // 2 for amount in amounts) for more in (0, 1))
    before_text, after_text = (
        format_shape(each[:1] if len(set(each)) == 1 else each) for each in (before, after)
    )
    if before == after:
        return f"{word} {before_text}"
    return f"{word}{f' before={before_text}' * any(before)} after={after_text}"


class _Trials(Trials):
    def explain(self, error: Diagnostic) -> Diagnostic:
        own, *others = self.walk.mismatches[error.span]
        sides = {shape[:-1] for shape in others}
        if len(sides) != 1 or len(wanted := sides.pop()) != len(own) - 1 or wanted == own[:-1]:
            return error
        gaps = tuple(new - old for new, old in zip(wanted, own, strict=False))
        factors = {new / old for new, old in zip(wanted, own, strict=False)}
        steps = (
            [_border("pad", gaps)]
            if min(gaps) >= 0
            else [_border("crop", tuple(-gap for gap in gaps))] * (max(gaps) <= 0)
        )
        is_another_scale = len(factors) == 1 and (factor := factors.pop()).is_integer()
        steps = [f"upsample {factor:.0f}"] if is_another_scale else steps
        start = error.span._replace(end=error.span.start)
        fixes = [
            Fix(f"put `{step}` before it", (Edit(start, f"{step}; "),))
            for step in (*steps, f"resize {format_shape(wanted)}")
        ]
        fixes = [fix for fix in fixes if self._mends(fix.edits[0])][:1]
        offers = [fix.title for fix in fixes]
        if not is_another_scale and (shape := self._nearest_input()):
            offers.insert(0, f"use `input {format_shape(shape)}`, the nearest that works")
            if self.walk.input_statement:
                fixes.insert(0, Fix.replace(self.walk.input_statement, format_shape(shape), certain=False))
        return error._replace(help=", or ".join(offers), fixes=tuple(fixes)) if offers else error

    def _mends(self, edit: Edit) -> bool:
        """A later join may then fail in its turn, so it is enough that more layers are reached."""
        trial = self._edited(edit)
        return bool(trial and len(trial.graph.nodes) > len(self.walk.graph.nodes) + 1)

    def _nearest_input(self) -> Shape | None:
        if not self.walk.input:
            return None
        *sides, channels = self.walk.input.shape
        found: dict[int, int | None] = {}

        def works(candidate: Sequence[int]) -> bool:
            trial = self._run(self.walk.spec, (*candidate, channels))
            return trial is not None and not trial.mismatches and not trial.misfits

        def near(side: int) -> list[int]:
            others = range(max(1, side - _FURTHEST), side + _FURTHEST + 1)
            return sorted(others, key=lambda n: (abs(n - side), -n))

        for side in set(sides):
            found[side] = next((n for n in near(side) if works([n] * len(sides))), None)
        best = [found[side] or 0 for side in sides]
        return (*best, channels) if all(best) and works(best) else None
