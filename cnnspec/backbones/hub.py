"""Finds a backbone's weights: in a local file, or on the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from cnnspec.backbones.catalog import BACKBONES, BackboneOptions
from cnnspec.errors import RunError
from cnnspec.language.literals import write_value
from cnnspec.text import printable

_FILE = "model.safetensors"
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+")
_FILE_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".h5", ".keras")


class WeightsFile(NamedTuple):
    path: Path
    source: str
    """The repository, or the file's name without its folder."""
    licence: str | None


def local_path(weights: str | None, folder: Path | None) -> Path | None:
    """The file that `weights=` names, unless it names a repository. It is relative to the spec's folder."""
    if weights is None or (_REPOSITORY.fullmatch(weights) and not weights.lower().endswith(_FILE_SUFFIXES)):
        return None
    return (folder or Path()) / Path(weights).expanduser()


def on_disk(repository: str, name: str = _FILE) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


def _download(repository: str, name: str, backbone: str) -> Path:
    """A file that is on the disk needs no network. The hub's client shows the progress."""
    from huggingface_hub import hf_hub_download

    try:
        return on_disk(repository, name) or Path(hf_hub_download(repository, name))
    except Exception as error:  # The client lets errors of its HTTP library through.
        reason = printable(str(error).strip().partition("\n")[0][:160])
        raise RunError(
            f"cannot download {name} from {repository} ({reason}). On a machine with a network, fetch "
            f"https://huggingface.co/{repository}/resolve/main/{_FILE}; then write "
            f'`backbone {backbone} weights="{_FILE}"`, with its path'
        ) from None


def find_weights(options: BackboneOptions, folder: Path | None) -> WeightsFile:
    """Raises RunError if they cannot be had."""
    usual = BACKBONES[options.name]
    if path := local_path(options.weights, folder):
        if not path.is_file():
            raise RunError(f"there is no weights file at {printable(str(path))}")
        return WeightsFile(path, path.name, None)
    if (repository := options.weights or usual.repository) == usual.repository:
        return WeightsFile(_download(repository, _FILE, options.name), repository, usual.licence)
    _check_config(repository, options)
    card = _download(repository, "README.md", options.name).read_text("utf-8", "replace")
    licence = re.search(r"^license: *(\S+)", card, re.MULTILINE)
    return WeightsFile(_download(repository, _FILE, options.name), repository, licence and licence[1])


def _check_config(repository: str, options: BackboneOptions) -> None:
    """Weights of the right shapes may still be for other activations, padding or input values."""
    try:
        config = json.loads(_download(repository, "config.json", options.name).read_bytes())
        architecture = config["architecture"]
        mean, std = (tuple(config["pretrained_cfg"][key]) for key in ("mean", "std"))
    except (ValueError, LookupError, TypeError):
        raise RunError(f"{repository} is not a repository in timm's format") from None
    wanted = BACKBONES[options.name].repository.partition("/")[2].partition(".")[0]
    if architecture != wanted:
        raise RunError(f"{repository} holds a {printable(str(architecture))}, not a {wanted}")
    if (mean, std) != options.normalization:
        stated = f"mean={write_value(tuple(map(float, mean)))} std={write_value(tuple(map(float, std)))}"
        raise RunError(f"{repository} normalizes its input in another way: add `{stated}` to the backbone")
