"""Holds the checker and the ONNX back end against Keras on random specs.

Run: python -m tests.compiler.differential --count 10000 --seed 0
"""

import argparse
import sys
import warnings
from collections import Counter

import numpy as np

from cnnspec.compiler.check import check
from cnnspec.compiler.lower import lower
from cnnspec.runtime.build import construct
from cnnspec.runtime.framework import keras
from tests.compiler.random_specs import Stricter, Twin, random_spec
from tests.onnx_backend.running import in_onnx


def compare(seed):
    """Says how the case ended, or raises AssertionError where cnnspec and Keras disagree."""
    text, shape, run = random_spec(seed)
    result = check(text)
    sample = keras.ops.convert_to_tensor(
        np.random.default_rng(seed).normal(size=(1, *shape)).astype("float32")
    )
    twin = Twin(sample, np.ones(len(shape) - 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            run(twin)
    except Stricter as rule:
        assert not result.ok, f"accepted against the rule on {rule}:\n{text}"
        return f"refused by our rule on {rule}"
    except Exception as error:
        assert not result.ok, f"accepted, but Keras says {error}:\n{text}"
        return "refused by both"
    assert result.ok, f"Keras runs it:\n{text}\n{result.diagnostics[-1]}"

    ours = [(n.output_shape, [(w.shape, w.trainable) for w in n.weights]) for n in result.network.layers]
    theirs = [(shape, [(tuple(w.shape), w.trainable) for w in weights]) for shape, weights in twin.rows]
    assert ours == theirs, f"{ours} against Keras's {theirs}:\n{text}"
    weights = [weight for _, weights in twin.rows for weight in weights]
    output, arrays = run_lowered(result.network, sample, weights)
    np.testing.assert_allclose(output, twin.x, rtol=1e-3, atol=1e-3, err_msg=text)
    portable = in_onnx(lower(result.network), arrays, np.asarray(sample))
    # TensorFlow rounds bicubic weights to a table.
    close = 1e-3 * max(1, np.abs(twin.x).max()) * (10 if "bicubic" in text else 1)
    np.testing.assert_allclose(portable, twin.x, rtol=1e-3, atol=close, err_msg=f"ONNX differs:\n{text}")
    return "accepted by both, with equal shapes, weights and outputs"


def run_lowered(network, sample, weights):
    values, weights, arrays = {"input": sample}, iter(weights), {}
    for step in lower(network).steps:
        layer, inputs = construct(step.call, name=step.name), [values[name] for name in step.inputs]
        shapes = [tuple(x.shape) for x in inputs]
        inputs, shapes = (inputs, shapes) if len(inputs) > 1 else (inputs[0], shapes[0])
        layer.build(shapes)
        for own in layer.weights:
            own.assign(next(weights))
            arrays[f"{step.path}/{own.name}"] = own.numpy()
        values[step.name] = output = layer.call(inputs)
        assert tuple(output.shape[1:]) == tuple(layer.compute_output_shape(shapes)[1:]) == step.output_shape
    assert next(weights, None) is None
    return output, arrays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first case's; each next one adds 1")
    arguments = parser.parse_args()
    endings = Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        try:
            endings[compare(seed)] += 1
        except Exception as error:
            endings["DISAGREED"] += 1
            print(f"seed {seed}: {type(error).__name__}: {error}\n{random_spec(seed)[0]}\n", flush=True)
    for ending, count in endings.most_common():
        print(f"{count:6,} {ending}")
    return int("DISAGREED" in endings)


if __name__ == "__main__":
    sys.exit(main())
