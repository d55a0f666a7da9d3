"""One piece of advice: its words, and the settings or edits that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cnnspec.language.diagnostics import Edit


@dataclass(frozen=True)
class Advice:
    """One that needs a person, such as collecting data, has neither settings nor edits."""

    text: str
    """HTML."""
    settings: Mapping[str, str | None] = field(default_factory=dict)
    """Keywords of `cnnspec.train`. None takes the setting away."""
    edits: tuple[Edit, ...] = ()
    """Of the spec's main file."""
