"""Loads data for a benchmark as a classifier's run would."""

from cnnspec.data.dataset import load
from cnnspec.tasks.binding import Binding


def load_classes(found, shape, **options):
    return load(found, Binding.of(found).task.encode(found), shape, **options)
