"""The choices that a run of format 1 began with, which it keeps when it is resumed."""

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment

FLAG = "format"
"""Among a run's remembered flags, marks one that began in format 1."""

_FLIPPED_SETS = ("cifar10", "cifar100", "fashion_mnist")


def safe_augment(data_name: str, shift: int) -> Augment:
    return Augment(flip="horizontal" if data_name in _FLIPPED_SETS else None, shift=shift)


def rescales_input(network: Network) -> bool:
    return any(node.kind == "rescale" for node in network.layers)
