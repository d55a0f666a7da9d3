"""What the readers of weight files share: their result, their limit, and the names of a model's layers."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cnnspec.importing.keras_graph import LayerPath
from cnnspec.importing.sources import ModelError

MAX_WEIGHT_BYTES = 4 << 30

_ORDER = ("depthwise_kernel", "pointwise_kernel", "kernel", "bias", "gamma", "beta")
_ORDER_OF = {name: rank for rank, name in enumerate((*_ORDER, "moving_mean", "moving_variance"))}


class Stored(NamedTuple):
    path: LayerPath
    kind: str
    arrays: list[np.ndarray]
    series: Hashable = None
    """The layers of one series are listed in the model's order."""


def check_size(size: int, name: object) -> None:
    if size > MAX_WEIGHT_BYTES:
        raise ModelError(f"the weights in {name} take over {MAX_WEIGHT_BYTES >> 30} GiB, which is the limit")


def layers_of(saved: dict[str, Any] | None) -> list[dict[str, Any]] | None:
    """A saved model's layers; None for anything else."""
    config = saved["config"] if saved else {}
    return config if isinstance(config, list) else config.get("layers")


def name_of(layer: dict[str, Any]) -> str:
    return str(layer.get("name") or layer["config"]["name"])


def _leaves(saved: dict[str, Any] | None, path: LayerPath) -> Iterator[tuple[LayerPath, str]]:
    for layer in layers_of(saved) or ():
        if layers_of(layer) is None:
            yield (*path, name_of(layer)), str(layer["class_name"])
        else:
            yield from _leaves(layer, (*path, name_of(layer)))


def by_layer(
    weights: Iterable[tuple[str, np.ndarray]], model: dict[str, Any] | None, path: LayerPath
) -> list[Stored]:
    """Sorts a model's weights, with names such as `conv1/kernel:0`, into its layers."""
    scopes: dict[str, dict[str, np.ndarray]] = {}
    for name, array in weights:
        scope, _, role = name.partition(":")[0].rpartition("/")
        # Keras 2 lists what trains first, so only a batch norm's last weight shows where it belongs.
        scopes[scope] = scopes.pop(scope, {})
        if role in scopes[scope]:
            raise ModelError(f"two weights are named `{name}`, so their layers cannot be told apart")
        scopes[scope][role] = array
    kinds = dict(_leaves(model, path))
    owners = _owners({scope: scope for scope in scopes}, kinds)
    if len(owners) < len(scopes):
        # TensorFlow 1 adds a number to every scope of a model that was built or loaded a second time.
        renamed = _owners({scope: re.sub(r"_\d+$", "", scope) for scope in scopes}, kinds)
        owners = renamed if len(renamed) == len(scopes) else owners
    found = []
    for scope, roles in scopes.items():
        owner = owners.get(scope, (*path, scope) if (scope,) != path[-1:] else path)
        arrays = [roles[role] for role in sorted(roles, key=lambda role: _ORDER_OF.get(role, len(_ORDER_OF)))]
        found.append(Stored(owner, kinds.get(owner, ""), arrays, "moving_mean" in roles))
    return found


def _owners(spellings: dict[str, str], layers: Iterable[LayerPath]) -> dict[str, LayerPath]:
    """For each scope, the one layer whose path ends most like it, unless another scope claims it too."""

    def endings(name: str) -> list[str]:
        parts = name.split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    known = defaultdict[str, list[LayerPath]](list)
    for layer in layers:
        for start in range(len(layer)):
            known["/".join(layer[start:])].append(layer)
    claims = defaultdict[LayerPath, list[str]](list)
    for scope, spelling in spellings.items():
        found = next((known[ending] for ending in endings(spelling) if ending in known), [])
        if len(found) == 1:
            claims[found[0]].append(scope)
    return {scopes[0]: layer for layer, scopes in claims.items() if len(scopes) == 1}
