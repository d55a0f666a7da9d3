"""Trains the variants in one process, a few epochs at a time, and keeps their progress on the disk."""

from typing import TYPE_CHECKING

from cnnspec.artifacts.folder import RunFolder
from cnnspec.errors import DataError, RunError
from cnnspec.runtime.startup import gpu_fallback_note
from cnnspec.sweeps.checking import Checker
from cnnspec.sweeps.ledger import Ledger
from cnnspec.sweeps.progress import SweepReporter
from cnnspec.sweeps.variants import Variant, ranked
from cnnspec.training import history
from cnnspec.training.plan import Plan, usable_memory
from cnnspec.training.run import Run, open_run
from cnnspec.training.train import begin, earlier_precision

if TYPE_CHECKING:
    from cnnspec.training.loop import TrainingLoop

# A variant that stays loaded need not be compiled again for its next round.
_MOST_LOADED = 6
_SHARE_OF_MEMORY = 0.25


class Runner:
    def __init__(self, checker: Checker, ledger: Ledger, reporter: SweepReporter, optimize: bool) -> None:
        from cnnspec.runtime.backends.device import find_device

        self._checker, self._ledger, self._reporter, self._optimize = checker, ledger, reporter, optimize
        self.device = find_device()
        if not self.device.is_gpu and (note := gpu_fallback_note()):
            reporter.inner.note(note)
        self._loaded: dict[Variant, TrainingLoop] = {}
        for saved in ledger.begun:
            self._recorded(Variant(saved["values"]), ledger.folder_of(saved["number"]))

    def _recorded(self, variant: Variant, folder: RunFolder) -> Plan:
        """Its plan, if that is the one which its folder began with."""
        plan = self._checker.plan(variant).for_device(
            self.device.has_fast_bfloat16, earlier_precision(folder)
        )
        begin(folder, plan, self._checker.request(variant.values))
        return plan

    def _load(self, variant: Variant) -> "TrainingLoop":
        from cnnspec.training.loop import TrainingLoop

        if variant not in self._loaded:
            folder = self._ledger.folder_of(variant.number)
            plan = self._recorded(variant, folder)
            self._make_room(plan)
            fitting = self._loaded[variant] = TrainingLoop(plan, self.device, self._optimize)
            if checkpoint := folder.read_checkpoint():
                fitting.restore(checkpoint)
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
        if fitting := self._loaded.pop(variant, None):
            fitting.trainer.close()

    def advance(self, variant: Variant, share: float) -> None:
        """To that share of its epochs. What is done is not done again, which is how a sweep resumes."""

        if variant.status != "training" or variant.has_passed(share):
            return None
        try:
            fitting = self._load(variant)
        except DataError as fault:
            return self._retire(variant, fault)
        folder, reporter = self._ledger.folder_of(variant.number), self._reporter.of(variant)
        while not fitting.is_done and len(fitting.history) < variant.epochs_at(share):
            try:
                fitting.run_epoch(reporter)
            except RunError as fault:
                return self._retire(variant, fault)
            folder.write_checkpoint(fitting.checkpoint())
            folder.write_history(fitting.history)
            self._note_progress(variant, fitting)
        # The checkpoint can be an epoch ahead of the ledger, if the sweep was killed between the two.
        self._note_progress(variant, fitting)
        self._reporter.advanced(variant)
        for beaten in [each for each in ranked(self._ledger.variants) if each.status == "finished"][1:]:
            self._release(beaten)
        return None

    def _note_progress(self, variant: Variant, fitting: "TrainingLoop") -> None:
        variant.history = list(fitting.history)
        variant.status = "finished" if fitting.is_done else "training"
        variant.kept_epoch = (
            fitting.final_epoch if fitting.is_done else history.best_epoch(variant.history, None)
        )
        self._ledger.save()

    def stop(self, variant: Variant) -> None:
        if variant.status == "training":
            self._retire(variant)

    def _retire(self, variant: Variant, fault: Exception | None = None) -> None:
        if fault:
            variant.status, variant.reason = "failed", str(fault)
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

        if folder and folder.is_finished and folder.has("report.html"):
            return open_run(folder.path)
        fitting = self._load(winner)
        while not fitting.is_done:  # Only if its checkpoint was deleted.
            fitting.run_epoch(self._reporter.of(winner))
        if folder:
            folder.path.mkdir(exist_ok=True)
            self._recorded(winner, folder)
            folder.write_history(fitting.history)
        run = finish(fitting, folder, self._reporter.inner)
        self._release(winner)
        return run

    def close(self) -> None:
        for variant in list(self._loaded):
            self._unload(variant)
