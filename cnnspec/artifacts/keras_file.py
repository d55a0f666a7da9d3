"""`model.keras` as data: its card, in members that Keras ignores, and its weights. No framework is loaded."""

import json
import os
import shutil
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from cnnspec.artifacts.card import CARD_FILE, SEEN, ModelCard
from cnnspec.artifacts.migrations import card_from_format_1, is_format_1
from cnnspec.data.samples import Array
from cnnspec.errors import CnnspecError, RunError
from cnnspec.files import is_whole_zip

_SEEN_MEMBER = "cnnspec.seen"
_MAX_BYTES = 16 << 20


def add_card(path: str | os.PathLike[str], card: ModelCard) -> None:
    """Adds the card to a `.keras` file, which Keras still opens. Not atomic: call it before the rename."""
    written = card.to_json()
    with zipfile.ZipFile(path, "a") as archive:
        if card.format == 1:
            written["training_keys"] = [f"{key:016x}" for key in card.seen["key"]]
        else:
            archive.writestr(_SEEN_MEMBER, card.seen.tobytes())
        archive.writestr(CARD_FILE, json.dumps(written, indent=1))


def copy_model(source: Path, destination: Path) -> None:
    """With its card written anew, which leaves out the path that format 1 recorded."""
    card = read_card(source)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w") as new:
        for member in old.infolist():
            if member.filename not in (CARD_FILE, _SEEN_MEMBER):
                with old.open(member) as content, new.open(member.filename, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(content, copy)
    add_card(destination, card)


def has_card(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return CARD_FILE in archive.namelist()
    return False


def read_card(path: Path) -> ModelCard:
    """Raises RunError if any part of the model file is damaged."""
    damaged = RunError(f"{path} is damaged, or is not a `.keras` file")
    if not is_whole_zip(path):
        raise damaged
    with zipfile.ZipFile(path) as archive:
        if CARD_FILE not in archive.namelist():
            raise RunError(f"{path} was not saved by `cnnspec train`, so its classes are not known")
        try:
            with archive.open(CARD_FILE) as member:
                saved = json.loads(member.read(_MAX_BYTES))
            if is_format_1(saved, path):
                saved = card_from_format_1(saved, json.loads(archive.read("config.json")))
                return ModelCard.from_json(saved, np.array(saved["seen"], SEEN))
            return ModelCard.from_json(saved, np.frombuffer(archive.read(_SEEN_MEMBER), SEEN))
        except RunError:
            raise
        except (ValueError, LookupError, TypeError, ZeroDivisionError, CnnspecError):
            raise damaged from None


def layer_weights(path: Path) -> dict[str, list[Array]]:
    """Each layer's weights, in Keras's order, by its name. Raises ValueError if they cannot be read."""
    from cnnspec.importing.saved_weights import saved_layers

    try:
        layers = saved_layers(path)
    except CnnspecError as error:
        raise ValueError(error) from error
    return defaultdict(list, {layer.name.rpartition("/")[2]: layer.arrays for layer in layers})
