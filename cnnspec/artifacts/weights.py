"""Weights and checkpoints: arrays by path, stored as safetensors with a checksum."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save
from xxhash import xxh3_64

from cnnspec.data.samples import Array

Weights = Mapping[str, Array]
"""By path, such as `stage2/unit1/conv1/kernel`."""

_BEST = "best:"


def _checksum(weights: Weights, note: str) -> str:
    digest = xxh3_64(note.encode())
    for path in sorted(weights):
        digest.update(f"{path} {weights[path].dtype} {weights[path].shape}".encode())
        digest.update(weights[path].tobytes())
    return digest.hexdigest()


def weights_to_bytes(weights: Weights, note: str = "") -> bytes:
    arrays = {path: np.asarray(values, order="C") for path, values in weights.items()}
    return save(arrays, {"note": note, "checksum": _checksum(arrays, note)})


def weights_from_bytes(content: bytes) -> tuple[Weights, str]:
    """The weights and their note. Raises ValueError if they are damaged."""
    try:
        weights = load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        if metadata["checksum"] == _checksum(weights, metadata["note"]):
            return weights, metadata["note"]
    except (SafetensorError, KeyError) as error:
        raise ValueError(error) from error
    raise ValueError("the checksum differs")


@dataclass(frozen=True)
class Checkpoint:
    history: list[dict[str, float]]
    state: Weights
    """The weights, the seeds and the optimizer's slots, after the last epoch."""
    best: Weights

    def to_bytes(self) -> bytes:
        best = {_BEST + path: values for path, values in self.best.items()}
        return weights_to_bytes({**self.state, **best}, json.dumps(self.history))

    @staticmethod
    def from_bytes(content: bytes) -> "Checkpoint":
        arrays, history = weights_from_bytes(content)
        best = {path.removeprefix(_BEST): values for path, values in arrays.items() if path.startswith(_BEST)}
        return Checkpoint(
            json.loads(history), {p: v for p, v in arrays.items() if not p.startswith(_BEST)}, best
        )
