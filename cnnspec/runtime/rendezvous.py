"""Joins JAX's distributed runtime, and passes bytes between hosts with its collectives.

JAX ends the whole process when a host is lost, so this belongs in a process of its own.
"""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from cnnspec.runtime.private import bind_jax_collectives


def join(coordinator: str, count: int, index: int, own_address: str, timeout: int, silence: int) -> None:
    """Returns once every host has come."""
    # It would swallow SIGTERM, which is how a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        # Under Slurm, detection would leave each host one GPU.
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=silence,
    )
    bind_jax_collectives(own_address)
    # The first collective connects the devices, and gives up after 30 s. Now is when all are at one point.
    gather(b"")


def leave() -> None:
    jax.distributed.shutdown()


def gather(own: bytes) -> list[bytes]:
    """What each host gave, in order. Every host must call it."""
    sizes = np.zeros(jax.process_count(), "<i8")
    sizes[jax.process_index()] = len(own)
    ends = _combined(sizes.view(np.uint8)).view("<i8").cumsum().tolist()
    starts = [0, *ends[:-1]]
    whole = np.zeros(ends[-1], np.uint8)
    whole[starts[jax.process_index()] : ends[jax.process_index()]] = np.frombuffer(own, np.uint8)
    whole = _combined(whole) if len(whole) else whole
    return [whole[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]


def _largest(rows: Any) -> Any:
    return rows.max(0)


def _combined(row: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The hosts' rows as one, where each has zeros in the others' places."""
    mesh = Mesh(np.array(jax.devices()), ("devices",))
    dealt, whole = NamedSharding(mesh, PartitionSpec("devices")), NamedSharding(mesh, PartitionSpec())
    rows = jax.make_array_from_callback((jax.device_count(), len(row)), dealt, lambda _: row[None])
    return np.asarray(jax.jit(_largest, out_shardings=whole)(rows))
