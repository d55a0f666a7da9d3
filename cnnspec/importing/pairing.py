"""Pairs the layers that have weights in two graphs of Keras calls, by their places."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import dropwhile
from math import prod
from typing import NamedTuple

from cnnspec.importing.keras_graph import INPUT, LayerCall, LayerPath
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.shapes import Shape

_PER_CHANNEL = ("DepthwiseConv", "LayerScale")
_LINEAR = ("Conv", "ConvTranspose", "Dense", "SeparableConv", *_PER_CHANNEL)
_NORMS = ("BatchNormalization", "LayerNormalization", "GroupNormalization")
WEIGHTED = (*_LINEAR, *_NORMS, "PReLU")
_UNORDERED = ("Add", "Multiply")
_FUNCTIONS = {"swish": "silu", "hard_swish": "hard_silu", "relu6": "relu", "leakyrelu": "leaky_relu"}


class _Edge(NamedTuple):
    source: int
    port: int
    """Which input it is; 0 for all where their order means nothing."""
    trail: tuple[str, ...]
    """The activations and pools on the way."""


class Place(NamedTuple):
    """A layer with weights, or a join."""

    path: LayerPath
    label: Hashable
    """What two places must share. A kernel's input width is not part of it, as that follows from the rest."""
    detail: Hashable
    """What only tells like siblings apart."""
    edges: tuple[_Edge, ...]


def places_in(calls: Sequence[LayerCall], shapes: Mapping[LayerPath, Sequence[Shape]]) -> list[Place]:
    """`shapes` are those of each layer's weights."""
    places: list[Place] = []
    outputs, is_flat = {INPUT: _Edge(INPUT, 0, ())}, {INPUT: False}
    for index, call in enumerate(calls):
        config, own = KerasConfig(call.class_name, call.options), shapes.get(call.path, ())
        kind, edges = config.kind, [outputs[source] for source in call.inputs]
        is_flat[index] = kind.startswith(("Global", "Flatten")) or all(is_flat[i] for i in call.inputs)
        output = edges[0]
        if own or kind in WEIGHTED or len(edges) > 1:
            if kind not in _UNORDERED:
                edges = [edge._replace(port=port) for port, edge in enumerate(edges)]
            label: Hashable = (kind, config.get("center", True), config.get("scale", True))
            if kind in _LINEAR and own:
                label = (is_flat[index], *_outline(kind, own))
            elif kind == "BatchNormalization":
                label = (label, bool(output.trail))  # An activation before it changes its statistics.
            elif kind not in _UNORDERED and len({edge.source for edge in edges}) < len(edges):
                label = (kind, *(edge.trail for edge in edges))  # Nothing else shows the inputs' order.
            detail = tuple(config.size(key) or (1,) for key in ("strides", "dilation_rate"))
            places.append(Place(call.path, label, detail, tuple(edges)))
            # A spec may scale its input in another way, and still be the same net.
            output = output if kind == "Normalization" else _Edge(len(places) - 1, 0, ())
        outputs[index] = output._replace(trail=output.trail + _traits(config))
    return places


def _outline(kind: str, shapes: Sequence[Shape]) -> tuple[Hashable, ...]:
    """A linear layer's window and output width, however Keras spells the layer."""
    kernel, is_separable = shapes[0], kind == "SeparableConv"
    width = prod(kernel[-2:]) if kind in _PER_CHANNEL else shapes[is_separable][-1]
    if kind == "ConvTranspose":
        return kernel[:-1], kind
    return _squeezed(kernel[:-2]), width, is_separable


def _traits(config: KerasConfig) -> tuple[str, ...]:
    if "Pooling" in config.kind:
        return (f"{config.kind} {config.size('pool_size')}",)
    function = config.get("activation", "linear")
    if re.fullmatch("(Leaky)?ReLU|ELU|Softmax", config.kind):
        function = config.kind
    name = str(function.get("class_name") if isinstance(function, dict) else function).lower()
    return () if name == "linear" else (_FUNCTIONS.get(name, name),)


def _squeezed(shape: Shape) -> Shape:
    return tuple(dropwhile(lambda side: side == 1, shape))


