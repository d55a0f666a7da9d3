"""Pairs layers with those of a file that has no architecture, by their shapes and their order."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

from cnnspec.importing.keras_graph import INPUT, LayerCall, LayerPath
from cnnspec.importing.stored import Stored
from cnnspec.shapes import Shape


def paired_in_order(
    calls: Sequence[LayerCall], shapes: Mapping[LayerPath, Sequence[Shape]], stored: Sequence[Stored]
) -> dict[LayerPath, LayerPath]:
    """Layers of equal shapes pair only where the graph and the file both fix their order."""
    upstream = {INPUT: 0}  # For each call, one bit for each call that leads to it.
    for index, call in enumerate(calls):
        upstream[index] = 1 << index
        for source in call.inputs:
            upstream[index] |= upstream[source]

    def leads_to(first: int, second: int) -> bool:
        return bool(upstream[second] >> first & 1)

    groups = defaultdict[Hashable, tuple[list[int], list[int]]](lambda: ([], []))
    for index, call in enumerate(calls):
        if call.path in shapes:
            groups[_sizes(shapes[call.path])][0].append(index)
    for index, layer in enumerate(stored):
        groups[_sizes([array.shape for array in layer.arrays])][1].append(index)
    pairs, unique = {}, set[int]()
    for ours, theirs in groups.values():
        if len(ours) == len(theirs) and len({stored[index].series for index in theirs}) == 1:
            unique.update(ours if len(ours) == 1 else ())
            for own, partner in zip(ours, theirs, strict=True):
                if all(leads_to(min(own, other), max(own, other)) for other in ours):
                    pairs[own] = partner
    # Keras 2 lists a nested model's frozen layers last, which shows as an order that the graph rules out.
    shuffled = {
        stored[partner].series
        for (first, partner), (second, other) in combinations(sorted(pairs.items()), 2)
        if partner > other and stored[partner].series == stored[other].series and leads_to(first, second)
    }
    return {
        calls[own].path: stored[partner].path
        for own, partner in pairs.items()
        if own in unique or stored[partner].series not in shuffled
    }


def _sizes(shapes: Sequence[Shape]) -> Hashable:
    return tuple(tuple(side for side in shape if side != 1) for shape in shapes)
