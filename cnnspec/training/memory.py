"""Refuses a run that would not fit in the machine's memory, or in a GPU's."""

from math import ceil

import psutil

from cnnspec.cgroups import memory_limit
from cnnspec.compiler.network import Network
from cnnspec.errors import RunError
from cnnspec.text import byte_size

# Mixed precision and fused operations can halve what a GPU needs, and a run that fits must be let run.
_MOST_SAVING = 2


def usable_memory() -> int:
    """The machine's, or a container's or a job's limit if that is less."""
    return int(min(psutil.virtual_memory().total, memory_limit()))


def require_room(network: Network, batch: int) -> int:
    """Gives the largest batch that fits."""
    memory = usable_memory()
    if batch > (largest := _largest_batch(network, memory)):
        raise _refusal(network.memory(batch), batch, f"this machine has {byte_size(memory)}", largest)
    return largest


def require_room_on_gpus(network: Network, batch: int, memory: int | None, gpus: int) -> None:
    """`memory` is that of one, if it is known. Each holds all the weights, and its share of the batch."""
    if memory and (needed := network.memory(ceil(batch / gpus))) > _MOST_SAVING * memory:
        has = f"{'each' if gpus > 1 else 'the'} GPU has {byte_size(memory)}"
        raise _refusal(needed, batch, has, gpus * _largest_batch(network, memory))


def _largest_batch(network: Network, memory: int) -> int:
    single = network.memory(1)
    return (memory - single) // (network.memory(2) - single) + 1


def _refusal(needed: int, batch: int, has: str, largest: int) -> RunError:
    way_out = f"a batch of at most {largest}" if largest > 0 else "fewer parameters or a smaller input"
    return RunError(
        f"training this network at batch {batch} needs about {byte_size(needed)}, and {has}; use {way_out}"
    )
