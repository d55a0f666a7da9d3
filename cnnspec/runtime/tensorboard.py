"""TensorBoard logs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboard.summary import Writer


def log_epoch(folder: Path, row: Mapping[str, float], measures: Sequence[str]) -> None:
    for split, prefix in (("train", ""), ("validation", "val_")):
        if f"{prefix}loss" in row:
            writer = Writer(str(folder / split))
            for measure in measures:
                writer.add_scalar(f"epoch_{measure}", row[prefix + measure], step=int(row["epoch"]))
            writer.close()
