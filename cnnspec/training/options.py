"""How a run is carried out, and which folder it gets."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cnnspec.artifacts.folder import RECORD, RunFolder, fresh_folder
from cnnspec.errors import MissingExtraError, UsageError
from cnnspec.runtime.startup import request_backend
from cnnspec.training.hosts import Hosts


@dataclass(frozen=True)
class RunOptions:
    """Beyond rounding, none of it changes the result."""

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
        return dict(folder.read_json(name).get("flags", {})) if folder.has(name) else {}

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
