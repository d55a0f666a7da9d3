"""One run, from a request to a tested model and its folder."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cnnspec.errors import MissingExtraError, RunError, UsageError
from cnnspec.runtime.startup import request_backend
from cnnspec.training import record
from cnnspec.training.folder import RECORD, Folder, fresh_folder
from cnnspec.training.plan import Plan, make_plan
from cnnspec.training.request import Request
from cnnspec.training.run import Run, open_run
from cnnspec.training.watcher import Watcher

if TYPE_CHECKING:
    from cnnspec.training.fitting import Fitting


@dataclass(frozen=True)
class Conduct:
    """How a run is carried out. Beyond rounding, none of it changes the result."""

    out: Path | None = None
    numbered_in: Path | None = None
    """Without `out`, where to make a new numbered folder. With neither, nothing is written."""
    resume: bool = False
    optimize: bool = True
    backend: str | None = None
    tensorboard: bool = False


def train(request: Request, conduct: Conduct, watcher: Watcher) -> Run:
    _check_conduct(conduct)
    with ExitStack() as stack:
        stack.callback(watcher.close)
        folder = Folder(conduct.out) if conduct.out else None
        if folder:
            folder.require_usable(conduct.resume)
            if folder.has(RECORD):
                # The flags that the run was started with need not be typed again.
                request = request.under(folder.read_json(RECORD)["flags"])
        plan = make_plan(request, watcher)
        watcher.planned(plan)
        if not folder and conduct.numbered_in:
            folder = Folder(fresh_folder(conduct.numbered_in, Path(plan.network.name).stem.strip("<>")))
        if folder:
            stack.enter_context(folder.locked())
            # Again, now that nobody else can be writing.
            folder.require_usable(conduct.resume)
        run = _carry_out(plan, request, folder, conduct, watcher)
        watcher.finished(run)
        return run


def _check_conduct(conduct: Conduct) -> None:
    if conduct.resume and not conduct.out:
        raise UsageError("`--resume` continues the run in `--out`, so give that folder")
    if conduct.tensorboard and not (conduct.out or conduct.numbered_in):
        raise UsageError("TensorBoard logs go in the run folder, so give `out`")
    if conduct.tensorboard and find_spec("tensorboard") is None:
        raise MissingExtraError("TensorBoard logging", "tensorboard")
    if conduct.backend:
        request_backend(conduct.backend)


def _carry_out(
    plan: Plan, request: Request, folder: Folder | None, conduct: Conduct, watcher: Watcher
) -> Run:
    # Only now, with everything checked, is the framework loaded.
    from cnnspec.runtime.device import find_device
    from cnnspec.runtime.framework import seeded
    from cnnspec.training.finishing import finish
    from cnnspec.training.fitting import Fitting

    device = find_device()
    plan = plan.for_device(device.has_fast_bfloat16)
    if folder:
        _begin(folder, plan, request)
        if folder.is_finished:
            watcher.note("This run is already finished.")
            return open_run(folder.path)
    with seeded(plan.seed):
        fitting = Fitting(plan, device, conduct.optimize)
        watcher.compiled(plan, device.description, fitting.trainer.notes)
        if folder and (checkpoint := folder.read_checkpoint()):
            fitting.restore(checkpoint)
            folder.write_history(fitting.history)
            watcher.note(f"Resuming after epoch {len(fitting.history)}.")
        elif conduct.resume:
            watcher.note("No epoch was finished in this folder, so the run starts from the beginning.")
        try:
            _fit(fitting, folder, conduct, watcher)
        finally:
            fitting.trainer.close()
        return finish(fitting, folder, watcher)


def _begin(folder: Folder, plan: Plan, request: Request) -> None:
    identity = record.identity(plan)
    if not folder.has(RECORD):
        folder.write_json(
            RECORD, {"versions": record.versions(), "flags": dict(request.overrides), **identity}
        )
    elif changed := list(record.changes(folder.read_json(RECORD), identity)):
        raise RunError(f"cannot resume {folder.path}: {'; '.join(changed)}. Undo that, or use a new `--out`")
    if not folder.has("spec.cnn"):
        folder.write_text("spec.cnn", plan.spec_text)


def _fit(fitting: "Fitting", folder: Folder | None, conduct: Conduct, watcher: Watcher) -> None:
    from cnnspec.training.finishing import save_model
    from cnnspec.training.fitting import DivergedError

    try:
        while not fitting.is_done:
            row, pace = fitting.run_epoch(watcher)
            if folder:
                folder.write_checkpoint(fitting.checkpoint())
                folder.write_history(fitting.history)
                if conduct.tensorboard:
                    from cnnspec.runtime.boards import log_epochs

                    log_epochs(folder.path / "tensorboard", [row])
            watcher.epoch_ended(row, pace)
    except (KeyboardInterrupt, DivergedError) as stop:
        is_interrupt = isinstance(stop, KeyboardInterrupt)
        if folder and (fitting.history or is_interrupt):
            save_model(folder, fitting.best_model(), fitting.plan)
            kept = f"epoch {fitting.best_epoch}, the best so far" if fitting.history else "the model so far"
            way_on = f" Go on with `--resume --out {folder.path}`." if is_interrupt else ""
            watcher.note(f"Stopped. {folder.path / 'model.keras'} holds {kept}.{way_on}")
        raise
