"""The tasks by name."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from cnnspec.tasks.classification.task import Classification

if TYPE_CHECKING:
    from cnnspec.tasks.base import Task

TASKS: "Mapping[str, Callable[[tuple[str, ...], str], Task]]" = {Classification.name: Classification}
"""Each is made from its classes and its head, as a card stores them."""
