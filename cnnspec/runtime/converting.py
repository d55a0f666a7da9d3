"""Runs Keras's exporters on TensorFlow: in this process, or in a new one if Keras is on another backend."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.errors import ExportError, MissingExtraError

if TYPE_CHECKING:
    from onnx import ModelProto


def trial_sample(model: Any, largest: float) -> Array:
    return np.random.default_rng(0).uniform(0, largest, (1, *model.input_shape[1:])).astype("float32")


def convert(model: Any, to: str, path: Path, samples: Array) -> None:
    """See `exporters.convert`. What JAX would write runs only on the kind of device that wrote it."""
    from cnnspec.runtime import exporters
    from cnnspec.runtime.framework import keras

    if keras.backend.backend() == "tensorflow":
        return exporters.convert(model, to, path, samples)
    with TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model.keras"))
        np.save(inputs := Path(folder, "samples.npy"), samples)
        settings = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "", "PYTHONUTF8": "1"}
        settings["PYTHONPATH"] = os.pathsep.join(sys.path)
        command = [sys.executable, "-m", exporters.__name__, to, str(saved), str(inputs), str(path)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        raise ExportError(said[-1] if said else f"the {to} converter ended with status {done.returncode}")
    return None


def to_onnx(model: Any, output: str, largest_input: float) -> "ModelProto":
    """For a Keras layer that cnnspec's own back end lacks."""
    import onnx

    if not find_spec("tf2onnx"):
        raise ExportError(str(MissingExtraError("the ONNX form of this layer kind", "onnx")))
    with TemporaryDirectory() as folder:
        convert(model, "ONNX", path := Path(folder, "model.onnx"), trial_sample(model, largest_input))
        converted = onnx.load(path)
    (gives,) = converted.graph.output
    converted.graph.node.append(onnx.helper.make_node("Identity", [gives.name], [output]))
    gives.name = output
    for end in (*converted.graph.input, gives):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    return converted
