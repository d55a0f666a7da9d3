"""Names the files that predicting writes, and never writes over one that it did not write itself."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cnnspec.errors import UsageError
from cnnspec.text import listed

_WRITTEN = ".cnnspec-outputs"
SUFFIXES = (".png", ".npy", ".overlay.jpg")


def output_stems(folder: Path, names: Sequence[str], are_files: Sequence[bool]) -> list[Path]:
    """Each input's path without a suffix. Where names repeat, files keep the folders that tell them apart."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; the answers need a folder")
    paths = [
        Path(os.path.abspath(name)) if is_file else Path(re.sub(r"[^\w-]+", "_", name).strip("_") or "_")  # noqa: PTH100
        for name, is_file in zip(names, are_files, strict=True)
    ]
    stems = [path.stem for path in paths]
    if len({stem.casefold() for stem in stems}) < len(stems) and (
        files := [p.parent for p in paths if p.is_absolute()]
    ):
        top = os.path.commonpath(files)
        stems = [str(p.relative_to(top).with_suffix("")) if p.is_absolute() else p.stem for p in paths]
    taken, unique = Counter[str](), []
    for stem in stems:
        while taken[key := stem.casefold()]:
            taken[key] += 1
            stem = f"{stem}-{taken[key]}"
        taken[key] += 1
        unique.append(stem)
    record = folder / _WRITTEN
    own = set(record.read_text("utf-8", "surrogateescape").splitlines()) if record.is_file() else set()
    present = [stem + end for stem in unique for end in SUFFIXES if os.path.lexists(folder / (stem + end))]
    inputs = {path.resolve() for path in paths if path.is_absolute()} if present else set()
    if foreign := [name for name in present if name not in own or (folder / name).resolve() in inputs]:
        raise UsageError(
            f"{folder} holds {listed(foreign, 3)}, which the answers would replace; give another folder"
        )
    return [folder / stem for stem in unique]


def claimed(folder: Path, stem: Path, suffix: str) -> Path:
    (path := stem.with_name(stem.name + suffix)).parent.mkdir(parents=True, exist_ok=True)
    with (folder / _WRITTEN).open("a", encoding="utf-8", errors="surrogateescape") as record:
        record.write(f"{path.relative_to(folder)}\n")
    return path
