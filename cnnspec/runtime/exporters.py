"""Keras's own exporters, kept quiet. A converted file is run before it is trusted."""

import io
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.errors import CnnspecError, ExportError
from cnnspec.runtime.build import all_layers
from cnnspec.runtime.framework import channels_last, keras, seeded, unannounced
from cnnspec.runtime.litert import litert_runner
from cnnspec.runtime.startup import environment, is_alone, silenced_stderr

# Of the largest output. Converters reorder float32 sums; a wrong operation is off by far more.
_TOLERANCE = 0.01

# The converters keep their work in globals.
_converting = threading.Lock()


@contextmanager
def _quiet() -> Iterator[None]:
    """The converters print, warn and log, from Python and from C++."""
    # tf2onnx sets this for good when it is imported.
    level = {"TF_CPP_MIN_LOG_LEVEL": os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3")}
    with environment(level), silenced_stderr(), unannounced(), ExitStack() as stack:
        if is_alone():
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


def convert(model: Any, to: str, path: Path, samples: Any) -> None:
    """`to` is `ONNX`, `LiteRT`, `SavedModel`, or `int8 LiteRT`, which is calibrated on the samples."""
    converters = {"ONNX": _onnx, "LiteRT": _litert, "SavedModel": _saved_model}
    with _converting, _quiet():
        try:
            with channels_last(), seeded(0):
                if to not in converters:
                    return _int8_litert(model, path, samples)
                expected = keras.ops.convert_to_numpy(model(samples, training=False))
                result = converters[to](model, path, samples)
        except OSError:
            raise
        except Exception as error:  # Each converter and runtime has kinds of its own.
            raise ExportError(f"this network cannot be exported to {to}: {_reason(error)}") from error
    if not np.allclose(result, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max() + 1e-6):
        difference = np.abs(result - expected).max()
        raise ExportError(f"the {to} model's outputs are {difference:.2g} off Keras's, so it was not kept")
    return None


def _reason(error: Exception) -> str:
    if missing := re.search(r"(?:TF Select ops:|No Op registered for) (\w+(?:, \w+)*)", str(error)):
        return f"it lacks the operation {missing[1]}"
    return " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:300] or type(error).__name__


def _in_onnx_operations(model: Any) -> Any:
    """A copy that computes the same, without the few things that tf2onnx cannot convert."""
    import tensorflow as tf

    spelt_out = {
        keras.activations.gelu: lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5)),
        keras.activations.celu: tf.nn.elu,  # They are equal at the only alpha that a spec has.
    }
    twin = keras.models.clone_model(model, recursive=True)
    twin.set_weights(model.get_weights())
    for layer in all_layers(twin):
        if (activation := getattr(layer, "activation", None)) in spelt_out:
            layer.activation = spelt_out[activation]
        if isinstance(layer, keras.layers.Normalization):
            # As tensors, they would become inputs of the ONNX model.
            layer.mean, layer.variance = layer.adapt_mean.numpy(), layer.adapt_variance.numpy()
        elif hasattr(layer, "convolution_op") and layer.groups > 1:
            layer.call = partial(_grouped_convolution, layer)
    return twin


def _grouped_convolution(layer: Any, inputs: Any) -> Any:
    """Keras wraps its own in an XLA function."""
    import tensorflow as tf

    options = {"strides": layer.strides, "padding": layer.padding.upper(), "dilations": layer.dilation_rate}
    # tf2onnx works out the groups in 1-D and 2-D only, so in 3-D each is a convolution of its own.
    pieces = layer.groups if layer.rank == 3 else 1
    pairs = zip(tf.split(inputs, pieces, -1), tf.split(layer.kernel.value, pieces, -1), strict=True)
    outputs = tf.concat([tf.nn.convolution(part, kernel, **options) for part, kernel in pairs], -1)
    return layer.activation(outputs + layer.bias.value if layer.use_bias else outputs)


def _onnx(model: Any, path: Path, sample: Any) -> Any:
    import onnxruntime

    signature = [keras.InputSpec(shape=model.input_shape, dtype="float32", name="input")]
    _in_onnx_operations(model).export(str(path), format="onnx", input_signature=signature, verbose=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: sample})[0]


def _litert(model: Any, path: Path, sample: Any) -> Any:
    import tensorflow as tf

    # Keras would also allow TensorFlow's operations, which LiteRT's runtime does not have.
    own_operations = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    model.export(str(path), format="litert", verbose=False, target_spec=own_operations)
    return litert_runner(path.read_bytes(), plain=True)(sample)


def _int8_litert(model: Any, path: Path, samples: Any) -> None:
    """Microcontrollers need integers at both ends too, and fixed shapes."""
    import tensorflow as tf

    one = keras.Input(batch_shape=(1, *model.input_shape[1:]), name="input")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(one, model(one, training=False)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None].astype("float32")] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def _saved_model(model: Any, path: Path, sample: Any) -> Any:
    import tensorflow as tf

    model.export(str(path), format="tf_saved_model", verbose=False)
    loaded = tf.saved_model.load(str(path))  # Its variables live only as long as it does.
    return loaded.serve(sample).numpy()


if __name__ == "__main__":
    from cnnspec.runtime.models import load_model

    source, samples, destination = map(Path, sys.argv[2:])
    try:
        convert(load_model(source), sys.argv[1], destination, np.load(samples))
    except (CnnspecError, OSError) as failure:
        sys.exit(str(failure))
