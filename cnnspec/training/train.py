"""One host's share of a run, from a request to a tested model and its folder."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from cnnspec.artifacts import record
from cnnspec.artifacts.folder import MODEL, RECORD, SPEC, RunFolder
from cnnspec.errors import Interrupted, RunError
from cnnspec.runtime.startup import gpu_fallback_note
from cnnspec.tasks.metric import LOSS
from cnnspec.training.memory import require_room_on_gpus
from cnnspec.training.options import RunOptions
from cnnspec.training.plan import Plan, make_plan
from cnnspec.training.process_group import ALONE, ProcessGroup
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request
from cnnspec.training.run import Run, open_run

if TYPE_CHECKING:
    from cnnspec.runtime.backends.device import Device
    from cnnspec.training.loop import TrainingLoop


def train_on_host(
    request: Request, options: RunOptions, reporter: Reporter, group: ProcessGroup = ALONE
) -> Run | None:
    """Only host 0 writes and tests, so the others get None."""
    with group.together():
        flags = options.earlier_flags() if group.leads else {}
    request = request.under(group.from_leader(flags))
    with ExitStack() as stack:
        with group.together():
            plan = make_plan(request, reporter.reading)
        reporter.planned(plan)
        shared = {"--hosts": options.hosts and options.hosts.count, "--no-optimize": not options.optimize}
        group.require_agreement(plan.identity, shared)
        with group.together():
            folder = options.claim(stack, request.stem) if group.leads else None
        # Only now, with everything checked, is the framework loaded.
        device = load_device(reporter)
        from cnnspec.training.finish import finish
        from cnnspec.training.folds import cross_validate
        from cnnspec.training.loop import TrainingLoop

        with group.together():
            batch = min(plan.batch, len(plan.dataset.train))
            require_room_on_gpus(plan.network, batch, device.memory, device.replicas)
        plan = begin(plan, request, folder, device, group)
        if group.from_leader(bool(folder and folder.is_finished)):
            reporter.note("This run is already finished.")
            return open_run(folder.path) if folder else None
        folds = None
        if plan.settings.folds:
            folds = cross_validate(plan, device, options.optimize, reporter, folder, group)
        loop = TrainingLoop(plan, device, options.optimize, reporter.reading)
        with closing(loop.trainer):
            group.require_same(loop.has_features, "room on the disk for the frozen layers' outputs")
            reporter.compiled(plan, device.description, loop.trainer.notes)
            loop.resume(folder, group)
            if loop.history:
                reporter.note(f"Resuming after epoch {len(loop.history)}.")
            elif folder and options.resume:
                reporter.note("No epoch was finished in this folder, so the run starts from the beginning.")
            _train_or_save(loop, folder, options, reporter, group)
        with group.together():
            return finish(loop, folder, reporter, folds) if group.leads else None


def load_device(reporter: Reporter) -> "Device":
    from cnnspec.runtime.backends.device import find_device

    device = find_device()
    if not device.is_gpu and (note := gpu_fallback_note()):
        reporter.note(note)
    return device


def begin(
    plan: Plan, request: Request, folder: RunFolder | None, device: "Device", group: ProcessGroup = ALONE
) -> Plan:
    """The plan for this device. Records it in the folder, or refuses if that holds another run."""
    with group.together():
        earlier = folder.read_json(RECORD) if folder and folder.has(RECORD) else None
    precision = earlier and earlier["settings"]["precision"]
    plan = plan.for_device(*group.from_leader([device.has_fast_bfloat16, precision]))
    with group.together():
        if folder and earlier is None:
            started = {"versions": record.versions(), "flags": dict(request.overrides)}
            folder.write_json(RECORD, started | plan.identity)
        elif folder and earlier and (changed := "; ".join(record.changes(earlier, plan.identity))):
            raise RunError(f"cannot resume {folder.path}: {changed}. Undo that, or use a new `--out`")
        if folder and not folder.has(SPEC):
            folder.write_text(SPEC, plan.spec_text)
    return plan


def _train_or_save(
    loop: "TrainingLoop",
    folder: RunFolder | None,
    options: RunOptions,
    reporter: Reporter,
    group: ProcessGroup,
) -> None:
    """A run that is interrupted, or that diverges, still saves its best weights."""
    from cnnspec.training.finish import trained_model
    from cnnspec.training.loop import DivergedError

    try:
        for row in loop.train(reporter, folder, group):
            with group.together():
                if folder and options.tensorboard:
                    from cnnspec.runtime.tensorboard import log_epoch

                    names = [metric.name for metric in (LOSS, *loop.plan.task.metrics)]
                    log_epoch(folder.path / "tensorboard", row, names)
    except (KeyboardInterrupt, DivergedError) as stop:
        is_interrupt, best = isinstance(stop, KeyboardInterrupt), loop.best_weights()
        if folder and (loop.history or is_interrupt):
            trained_model(loop, best).save(folder)
            kept = f"epoch {loop.best_epoch}, the best so far" if loop.history else "the model so far"
            way_on = f" To go on, repeat the command with `--resume --out {folder.path}`." * is_interrupt
            reporter.note(f"Stopped. {folder.path / MODEL} holds {kept}.{way_on}")
        if is_interrupt:
            raise Interrupted(loop.model_with(best), loop.history) from None
        raise
