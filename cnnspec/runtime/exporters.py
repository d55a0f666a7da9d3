"""Keras's own exporters, kept quiet. A converted file is run before it is trusted."""

import io
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.errors import CnnspecError
from cnnspec.runtime.framework import channels_last, keras, seeded
from cnnspec.runtime.startup import quiet_start

# Of the largest output. Converters reorder float32 sums; a wrong operation is off by far more.
_TOLERANCE = 0.01
_NAMES = {"onnx": "ONNX", "litert": "LiteRT", "savedmodel": "SavedModel"}


class ExportError(CnnspecError):
    """A format cannot hold the model."""


def write_model(model: Any, to: str, path: Path, largest_input: float) -> None:
    if to == "keras":
        model.save(path)
        return
    sample = np.random.default_rng(0).uniform(0, largest_input, (1, *model.input_shape[1:])).astype("float32")
    # The converters print, warn and log, from Python and from C++.
    with quiet_start(), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            with channels_last(), seeded(0):
                expected = keras.ops.convert_to_numpy(model(sample, training=False))
                result = {"onnx": _onnx, "litert": _litert, "savedmodel": _saved_model}[to](
                    model, path, sample
                )
        except OSError:
            raise
        except Exception as error:  # Each converter and runtime has kinds of its own.
            raise ExportError(f"this network cannot be exported to {_NAMES[to]}: {_reason(error)}") from error
    if not np.allclose(result, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max() + 1e-6):
        difference = np.abs(result - expected).max()
        raise ExportError(
            f"the {_NAMES[to]} model's outputs are {difference:.2g} off Keras's, so it was not kept"
        )


def _reason(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    missing = [line for line in lines if line.startswith("TF Select ops")]
    return (
        f"it lacks {missing[0].partition(': ')[2]}" if missing else lines[0].rpartition(" failed:")[2][:300]
    )


def _onnx(model: Any, path: Path, sample: Any) -> Any:
    import onnxruntime

    model.export(str(path), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: sample})[0]


def _litert(model: Any, path: Path, sample: Any) -> Any:
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    # Keras would also allow TensorFlow's operations, which LiteRT's runtime does not have.
    own_operations = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    model.export(str(path), format="litert", verbose=False, target_spec=own_operations)
    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    (result,) = runner(**dict.fromkeys(runner.get_input_details(), sample)).values()
    return result


def _saved_model(model: Any, path: Path, sample: Any) -> Any:
    import tensorflow as tf

    model.export(str(path), format="tf_saved_model", verbose=False)
    return tf.saved_model.load(str(path)).serve(sample).numpy()
