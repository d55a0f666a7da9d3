"""The weights that a run starts from: its backbones', and those that `weights` names."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cnnspec.artifacts.card import ModelCard
from cnnspec.artifacts.folder import MODEL, WEIGHTS
from cnnspec.artifacts.keras_file import has_card
from cnnspec.artifacts.pretrained import Provenance, pretrained_weights, read_safetensors
from cnnspec.artifacts.trained_model import model_file, open_model
from cnnspec.artifacts.weights import Weights
from cnnspec.compiler.lower import weight_paths
from cnnspec.compiler.network import Network
from cnnspec.compiler.resolve import stored_settings
from cnnspec.data.dataset import Dataset
from cnnspec.data.samples import Array
from cnnspec.data.similarity.marks import recognised
from cnnspec.errors import RunError
from cnnspec.importing.saved_weights import matched_weights
from cnnspec.ir.graph import Node
from cnnspec.tasks.base import Task
from cnnspec.text import counted, listed, printable


@dataclass(frozen=True)
class Start:
    weights: Weights = field(default_factory=dict)
    """By path. A layer that is not among them starts fresh."""
    sources: Sequence[Provenance] = ()
    earlier: ModelCard | None = None
    """That of the run which they come from."""
    has_fresh_layers: bool = True
    """Whether any layer that trains starts fresh."""
    notes: Sequence[str] = ()

    @property
    def layers(self) -> frozenset[str]:
        """The paths of the steps that have weights here."""
        return frozenset(path.rpartition("/")[0] for path in self.weights)


def start_of(network: Network, task: Task | None, path: Path | None) -> Start:
    """Raises RunError if weights cannot be had, or if none of those at `path` fit."""
    paths, notes = weight_paths(network), list[str]()
    taken, sources, earlier = dict[str, Sequence[Array]](), list[Provenance](), None
    if path:
        taken, sources, earlier = _from_file(path, network, paths, task)
    weights = {key: x for name, arrays in taken.items() for key, x in zip(paths[name], arrays, strict=True)}
    nodes = [node for node in network.layers if node.weights]
    lacking = {node.name for node in nodes} - taken.keys()
    packaged, own = pretrained_weights(network, tuple(u for u in network.backbones if lacking & {*u.layers}))
    weights = packaged | weights
    fresh = [node for node in nodes if paths[node.name][0] not in weights]
    notes += (f"Pretrained weights: {each.source} ({each.licence or 'licence unknown'})." for each in own)
    if path:
        names = _in_words([node for node in nodes if node.name in taken], network)
        rest = f"Fresh: {_in_words(fresh, network)}" if fresh else "None is fresh"
        notes.append(
            f"Weights from {printable(path.name)}: {counted(len(taken), 'layer')} ({names}). {rest}."
        )
    if untrained := [node for node in fresh if node.frozen]:
        notes.append(f"Frozen, but with fresh weights: {_in_words(untrained, network)}.")
    return Start(weights, (*sources, *own), earlier, any(node.trainable_params for node in fresh), notes)


def _in_words(nodes: Sequence[Node], network: Network) -> str:
    """A block that is there whole is named once."""
    paths, chosen = network.paths, {node.name for node in nodes}
    split = {paths[n.name].partition("/")[0] for n in network.layers if n.weights and n.name not in chosen}
    names = (paths[node.name] for node in nodes)
    return listed(dict.fromkeys(p if (top := p.partition("/")[0]) in split else top for p in names), 12)


def _from_file(
    path: Path, network: Network, paths: Mapping[str, Sequence[str]], task: Task | None
) -> tuple[dict[str, Sequence[Array]], list[Provenance], ModelCard | None]:
    """By the name of each layer that has a match, its arrays."""
    if not path.exists():
        raise RunError(f"there are no weights at {printable(str(path))}")
    if path.name == WEIGHTS and path.with_name(MODEL).is_file():
        path = path.parent  # The run knows its classes, its scaling and what it was trained on.
    if path.suffix.lower() == ".onnx":
        raise RunError(
            f"{path} has its batch norm folded away, so it cannot be trained; give its run's folder"
        )
    file = model_file(path) if (path / MODEL).is_file() else path / "model.json" if path.is_dir() else path
    if not file.is_file():
        raise RunError(f"{path} has no {MODEL}; finish a stopped run with `--resume`")
    earlier, taken = None, dict[str, Sequence[Array]]()
    if has_card(file):
        earlier = (model := open_model(file)).card
        taken = dict(_by_path(model.weights, network, paths))
        for use in network.backbones:
            own = [n for n in network.layers if n.name in use.layers and n.weights and not n.inserted]
            if not all(node.name in taken for node in own):
                # A few layers of another backbone fit by chance, and so may a head for its features.
                for node in network.layers[network.layers.index(own[0]) :]:
                    taken.pop(node.name, None)
        # Equally many classes are still other classes.
        last = next(
            node for node in reversed(network.layers) if any("kernel" in w.name for w in node.weights)
        )
        if task and (task.name, task.classes) != (earlier.task_name, earlier.classes):
            for node in network.layers[network.layers.index(last) :]:
                taken.pop(node.name, None)
    elif file.suffix.lower() == ".safetensors":
        taken = dict(_by_path(read_safetensors(file)[0], network, paths))
    else:
        taken = dict(matched_weights(file, network))
    if not taken:
        hint = '; for timm\'s weights, write `backbone NAME weights="…"`' * (file.suffix == ".safetensors")
        raise RunError(f"no layer of {path} matches one of this network's{hint}")
    digest = hashlib.sha256()
    for arrays in taken.values():
        for values in arrays:
            digest.update(np.ascontiguousarray(values).data)
    inherited = [Provenance(**each) for each in earlier.pretrained] if earlier else []
    return taken, [*inherited, Provenance(path.resolve().name, digest.hexdigest(), None)], earlier


def _by_path(
    saved: Weights, network: Network, paths: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, list[Array]]]:
    for node in network.layers:
        arrays = [saved[path] for path in paths[node.name] if path in saved]
        if arrays and [values.shape for values in arrays] == [weight.shape for weight in node.weights]:
            yield node.name, arrays


def without_seen_tests(dataset: Dataset, earlier: ModelCard) -> Dataset:
    """What the first weights have learned from cannot test the run."""
    test, notes, is_same = dataset.test, list(dataset.notes), dataset.fingerprint == earlier.data_fingerprint
    if test:
        seen = np.isin(test.keys, earlier.seen["key"])
        if earlier.format > 1 and not is_same:  # That run has left out near-copies by a finer search.
            seen |= recognised(earlier.seen["mark"], test.thumbnails)
        if (seen := np.isin(test.groups, test.groups[seen])).any():
            notes.append(
                f"Left out of the test: {counted(int(seen.sum()), 'sample')} that the earlier run was "
                "trained on, or that look like such samples."
            )
            test = test.subset(~seen) or None
    if earlier.format == 1 and np.isin(earlier.seen["key"], dataset.train.keys).any() and dataset.held_out:
        notes.append("The earlier run split this data in another way, so the test may flatter this one.")
    settings = stored_settings(earlier.spec)
    if dataset.validation and np.isin(dataset.validation.keys, earlier.seen["key"]).any():
        notes.append(
            "The earlier run knew these validation samples. Unless the data, `seed` "
            f"({settings.seed or 0}) and `validation` are its own, it trained on them, and their score "
            "flatters."
        )
    return replace(dataset, test=test, notes=tuple(notes))
