"""One sweep, from a request to a tested winner and the comparison."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib.util import find_spec
from math import inf
from pathlib import Path

from cnnspec.artifacts.folder import REPORT, RunFolder
from cnnspec.errors import MissingExtraError, RunError, UsageError
from cnnspec.sweeps.checking import Checker
from cnnspec.sweeps.halving import halve
from cnnspec.sweeps.ledger import SWEEP, Ledger
from cnnspec.sweeps.page import sweep_page
from cnnspec.sweeps.progress import SweepReporter
from cnnspec.sweeps.result import Sweep
from cnnspec.sweeps.runner import Runner
from cnnspec.sweeps.space import Space
from cnnspec.sweeps.variants import Variant, curves_csv, ranked, results_csv
from cnnspec.training.options import RunOptions
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request

MOST_VARIANTS = 1000


def run_sweep(
    request: Request,
    vary: Mapping[str, object],
    trials: int | None,
    full: bool,
    options: RunOptions,
    reporter: Reporter,
) -> Sweep:
    options.check()
    request = request.under(options.earlier_flags(SWEEP))
    if options.out and RunFolder(options.out).has(SWEEP):
        earlier = RunFolder(options.out).read_json(SWEEP)
        vary, trials, full = vary or earlier["set"], trials or earlier["trials"], full or earlier["full"]
    space = Space.of(vary)
    _check_size(space, trials)
    if "folds" in space.varied:
        raise UsageError("variants are ranked on the same folds, so `folds` cannot differ among them")
    shown = SweepReporter(reporter, space.varied)
    with ExitStack() as stack:
        stack.callback(reporter.close)
        checker = Checker(request, space, reporter)
        grid = [checker.check(values) for values in space.grid()] if space.size <= MOST_VARIANTS else []
        fit = [variant for variant in grid if variant.status != "dropped"]
        if trials:
            from cnnspec.sweeps.search import Search

            search = Search(space, checker, fit if grid else None, trials)
        first = search.untried() if trials else next(iter(fit), None)
        if grid:
            shown.checked(grid)
        if first is None:
            raise checker.errors[0]
        shown.loaded(plan := checker.plan(first))
        to_the_end = full or bool(plan.settings.folds)  # Folds score only a finished training.
        if len(checker.splits) > 1:
            reporter.note("The variants differ in `seed` or `validation`, so in the samples that rank them.")

        folder = options.claim(stack, f"{request.stem}-sweep", SWEEP)
        scratch = folder or RunFolder(
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cnnspec-")))
        )
        asked = {"flags": dict(request.overrides), "set": space.written, "trials": trials, "full": full}
        ledger = Ledger(scratch, asked)
        for variant in grid:
            if not trials or variant.status == "dropped":
                ledger.enrol(variant)
        try:
            # Only now, with everything checked, is the framework loaded.
            runner = stack.enter_context(closing(Runner(checker, ledger, shown, options.optimize)))
            ledger.save()  # Not before the runner has found that the earlier work is of this spec.
            shown.say(f"training on {runner.device.description}")
            if ledger.begun:
                reporter.note(
                    f"Resuming, with {sum(len(each['history']) for each in ledger.begun)} epochs done."
                )
            if trials:
                search.run(runner, ledger, to_the_end, first)
            else:
                halve(runner, fit, shown, to_the_end)
            run = runner.test_and_save(_winner(runner, ledger), folder and RunFolder(folder.path / "best"))
        except KeyboardInterrupt:
            if folder:
                reporter.note(f"Stopped. To go on, repeat the command with `--resume --out {folder.path}`.")
            raise
        result = Sweep(ranked(ledger.variants), run, folder.path if folder else None)
        if folder:
            _write_comparison(folder, result, space.varied, request.stem)
        shown.finished(result)
        return result


def _check_size(space: Space, trials: int | None) -> None:
    if trials is None:
        if space.size > MOST_VARIANTS:
            size = "no end of" if space.size == inf else f"{space.size:,}"
            raise UsageError(
                f"that makes {size} variants, and a grid has at most {MOST_VARIANTS:,}; "
                "add `--trials N` to search among them"
            )
    elif not 1 <= trials <= MOST_VARIANTS:
        raise UsageError(f"`--trials` is from 1 to {MOST_VARIANTS:,}, not {trials}")
    elif find_spec("optuna") is None:
        raise MissingExtraError("`--trials`", "search")


def _winner(runner: Runner, ledger: Ledger) -> Variant:
    # If the finalists all diverged, those that they beat get their turn after all.
    while (best := ranked(ledger.variants)[0]).status in ("stopped", "training"):
        best.status, best.reason = "training", ""
        runner.advance(best, 1)
    if best.status != "finished":
        raise RunError(f"no variant could be trained to the end: {best.reason}")
    return best


def _write_comparison(folder: RunFolder, result: Sweep, names: list[str], title: str) -> None:
    folder.write_text("results.csv", results_csv(result.variants, names))
    folder.write_text("curves.csv", curves_csv(result.variants, names))
    folder.write_text(REPORT, sweep_page(title, result, names))
