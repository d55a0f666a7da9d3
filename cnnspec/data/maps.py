"""Targets that are maps: masks, and pictures to be made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.resize import Fit
from cnnspec.data.samples import Array, Progress, SplitName
from cnnspec.data.storage import Rows, Stored


@dataclass(frozen=True, eq=False)
class Maps:
    """Those of one of the data's own splits, fitted to the network's output."""

    rows: Rows
    keys: Array
    """A hash of each as the user has it."""
    unusable: Mapping[int, str] = field(default_factory=dict)
    """Why a sample's map cannot be used."""
    unfitted: Callable[[int], Array | None] = lambda _: None
    """A map at its own size; None if that is the fitted one's."""
    scale: Scale | None = None
    """Of pictures' values."""
    fit: Fit = "stretch"


MapReader = Callable[[SplitName, Stored, Encoding, Progress | None], Maps]
"""It gets the split's samples, and how they were fitted."""
