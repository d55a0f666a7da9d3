"""Matches the names of classes as people write them."""

import unicodedata
from collections.abc import Iterable, Sequence


def match_classes(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Each name's place among `classes`: the same name, or else the only one that differs just in case."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).strip().casefold()

    exact = {name: index for index, name in enumerate(classes)}
    loose: dict[str, list[int]] = {}
    for name, index in exact.items():
        loose.setdefault(folded(name), []).append(index)
    matched = {}
    for name in names:
        candidates = [exact[name]] if name in exact else loose.get(folded(name), [])
        if len(candidates) == 1:
            matched[name] = candidates[0]
    return matched
