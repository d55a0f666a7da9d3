"""Shares errors, settings and checkpoints among the hosts of a run, as JSON and plain arrays."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cnnspec.artifacts import record
from cnnspec.artifacts.weights import Checkpoint
from cnnspec.errors import CnnspecError, RunError

_SAME_VERSIONS = ("cnnspec", "keras", "jax", "numpy")


class ProcessGroup:
    """Every host makes the same calls in the same order. By default there is just this one."""

    def __init__(self, index: int = 0, gather: Callable[[bytes], list[bytes]] | None = None) -> None:
        self.leads = index == 0
        self.is_alone = gather is None
        self._gather = gather or (lambda own: [own])

    def _from_each(self, own: Any) -> list[Any]:
        return [json.loads(each) for each in self._gather(json.dumps(own).encode())]

    def from_leader(self, own: Any) -> Any:
        return self._from_each(own if self.leads else None)[0]

    def bytes_from_leader(self, own: bytes) -> bytes:
        return self._gather(own if self.leads else b"")[0]

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the body fails on any host, it fails on all, and they all say why."""
        try:
            yield
        except (CnnspecError, OSError) as error:
            self._from_each(str(error))
            raise
        for host, reason in enumerate(self._from_each(None)):
            if reason is not None:
                raise RunError(f"host {host} cannot go on: {reason}")

    def require_agreement(self, identity: dict[str, Any], flags: dict[str, Any]) -> None:
        """Hosts that ran different steps would hang, or train a model that is nobody's."""
        if self.is_alone:
            return
        own = {"identity": identity, "versions": record.versions(), "flags": flags}
        leader, *others = self._from_each(own)
        for host, other in enumerate(others, 1):
            if differences := list(_differences(leader, other, host)):
                raise RunError(
                    f"host {host} disagrees with host 0: {'; '.join(differences)}. "
                    "Every host needs the same spec, settings, data and versions"
                )

    def require_same(self, own: Any, what: str) -> None:
        if any(each != own for each in self._from_each(own)):
            raise RunError(f"the hosts differ in their {what}")

    def leaders_checkpoint(self, own: Checkpoint | None) -> Checkpoint | None:
        """So that only host 0 needs the run folder."""
        if self.is_alone:
            return own
        content = self.bytes_from_leader(own.to_bytes() if own else b"")
        return Checkpoint.from_bytes(content) if content else None


ALONE = ProcessGroup()


def _differences(leader: dict[str, Any], other: dict[str, Any], host: int) -> Iterator[str]:
    for package in _SAME_VERSIONS:
        ours, theirs = (each["versions"].get(package) for each in (leader, other))
        if ours != theirs:
            yield f"{package} is {ours} on host 0 and {theirs} on host {host}"
    for flag, ours in leader["flags"].items():
        if ours != other["flags"].get(flag):
            yield f"`{flag}` differs"
    if changes := "; ".join(record.changes(leader["identity"], other["identity"])):
        yield f"going from host 0 to host {host}, {changes}"
