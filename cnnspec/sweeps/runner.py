"""Trains the variants in one process, a few epochs at a time, and keeps their progress on the disk."""

from typing import TYPE_CHECKING

from cnnspec.artifacts.folder import REPORT, RunFolder, WriteError
from cnnspec.errors import DataError, RunError
from cnnspec.sweeps.checking import Checker
from cnnspec.sweeps.ledger import Ledger
from cnnspec.sweeps.progress import SweepReporter
from cnnspec.sweeps.variants import Variant, ranked
from cnnspec.training import history
from cnnspec.training.memory import usable_memory
from cnnspec.training.plan import Plan
from cnnspec.training.run import Run, open_run
from cnnspec.training.train import begin, load_device

if TYPE_CHECKING:
    from cnnspec.training.loop import TrainingLoop

# A variant that stays loaded need not be compiled again for its next round.
_MOST_LOADED = 6
_SHARE_OF_MEMORY = 0.25


class Runner:
    def __init__(self, checker: Checker, ledger: Ledger, reporter: SweepReporter, optimize: bool) -> None:
        self._checker, self._ledger, self._reporter, self._optimize = checker, ledger, reporter, optimize
        self.device = load_device(reporter.inner)
        self._loaded: dict[Variant, TrainingLoop] = {}
        for saved in ledger.begun:
            self._recorded(Variant(saved["values"]), ledger.folder_of(saved["number"]))

    def _recorded(self, variant: Variant, folder: RunFolder) -> Plan:
        """Its plan, if that is the one which its folder began with."""
        return begin(self._checker.plan(variant), self._checker.request(variant.values), folder, self.device)

    def _load(self, variant: Variant) -> "TrainingLoop":
        from cnnspec.training.loop import TrainingLoop

        if variant not in self._loaded:
            folder = self._ledger.folder_of(variant.number)
            plan = self._recorded(variant, folder)
            self._make_room(plan)
            loop = self._loaded[variant] = TrainingLoop(
                plan, self.device, self._optimize, self._reporter.inner.reading
            )
            loop.resume(folder)
            variant.epochs = plan.epochs
        return self._loaded[variant]

    def _make_room(self, coming: Plan) -> None:
        room = usable_memory() * _SHARE_OF_MEMORY - coming.network.memory(coming.batch)
        for place, variant in enumerate(ranked(self._loaded), 1):
            plan = self._loaded[variant].plan
            room -= plan.network.memory(plan.batch)
            if place >= _MOST_LOADED or room < 0:
                self._unload(variant)

    def _unload(self, variant: Variant) -> None:
        if loop := self._loaded.pop(variant, None):
            loop.trainer.close()

    def advance(self, variant: Variant, share: float) -> None:
        """To that share of its epochs. What is done is not done again, which is how a sweep resumes."""

        if variant.status != "training" or variant.has_passed(share):
            return None
        try:
            loop = self._load(variant)
        except DataError as error:
            return self._retire(variant, error)
        folder, reporter = self._ledger.folder_of(variant.number), self._reporter.of(variant)
        try:
            if loop.plan.settings.folds:
                from cnnspec.training.folds import cross_validate

                variant.folds = cross_validate(loop.plan, self.device, self._optimize, reporter, folder)
            for _ in loop.train(reporter, folder, until=variant.epochs_at(share)):
                self._note_progress(variant, loop)
        except WriteError:
            raise
        except RunError as error:
            return self._retire(variant, error)
        # The checkpoint can be an epoch ahead of the ledger, if the sweep was killed between the two.
        self._note_progress(variant, loop)
        self._reporter.advanced(variant)
        for beaten in [each for each in ranked(self._ledger.variants) if each.status == "finished"][1:]:
            self._release(beaten)
        return None

    def _note_progress(self, variant: Variant, loop: "TrainingLoop") -> None:
        variant.history = list(loop.history)
        variant.status = "finished" if loop.is_done else "training"
        variant.kept_epoch = (
            loop.final_epoch if loop.is_done else history.best_epoch(variant.history, None, variant.metric)
        )
        self._ledger.save()

    def stop(self, variant: Variant) -> None:
        if variant.status == "training":
            self._retire(variant)

    def _retire(self, variant: Variant, error: Exception | None = None) -> None:
        if error:
            variant.status, variant.reason = "failed", str(error)
            self._reporter.advanced(variant)
        else:
            variant.status, variant.reason = (
                "stopped",
                f"behind the others after epoch {variant.epochs_trained}",
            )
        self._ledger.save()
        self._release(variant)

    def _release(self, variant: Variant) -> None:
        self._unload(variant)
        self._ledger.folder_of(variant.number).drop_checkpoint()

    def test_and_save(self, winner: Variant, folder: RunFolder | None) -> Run:
        """The only place where a sweep reads the test data."""
        from cnnspec.training.finish import finish

        if folder and folder.is_finished and folder.has(REPORT):
            return open_run(folder.path)
        loop = self._load(winner)
        list(loop.train(self._reporter.of(winner), None))  # Only if its checkpoint was deleted.
        if folder:
            folder.path.mkdir(exist_ok=True)
            self._recorded(winner, folder)
            folder.write_history(loop.history)
        run = finish(loop, folder, self._reporter.inner, winner.folds)
        self._release(winner)
        return run

    def close(self) -> None:
        for variant in list(self._loaded):
            self._unload(variant)
