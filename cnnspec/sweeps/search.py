"""`--trials`: Optuna proposes variants, and stops those that trail.

The study lives in memory. A resumed sweep runs it again from its seed, and the ledger answers for the
trials that were done, so it goes on exactly where it was.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from cnnspec.sweeps.checking import Checker
from cnnspec.sweeps.halving import REDUCTION, ROUNDS
from cnnspec.sweeps.ledger import Ledger
from cnnspec.sweeps.runner import Runner
from cnnspec.sweeps.space import Assignment, Axis, Range, Space
from cnnspec.sweeps.variants import Variant

_MOST_DRAWS = 500
_setting_verbosity = threading.RLock()


@contextmanager
def _quiet() -> Iterator[None]:
    with _setting_verbosity:
        before = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            yield
        finally:
            optuna.logging.set_verbosity(before)


def _distribution(axis: Axis) -> BaseDistribution:
    if not isinstance(axis, Range):
        return CategoricalDistribution(axis)
    if axis.is_whole:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.is_logarithmic)
    return FloatDistribution(axis.low, axis.high, log=axis.is_logarithmic)


class Search:
    def __init__(self, space: Space, checker: Checker, fit: list[Variant] | None, trials: int) -> None:
        """`fit` is every variant that can be trained, if the space was small enough to check them all."""
        self._space, self._checker, self._trials = space, checker, trials
        self._distributions = {name: _distribution(axis) for name, axis in space.axes.items()}
        self._spare = None if fit is None else random.Random(0).sample(fit, len(fit))
        self._tried: set[Variant] = set()
        with _quiet():
            self._dice = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=1))
            self._study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=min(10, max(3, trials // 3))),
                pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=REDUCTION),
            )

    def _values(self, proposed: dict[str, Any]) -> Assignment:
        axes = self._space.axes.items()
        return {n: axis.written(proposed[n]) if isinstance(axis, Range) else proposed[n] for n, axis in axes}

    def _as_proposed(self, variant: Variant) -> dict[str, Any]:
        proposed: dict[str, Any] = dict(variant.values)
        for name, axis in self._space.axes.items():
            if isinstance(axis, Range):
                proposed[name] = (int if axis.is_whole else float)(proposed[name])
        return proposed

    def untried(self) -> Variant | None:
        """One at random that can be trained."""
        drawn = (
            self._checker.check(self._values(self._dice.ask(self._distributions).params))
            for _ in range(_MOST_DRAWS)
        )
        candidates = drawn if self._spare is None else self._spare
        return next((v for v in candidates if v.status != "dropped" and v not in self._tried), None)

    def run(self, runner: Runner, ledger: Ledger, full: bool, first: Variant) -> None:
        self._study.enqueue_trial(self._as_proposed(first))
        with _quiet():
            while len(self._tried) < self._trials:
                trial = self._study.ask(self._distributions)
                variant = ledger.enrol(self._checker.check(self._values(trial.params)))
                if variant.status != "dropped" and variant not in self._tried:
                    self._tried.add(variant)
                    self._carry_out(trial, variant, runner, full)
                    continue
                # The sampler learns to avoid what is pruned, and ignores what failed.
                state = TrialState.PRUNED if variant.status == "dropped" else TrialState.FAIL
                self._study.tell(trial, state=state)
                if (spare := self.untried()) is None:
                    return
                self._study.enqueue_trial(self._as_proposed(spare))

    def _carry_out(self, trial: optuna.Trial, variant: Variant, runner: Runner, full: bool) -> None:
        for rung, share in enumerate(() if full else ROUNDS):
            runner.advance(variant, share)
            if variant.status == "failed" and not variant.has_passed(share):
                break
            trial.report(variant.standing(share)[0], REDUCTION**rung)
            if trial.should_prune():
                runner.stop(variant)
                break
        runner.advance(variant, 1)
        if variant.status == "finished":
            self._study.tell(trial, variant.merit(variant.kept)[0])
        else:
            self._study.tell(trial, state=TrialState.PRUNED)
