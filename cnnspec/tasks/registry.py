"""The tasks by name."""

from importlib import import_module

from cnnspec.tasks.base import Task

TASKS = {
    "classification": "Classification",
    "multilabel": "Multilabel",
    "regression": "Regression",
    "segmentation": "Segmentation",
    "image": "ImageToImage",
}
"""The class in each one's package. Only the one in use is imported, so that predicting starts soon."""


def task_class(name: str) -> type[Task]:
    found: type[Task] = getattr(import_module(f"cnnspec.tasks.{name}.task"), TASKS[name])
    return found
