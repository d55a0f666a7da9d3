"""The child process that `supervisor` starts: a task comes on standard input, and messages go back."""

import os
import pickle
import signal
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.text import Text

from cnnspec.artifacts.folder import METRICS, MODEL, RunFolder
from cnnspec.errors import CnnspecError, FrameworkError
from cnnspec.layers.registry import register_layer
from cnnspec.runtime.process import take_process
from cnnspec.runtime.startup import explaining_failure, noting_gpu_faults
from cnnspec.training.options import RunOptions
from cnnspec.training.process_group import ProcessGroup
from cnnspec.training.progress import LineReporter
from cnnspec.training.request import Request
from cnnspec.training.run import Run
from cnnspec.training.train import train_on_host


class _Relay(LineReporter):
    def __init__(self, pipe: IO[bytes], explain: bool) -> None:
        super().__init__(Console(quiet=True), explain)
        self._pipe = pipe

    def send(self, *message: Any) -> None:
        self._pipe.write(pickle.dumps(message))
        self._pipe.flush()

    def say(self, text: str | Text, style: str = "") -> None:
        self.send("say", text, style)

    def show(self, label: str, share: float, figures: str) -> None:
        self.send("show", label, share, figures)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _files_of(run: Run) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="cnnspec-") as scratch:
        path = run.folder or Path(scratch)
        if not run.folder:
            run.trained.save(RunFolder(path))
            RunFolder(path).write_json(METRICS, run.metrics)
        return {name: (path / name).read_bytes() for name in (MODEL, METRICS)}


def _outcome(group: ProcessGroup, run: Run | None) -> Path | dict[str, bytes]:
    """Every host returns the tested model, though only host 0 has a folder."""
    own = _files_of(run) if run else {}
    files = {name: group.bytes_from_leader(own.get(name, b"")) for name in (MODEL, METRICS)}
    return run.folder if run and run.folder else files


def main() -> None:
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Gloo prints on standard output.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # It is how the supervisor stops us, so never ignored.
    take_process()
    kinds, request, options, own_address, explain = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for kind in kinds:
        register_layer(kind)
    relay = _Relay(pipe, explain)
    try:
        _join_and_train(request, options, own_address, relay)
    except FrameworkError as error:
        relay.send("outcome", error)
    except KeyboardInterrupt:
        relay.send("outcome", KeyboardInterrupt())


def _join_and_train(request: Request, options: RunOptions, own_address: str, relay: _Relay) -> None:
    hosts = options.hosts
    assert hosts
    with explaining_failure():
        from cnnspec.runtime import rendezvous

    relay.send("waiting")
    with noting_gpu_faults():
        rendezvous.join(hosts.address, hosts.count, hosts.index, own_address, hosts.timeout, hosts.silence)
    relay.send("met")
    group = ProcessGroup(hosts.index, rendezvous.gather)
    try:
        relay.send("outcome", _outcome(group, train_on_host(request, options, relay, group)))
    except (CnnspecError, OSError) as error:
        relay.send("outcome", error)
    # Host 0 takes the coordinator with it, which would abort a host that had not yet reported.
    rendezvous.leave()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # JAX's exit handlers would wait for the other hosts.
    os._exit(0)
