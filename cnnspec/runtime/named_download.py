"""Fetches a named data set through `keras.datasets`. Importing this loads no framework."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from cnnspec.files import replacing
from cnnspec.runtime.startup import is_alone


def download(name: str, path: Path) -> None:
    """Writes the set to `path` as a plain `.npz`, which later runs read without Keras."""
    from cnnspec.runtime.framework import channels_last, keras, unannounced

    # Keras draws its progress on standard output, which `--json` needs for itself.
    progress = redirect_stdout(sys.stderr) if is_alone() and sys.stderr.isatty() else unannounced()
    with channels_last(), progress:
        (x_train, y_train), (x_test, y_test) = getattr(keras.datasets, name).load_data()
    arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        np.savez(draft, **arrays)
