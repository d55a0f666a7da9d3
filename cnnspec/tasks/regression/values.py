"""Targets as people write them, to numbers."""

import numpy as np

from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.numbers import amounts
from cnnspec.data.samples import Array, RawSplit
from cnnspec.errors import DataError
from cnnspec.text import counted, listed

_MOST_STRATA, _FEWEST_OF_A_STRATUM = 10, 20


def values_of(raw: RawSplit) -> Array:
    """A row of float64 for each sample."""
    if raw.labels is None and hasattr(raw.maps, "chunks"):  # Such as points, each with its coordinates.
        labels = np.concatenate(list(raw.maps.chunks()))  # type: ignore[union-attr]
    elif (labels := raw.labels) is None:  # type: ignore[assignment]
        raise DataError("the data has a picture to make of each sample, not numbers")
    table = labels.reshape(len(labels), -1)
    if table.dtype.kind not in "buif":
        table = np.stack([amounts(list(map(str, column)), raw.place) for column in table.T.tolist()], axis=1)
    if not (is_finite := (np.abs(table.astype(np.float64)) <= np.finfo(np.float32).max).all(axis=1)).all():
        raise DataError(
            f"{raw.place(int(is_finite.argmin()))} is NaN or infinite; mend or remove that sample"
        )
    return table.astype(np.float64)


def column_names(raw: RawSplit, count: int) -> tuple[str, ...]:
    return tuple(raw.headings or (["y"] if count == 1 else (f"y{number}" for number in range(count))))


def value_targets(data: DatasetInfo, names: tuple[str, ...]) -> Targets:
    values, strata = {}, {}
    for split, raw in data.splits.items():
        table = values[split] = values_of(raw)
        if sorted(raw.headings) == sorted(names):
            table = values[split] = table[:, [raw.headings.index(name) for name in names]]
        elif table.shape[1] != len(names) or len(raw.headings) > 1:
            own = listed(raw.headings) or counted(table.shape[1], "number")
            raise DataError(f"the {split} split gives each sample {own}, but the targets are {listed(names)}")
        # Every split gets its share of the low values and of the high ones.
        count = min(_MOST_STRATA, len(table) // _FEWEST_OF_A_STRATUM)
        edges = np.quantile(table[:, 0], np.arange(1, count) / max(count, 1))
        strata[split] = np.searchsorted(np.unique(edges), table[:, 0])
    return Targets(values, strata, names)
