"""Chooses how a run scales its input: as a backbone, the spec, earlier weights or the settings need."""

from collections.abc import Iterator
from dataclasses import replace

from cnnspec.artifacts.card import ModelCard
from cnnspec.compiler.additions import Scaling
from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.errors import DataError
from cnnspec.text import listed
from cnnspec.training.recipe.scaling import Spread, standard_scaling
from cnnspec.training.start import Start


def choose_scaling(
    network: Network,
    dataset: Dataset,
    start: Start,
    asked: TrainSettings,
    settings: TrainSettings,
    spread: Spread,
    *,
    rescales: bool,
    is_old: bool,
) -> tuple[Scaling | None, TrainSettings, list[str]]:
    """The scaling, the settings without a `scaling` that does not apply, and notes for the user.

    `rescales` is whether the spec does it itself, and `is_old` whether the run began in format 1.
    """
    notes: list[str] = []
    if _feeds_a_backbone(network):
        scaling, settings = _to_bytes(dataset), replace(settings, scaling=None)
    elif rescales:
        scaling = None
    elif start.earlier and start.earlier.scaling and not asked.scaling and _is_alike(start.earlier, dataset):
        scaling, settings = start.earlier.scaling, replace(settings, scaling=None)
        notes.append("The input is scaled as it was for the weights that the run starts from.")
    elif settings.scaling == "standard":
        scaling = standard_scaling(spread, dataset.value_scale, exact_offsets=not is_old)
        notes += _scaling_notes(spread, is_unasked=asked.optimizer is not None and asked.scaling is None)
    else:
        scaling = Scaling(dataset.value_scale)
    if settings.weights and not (start.earlier or rescales or asked.scaling):
        notes.append(
            f"The weights' file does not say how its input was scaled, so `scaling` is `{settings.scaling}`. "
            "For another range, start the spec with a `rescale`: Teachable Machine's is "
            "`rescale 1/127.5 offset=-1`."
        )
    return scaling, settings, notes


def _feeds_a_backbone(network: Network) -> bool:
    """With no `rescale` of the spec's own before it."""
    first = next((node for node in network.layers if node.kind == "rescale"), None)
    return bool(first and any(frame.keyword == "backbone" for frame in first.frames))


def _to_bytes(dataset: Dataset) -> Scaling | None:
    if dataset.encoding.peak is None:
        raise DataError(
            "a backbone takes pixels from black to white, and these values have no such range (standardised "
            "ones, perhaps); give the plain pixels, or start the spec with a `rescale` to 0 to 255"
        )
    return None if dataset.encoding.peak == 255 else Scaling(255 * dataset.value_scale)


def _is_alike(earlier: ModelCard, dataset: Dataset) -> bool:
    return (earlier.input_shape[-1], earlier.value_scale) == (dataset.shape[-1], dataset.value_scale)


def _scaling_notes(spread: Spread, is_unasked: bool) -> Iterator[str]:
    if spread.codes:
        yield (
            f"Values of {listed(f'{code:g}' for code in spread.codes)} lie far outside the rest, as "
            "missing-value codes do. They are left out of the scaling, and the model clips them."
        )
    elif is_unasked:
        yield "The values are too large, too small or too far from 0 as they are, so `scaling` is `standard`."
