"""One run, from a request to a tested model and its folder."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cnnspec.artifacts import migrations as format_1
from cnnspec.artifacts import record
from cnnspec.artifacts.folder import RECORD, RunFolder, fresh_folder
from cnnspec.errors import Interrupted, MissingExtraError, RunError, UsageError
from cnnspec.runtime.startup import gpu_fallback_note, request_backend
from cnnspec.training.hosts import Hosts
from cnnspec.training.plan import Plan, make_plan
from cnnspec.training.process_group import ProcessGroup
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request
from cnnspec.training.run import Run, open_run

if TYPE_CHECKING:
    from cnnspec.training.loop import TrainingLoop


@dataclass(frozen=True)
class RunOptions:
    """How a run is carried out. Beyond rounding, none of it changes the result."""

    out: Path | None = None
    numbered_in: Path | None = None
    """Without `out`, where to make a new numbered folder. With neither, nothing is written."""
    resume: bool = False
    optimize: bool = True
    backend: str | None = None
    tensorboard: bool = False
    hosts: Hosts | None = None

    def check(self) -> None:
        writes = self.hosts is None or self.hosts.index == 0
        if writes and self.resume and not self.out:
            raise UsageError("`--resume` continues the run in `--out`, so give that folder")
        if writes and self.tensorboard and not (self.out or self.numbered_in):
            raise UsageError("TensorBoard logs go in the run folder, so give `out`")
        if writes and self.tensorboard and find_spec("tensorboard") is None:
            raise MissingExtraError("TensorBoard logging", "tensorboard")
        if self.hosts:
            if self.backend not in (None, "jax"):
                raise UsageError("several hosts train on JAX, so leave `--backend` out")
            if find_spec("jax") is None:
                raise MissingExtraError("training on several hosts", "jax")
        elif self.backend:
            request_backend(self.backend)

    def earlier_flags(self, name: str = RECORD) -> dict[str, str]:
        """Refuses a folder that is in use. The flags that its work began with need not be typed again."""
        if not self.out:
            return {}
        folder = RunFolder(self.out)
        folder.require_usable(self.resume, name)
        earlier = folder.read_json(name) if folder.has(name) else {}
        return dict(earlier.get("flags", {})) | ({format_1.FLAG: "1"} if earlier.get("format") == 1 else {})

    def claim(self, stack: ExitStack, stem: str, name: str = RECORD) -> RunFolder | None:
        """The folder to write, locked until the stack closes."""
        path = self.out or (self.numbered_in and fresh_folder(self.numbered_in, stem))
        if not path:
            return None
        folder = RunFolder(path)
        stack.enter_context(folder.locked())
        # Again, now that nobody else can be writing.
        folder.require_usable(self.resume, name)
        return folder


def train(request: Request, options: RunOptions, reporter: Reporter) -> Run:
    options.check()
    try:
        if options.hosts:
            from cnnspec.distributed.supervisor import supervise

            run: Run | None = supervise(request, options, options.hosts, reporter)
        else:
            run = take_part(ProcessGroup(), request, options, reporter)
        assert run is not None
        reporter.finished(run)
        return run
    finally:
        reporter.close()


def take_part(group: ProcessGroup, request: Request, options: RunOptions, reporter: Reporter) -> Run | None:
    """This host's share of a run. Only host 0 writes and tests, so the others get None."""
    with group.together():
        flags = options.earlier_flags() if group.leads else {}
    request = request.under(group.from_leader(flags))
    with ExitStack() as stack:
        with group.together():
            plan = make_plan(request, reporter)
        reporter.planned(plan)
        shared = {"--hosts": options.hosts and options.hosts.count, "--no-optimize": not options.optimize}
        group.require_agreement(record.identity(plan), shared)
        with group.together():
            folder = options.claim(stack, request_stem(request)) if group.leads else None
        return _carry_out(group, plan, request, folder, options, reporter)


def request_stem(request: Request) -> str:
    return Path(request.spec.main.source.name).stem.strip("<>")