def fits(have: Sequence[Shape], wanted: Sequence[Shape]) -> bool:
    """Whether reshaping makes one layer's weights another's, as from `Dense` to a 1x1 convolution."""

    def spellings(shape: Shape) -> set[Shape]:
        grouped = (*shape[:-2], 1, shape[-2]) if len(shape) > 2 and shape[-1] == 1 else shape
        return {_squeezed(shape), _squeezed(grouped)}  # A depthwise kernel is also a grouped one.

    return len(have) == len(wanted) and all(
        spellings(first) & spellings(second) for first, second in zip(have, wanted, strict=True)
    )


def paired(ours: Sequence[Place], theirs: Sequence[Place]) -> dict[LayerPath, LayerPath]:
    """Our layers' partners. Two places pair if they are alike and their inputs have paired."""
    pairs = {INPUT: INPUT}
    our_siblings, their_siblings = _siblings(ours), _siblings(theirs)
    for index, place in enumerate(ours):
        if not all(edge.source in pairs for edge in place.edges):
            continue
        rivals, candidates = our_siblings[_key(place)], their_siblings[_key(place, pairs)]
        if candidates and len(rivals) + len(candidates) > 2:
            taken = {partner: partner for partner in pairs.values()}
            ahead = _outlooks(ours, pairs, rivals), _outlooks(theirs, taken, candidates)
            candidates = _most_alike(index, *ahead)
        if candidates:
            pairs[index] = candidates[0]
    return {ours[index].path: theirs[partner].path for index, partner in pairs.items() if index != INPUT}


def _key(place: Place, renamed: Mapping[int, int] | None = None) -> Hashable:
    inputs = sorted((edge.port, renamed[edge.source] if renamed else edge.source) for edge in place.edges)
    return place.label, *inputs


def _siblings(places: Sequence[Place]) -> defaultdict[Hashable, list[int]]:
    siblings = defaultdict[Hashable, list[int]](list)
    for index, place in enumerate(places):
        siblings[_key(place)].append(index)
    return siblings


_Outlooks = Iterator[dict[int, dict[int, str]]]


def _outlooks(places: Sequence[Place], pairs: Mapping[int, int], starts: Sequence[int]) -> _Outlooks:
    """For each start, the places 0, 1, 2 … steps on, each with a digest of itself and of the way there."""
    digests, readers = {INPUT: ""}, defaultdict[int, list[tuple[int, _Edge]]](list)
    for index, place in enumerate(places):
        inputs = sorted((edge.port, edge.trail, digests[edge.source]) for edge in place.edges)
        digests[index] = _digest(pairs.get(index, (place.label, place.detail, inputs)))
        for edge in place.edges:
            readers[edge.source].append((index, edge))
    fronts = {start: {start: digests[start]} for start in starts}
    while True:
        yield fronts
        for start, front in fronts.items():
            ways = defaultdict[int, list[tuple[int, tuple[str, ...], str]]](list)
            for source, digest in front.items():
                for reader, edge in readers[source]:
                    ways[reader].append((edge.port, edge.trail, digest))
            fronts[start] = {reader: _digest((digests[reader], sorted(way))) for reader, way in ways.items()}


def _digest(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=16).hexdigest()


def _most_alike(index: int, ours: _Outlooks, theirs: _Outlooks) -> list[int]:
    """Their siblings that lead where ours does. It looks no further than it must, as a head may differ."""
    our_fronts, their_fronts = next(ours), next(theirs)
    rivals, candidates = list(our_fronts), list(their_fronts)
    while True:
        seen = sorted(our_fronts[index].values())
        rivals = [rival for rival in rivals if sorted(our_fronts[rival].values()) == seen]
        candidates = [other for other in candidates if sorted(their_fronts[other].values()) == seen]
        if not candidates:
            return []
        # Like paths that meet in a sum can trade places, so any of them is right.
        if all(our_fronts[rival] == our_fronts[index] for rival in rivals) and all(
            their_fronts[other] == their_fronts[candidates[0]] for other in candidates
        ):
            return candidates if len(candidates) == len(rivals) else []
        our_fronts, their_fronts = next(ours), next(theirs)
