"""Successive halving: every variant trains a little, and the better ones go on."""

from math import ceil

from cnnspec.sweeps.progress import SweepReporter
from cnnspec.sweeps.runner import Runner
from cnnspec.sweeps.variants import Variant

REDUCTION = 3
ROUNDS = (1 / REDUCTION**2, 1 / REDUCTION)
"""The shares of its epochs after which a variant is judged."""

# Stopping one of three would save little, and an early lead is too unsure to leave a single finalist.
_FEWEST_TO_JUDGE = 4
_FINALISTS = 2


def halve(runner: Runner, variants: list[Variant], reporter: SweepReporter, full: bool) -> None:
    # A field that one round brings down to the finalists is judged only at the later, surer point.
    rounds = ROUNDS if ceil(len(variants) / REDUCTION) >= _FEWEST_TO_JUDGE - 1 else ROUNDS[1:]
    for share in () if full or len(variants) < _FEWEST_TO_JUDGE else rounds:
        reporter.round_began(len(variants), share)
        for variant in variants:
            runner.advance(variant, share)
        # Judged on the saved epochs alone, so that a resumed sweep makes the same choices.
        field = [each for each in variants if each.status != "failed" or each.has_passed(share)]
        field.sort(key=lambda variant: variant.standing(share), reverse=True)
        kept = max(_FINALISTS, ceil(len(variants) / REDUCTION))
        for variant in field[kept:]:
            runner.stop(variant)
        variants = field[:kept]
    reporter.round_began(len(variants), 1)
    for variant in variants:
        runner.advance(variant, 1)