def _carry_out(
    group: ProcessGroup,
    plan: Plan,
    request: Request,
    folder: RunFolder | None,
    options: RunOptions,
    reporter: Reporter,
) -> Run | None:
    # Only now, with everything checked, is the framework loaded.
    from cnnspec.runtime.backends.device import find_device
    from cnnspec.training.finish import finish
    from cnnspec.training.loop import TrainingLoop

    device = find_device()
    if not device.is_gpu and (note := gpu_fallback_note()):
        reporter.note(note)
    with group.together():
        earlier = earlier_precision(folder) if folder else None
    plan = plan.for_device(*group.from_leader([device.has_fast_bfloat16, earlier]))
    with group.together():
        if folder:
            begin(folder, plan, request)
        checkpoint = folder.read_checkpoint() if folder else None
    if group.from_leader(bool(folder and folder.is_finished)):
        reporter.note("This run is already finished.")
        return open_run(folder.path) if folder else None
    fitting = TrainingLoop(plan, device, options.optimize)
    reporter.compiled(plan, device.description, fitting.trainer.notes)
    if folder and checkpoint:
        fitting.restore(checkpoint)
        folder.write_history(fitting.history)
    if not group.is_alone:
        fitting.restore(group.leaders_checkpoint(fitting.checkpoint()))
    if fitting.history:
        reporter.note(f"Resuming after epoch {len(fitting.history)}.")
    elif folder and options.resume:
        reporter.note("No epoch was finished in this folder, so the run starts from the beginning.")
    try:
        _fit(group, fitting, folder, options, reporter)
    finally:
        fitting.trainer.close()
    with group.together():
        return finish(fitting, folder, reporter) if group.leads else None


def earlier_precision(folder: RunFolder) -> str | None:
    return folder.read_json(RECORD)["settings"]["precision"].split()[-1] if folder.has(RECORD) else None


def begin(folder: RunFolder, plan: Plan, request: Request) -> None:
    """Records what a run is, or refuses if the folder's record is of another."""
    identity = record.identity(plan)
    if not folder.has(RECORD):
        folder.write_json(
            RECORD, {"versions": record.versions(), "flags": dict(request.overrides), **identity}
        )
    elif changed := list(record.changes(folder.read_json(RECORD), identity)):
        raise RunError(f"cannot resume {folder.path}: {'; '.join(changed)}. Undo that, or use a new `--out`")
    if not folder.has("spec.cnn"):
        folder.write_text("spec.cnn", plan.spec_text)


def _fit(
    group: ProcessGroup,
    fitting: "TrainingLoop",
    folder: RunFolder | None,
    options: RunOptions,
    reporter: Reporter,
) -> None:
    from cnnspec.training.finish import card_of, save_model
    from cnnspec.training.loop import DivergedError

    try:
        while not fitting.is_done:
            row, stats = fitting.run_epoch(reporter)
            with group.together():
                if folder:
                    folder.write_checkpoint(fitting.checkpoint())
                    folder.write_history(fitting.history)
                    if options.tensorboard:
                        from cnnspec.runtime.tensorboard import log_epochs

                        log_epochs(folder.path / "tensorboard", [row])
            reporter.epoch_ended(row, stats)
    except (KeyboardInterrupt, DivergedError) as stop:
        is_interrupt = isinstance(stop, KeyboardInterrupt)
        if folder and (fitting.history or is_interrupt):
            save_model(folder, fitting.best_model(), card_of(fitting.plan))
            kept = f"epoch {fitting.best_epoch}, the best so far" if fitting.history else "the model so far"
            way_on = (
                f" To go on, repeat the command with `--resume --out {folder.path}`." if is_interrupt else ""
            )
            reporter.note(f"Stopped. {folder.path / 'model.keras'} holds {kept}.{way_on}")
        if is_interrupt:
            raise Interrupted(fitting.best_model(), fitting.history) from None
        raise
