"""Runs this host's share of a run in a child process, and says what became of it.

JAX aborts a process whose peer is lost, and can hang on its way out. Neither may happen to the caller.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from cnnspec.errors import RunError, UsageError
from cnnspec.layers.base import Layer
from cnnspec.layers.registry import BUILT_IN, layer_words
from cnnspec.training.hosts import Hosts
from cnnspec.training.options import RunOptions
from cnnspec.training.progress import LineReporter
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request
from cnnspec.training.run import Run, open_run

_SECONDS_TO_LEAVE = 10
_KILLED = -9  # By SIGKILL, a name that Windows lacks.
# How Gloo, NCCL and the coordination service speak of a peer that is gone.
_SIGNS_OF_LOSS = ("gloo", "nccl", "coordination", "heartbeat", "distributed service", "unavailable")


def supervise(request: Request, options: RunOptions, reporter: Reporter) -> Run:
    hosts = options.hosts
    assert hosts
    request.data_source(request.header().train)  # Report an error that every host shares without waiting.
    task = pickle.dumps((_own_layers(request), request, options, hosts.own_address(), _explains(reporter)))
    with tempfile.TemporaryFile() as log, _start(hosts, log) as child:
        supervision = _Supervision(child, hosts, reporter)
        try:
            supervision.send(task)
            outcome = supervision.follow()
        except KeyboardInterrupt:
            # Host 0 saves the best model so far. If a scheduler has told it too, it heeds only the first.
            child.terminate()
            supervision.allow(_SECONDS_TO_LEAVE if supervision.has_met else 0)
            supervision.follow()
            raise
        finally:
            supervision.end()
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome is None:
            log.seek(0)
            raise RunError(supervision.explain(log.read().decode(errors="replace")))
    return open_run(outcome) if isinstance(outcome, Path) else _unwritten_run(outcome)


def _explains(reporter: Reporter) -> bool:
    return isinstance(reporter, LineReporter) and reporter.explain


def _own_layers(request: Request) -> list[type[Layer]]:
    """The registered kinds, which the child has to import."""
    text = " ".join(file.source.text for file in (request.spec.main, *request.spec.used.values()) if file)
    kinds = {entry.kind for word, entry in layer_words().items() if word in text.lower()} - {*BUILT_IN}
    for kind in kinds:
        if kind.__module__ == "__main__" or "<locals>" in kind.__qualname__:
            raise UsageError(f"to train on several hosts, define {kind.__name__} in a module of its own")
    return list(kinds)


def _start(hosts: Hosts, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    settings = {
        "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
        "KERAS_BACKEND": "jax",
        # gRPC would send the hosts' traffic to a web proxy.
        "no_grpc_proxy": hosts.name,
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "cnnspec.distributed.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=os.environ | settings,
        start_new_session=True,  # Ctrl-C reaches it once, through us.
    )


class _Supervision:
    def __init__(self, child: "subprocess.Popen[bytes]", hosts: Hosts, reporter: Reporter) -> None:
        self._child, self._hosts, self._reporter = child, hosts, reporter
        self._timer: threading.Timer | None = None
        self._has_waited = self.has_met = False

    def send(self, task: bytes) -> None:
        """The pipe stays open: the child ends when it closes, however this process dies."""
        assert self._child.stdin
        with suppress(OSError):  # The child has died. Windows reports that as EINVAL, not as a broken pipe.
            self._child.stdin.write(task)
            self._child.stdin.flush()

    def allow(self, seconds: float | None) -> None:
        """How long the child may live from now."""
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = threading.Timer(seconds, self._child.kill)
            self._timer.start()

    def end(self) -> None:
        self.allow(None)
        self._child.kill()
        with suppress(OSError):
            assert self._child.stdin
            self._child.stdin.close()
        self._child.wait()

    def _messages(self) -> Iterator[tuple[Any, ...]]:
        assert self._child.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._child.stdout)

    def follow(self) -> Any:
        """Shows the child's progress until it ends, and gives its outcome if it had one."""
        hosts, outcome = self._hosts, None
        for kind, *details in self._messages():
            if kind == "waiting":
                self._has_waited = True
                self.allow(hosts.timeout)
                self._show("say", f"host {hosts.index} of {hosts.count}: meeting at {hosts.address}")
            elif kind == "met":
                self.has_met = True
                self.allow(None)
            elif kind == "outcome":
                (outcome,) = details
                self.allow(_SECONDS_TO_LEAVE)
            else:
                self._show(kind, *details)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_SECONDS_TO_LEAVE)
        return outcome

    def _show(self, kind: str, *details: Any) -> None:
        if isinstance(self._reporter, LineReporter):
            getattr(self._reporter, kind)(*details)

    def explain(self, log: str) -> str:
        hosts, way_on = self._hosts, "start every host again with `--resume` and host 0's `--out`"
        if self._has_waited and not self.has_met:
            return (
                f"the {hosts.count} hosts did not all meet at {hosts.address} within {hosts.timeout} s. "
                "Each needs the same `--hosts` and `--coordinator`, its own `--host-index`, and a route to "
                "host 0; `--host-timeout` allows more time"
            )
        if self._child.returncode == _KILLED:
            return f"training on this host was killed, perhaps for lack of memory; {way_on}"
        if self.has_met and any(sign in log[-4000:].lower() for sign in _SIGNS_OF_LOSS):
            return f"another host stopped or cannot be reached. Finished epochs are kept: {way_on}"
        last_words = "\n".join(log.strip().splitlines()[-20:])
        return f"training on this host ended with status {self._child.returncode}:\n{last_words}"


def _unwritten_run(files: dict[str, bytes]) -> Run:
    """A run with no folder here. Its files last as long as the Run, for when `.model` is asked for."""
    scratch = tempfile.TemporaryDirectory(prefix="cnnspec-")
    for name, content in files.items():
        Path(scratch.name, name).write_bytes(content)
    run = replace(open_run(scratch.name), folder=None)
    weakref.finalize(run.trained, scratch.cleanup)
    return run
