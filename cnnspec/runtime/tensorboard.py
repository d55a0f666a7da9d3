"""TensorBoard logs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboard.summary import Writer


def log_epochs(folder: Path, rows: Sequence[Mapping[str, float]]) -> None:
    for split, prefix in (("train", ""), ("validation", "val_")):
        if rows and f"{prefix}loss" in rows[0]:
            writer = Writer(str(folder / split))
            for row in rows:
                for measure in ("loss", "accuracy"):
                    writer.add_scalar(f"epoch_{measure}", row[prefix + measure], step=int(row["epoch"]))
            writer.close()
