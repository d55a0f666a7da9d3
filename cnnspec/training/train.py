"""One run, from a request to a tested model and its folder."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cnnspec.errors import Interrupted, MissingExtraError, RunError, UsageError
from cnnspec.runtime.hosts import Hosts
from cnnspec.runtime.startup import gpu_fallback_note, request_backend
from cnnspec.training import format_1, record
from cnnspec.training.folder import RECORD, Folder, fresh_folder
from cnnspec.training.plan import Plan, make_plan
from cnnspec.training.request import Request
from cnnspec.training.run import Run, open_run
from cnnspec.training.team import Team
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
        folder = Folder(self.out)
        folder.require_usable(self.resume, name)
        earlier = folder.read_json(name) if folder.has(name) else {}
        return dict(earlier.get("flags", {})) | ({format_1.FLAG: "1"} if earlier.get("format") == 1 else {})

    def claim(self, stack: ExitStack, stem: str, name: str = RECORD) -> Folder | None:
        """The folder to write, locked until the stack closes."""
        path = self.out or (self.numbered_in and fresh_folder(self.numbered_in, stem))
        if not path:
            return None
        folder = Folder(path)
        stack.enter_context(folder.locked())
        # Again, now that nobody else can be writing.
        folder.require_usable(self.resume, name)
        return folder


def train(request: Request, conduct: Conduct, watcher: Watcher) -> Run:
    conduct.check()
    try:
        if conduct.hosts:
            from cnnspec.training.supervisor import supervise

            run: Run | None = supervise(request, conduct, conduct.hosts, watcher)
        else:
            run = take_part(Team(), request, conduct, watcher)
        assert run is not None
        watcher.finished(run)
        return run
    finally:
        watcher.close()


def take_part(team: Team, request: Request, conduct: Conduct, watcher: Watcher) -> Run | None:
    """This host's share of a run. Only host 0 writes and tests, so the others get None."""
    with team.together():
        flags = conduct.earlier_flags() if team.leads else {}
    request = request.under(team.from_leader(flags))
    with ExitStack() as stack:
        with team.together():
            plan = make_plan(request, watcher)
        watcher.planned(plan)
        shared = {"--hosts": conduct.hosts and conduct.hosts.count, "--no-optimize": not conduct.optimize}
        team.require_agreement(record.identity(plan), shared)
        with team.together():
            folder = conduct.claim(stack, request_stem(request)) if team.leads else None
        return _carry_out(team, plan, request, folder, conduct, watcher)


def request_stem(request: Request) -> str:
    return Path(request.spec.main.source.name).stem.strip("<>")


def _carry_out(
    team: Team, plan: Plan, request: Request, folder: Folder | None, conduct: Conduct, watcher: Watcher
) -> Run | None:
    # Only now, with everything checked, is the framework loaded.
    from cnnspec.runtime.device import find_device
    from cnnspec.training.finishing import finish
    from cnnspec.training.fitting import Fitting

    device = find_device()
    if not device.is_gpu and (note := gpu_fallback_note()):
        watcher.note(note)
    with team.together():
        earlier = earlier_precision(folder) if folder else None
    plan = plan.for_device(*team.from_leader([device.has_fast_bfloat16, earlier]))
    with team.together():
        if folder:
            begin(folder, plan, request)
        checkpoint = folder.read_checkpoint() if folder else None
    if team.from_leader(bool(folder and folder.is_finished)):
        watcher.note("This run is already finished.")
        return open_run(folder.path) if folder else None
    fitting = Fitting(plan, device, conduct.optimize)
    watcher.compiled(plan, device.description, fitting.trainer.notes)
    if folder and checkpoint:
        fitting.restore(checkpoint)
        folder.write_history(fitting.history)
    if not team.is_alone:
        fitting.restore(team.leaders_checkpoint(fitting.checkpoint()))
    if fitting.history:
        watcher.note(f"Resuming after epoch {len(fitting.history)}.")
    elif folder and conduct.resume:
        watcher.note("No epoch was finished in this folder, so the run starts from the beginning.")
    try:
        _fit(team, fitting, folder, conduct, watcher)
    finally:
        fitting.trainer.close()
    with team.together():
        return finish(fitting, folder, watcher) if team.leads else None


def earlier_precision(folder: Folder) -> str | None:
    return folder.read_json(RECORD)["settings"]["precision"].split()[-1] if folder.has(RECORD) else None


def begin(folder: Folder, plan: Plan, request: Request) -> None:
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


def _fit(team: Team, fitting: "Fitting", folder: Folder | None, conduct: Conduct, watcher: Watcher) -> None:
    from cnnspec.training.finishing import card_of, save_model
    from cnnspec.training.fitting import DivergedError

    try:
        while not fitting.is_done:
            row, pace = fitting.run_epoch(watcher)
            with team.together():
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
            save_model(folder, fitting.best_model(), card_of(fitting.plan))
            kept = f"epoch {fitting.best_epoch}, the best so far" if fitting.history else "the model so far"
            way_on = (
                f" To go on, repeat the command with `--resume --out {folder.path}`." if is_interrupt else ""
            )
            watcher.note(f"Stopped. {folder.path / 'model.keras'} holds {kept}.{way_on}")
        if is_interrupt:
            raise Interrupted(fitting.best_model(), fitting.history) from None
        raise
