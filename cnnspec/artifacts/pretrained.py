"""The weights of a network's backbones, and the record of where they came from."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load

from cnnspec.artifacts.weights import Weights
from cnnspec.backbones.hub import find_weights
from cnnspec.backbones.timm_names import from_timm
from cnnspec.compiler.network import BackboneUse, Network
from cnnspec.data.samples import Array
from cnnspec.errors import RunError


class Provenance(NamedTuple):
    source: str
    sha256: str
    licence: str | None


def read_safetensors(path: Path) -> tuple[Weights, str]:
    """The arrays, which must not be changed, and the file's SHA-256."""
    status = path.stat()
    return _read(path.absolute(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(1)  # A sweep's variants and a run's folds ask for one file again and again.
def _read(path: Path, stamp: tuple[int, ...]) -> tuple[Weights, str]:
    content = path.read_bytes()
    try:
        arrays = load(content)
    except SafetensorError:
        raise RunError(f"{path} is damaged, or is not a safetensors file; a pickle is never opened") from None
    except KeyError as error:
        raise RunError(f"{path} holds {error} values; save it in float32 or float16") from None
    digest, name = hashlib.sha256(content).hexdigest(), path.resolve().name
    # The hub's cache names a file after its hash.
    if len(name) == len(digest) and path.resolve().parent.name == "blobs" and name != digest:
        raise RunError(f"{path.resolve()} is damaged; delete it, and it is downloaded again")
    return arrays, digest


def pretrained_weights(
    network: Network, uses: tuple[BackboneUse, ...] | None = None
) -> tuple[dict[str, Array], list[Provenance]]:
    """By path, for all of its backbones or for those in `uses`. Raises RunError if some cannot be had."""
    weights, sources = dict[str, Array](), []
    for use in network.backbones if uses is None else uses:
        layers = [node for node in network.layers if node.name in use.layers]
        if not (use.options.has_weights and layers):
            continue
        file = find_weights(use.options, network.spec.folder_of(use.span))
        saved, digest = read_safetensors(file.path)
        try:
            weights |= from_timm(saved, layers, network.paths)
        except ValueError as error:
            raise RunError(f"{file.source} does not hold timm's `{use.options.name}`: {error}") from None
        sources.append(Provenance(file.source, digest, file.licence))
    return weights, sources
