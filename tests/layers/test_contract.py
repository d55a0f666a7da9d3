"""Every layer kind's examples go through the same checks against real Keras."""

from itertools import chain

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.lower import lower, weight_paths
from cnnspec.layers.activations import ACTIVATION
from cnnspec.layers.registry import BUILT_IN
from cnnspec.runtime.build import weights_of
from cnnspec.runtime.framework import keras
from tests.onnx_backend.running import assert_onnx_equals_keras

EXAMPLES = [(kind, text) for kind in BUILT_IN for text in kind.examples]


def test_every_kind_has_examples():
    assert all(kind.examples for kind in BUILT_IN)


@pytest.mark.parametrize(("kind", "text"), EXAMPLES, ids=[text for _, text in EXAMPLES])
def test_shapes_and_weights_equal_keras(kind, text):
    network = cnnspec.parse(text)
    assert any(type(node.layer) is kind for node in network.layers)
    model = cnnspec.compile(network)
    steps = lower(network).steps
    built = [model.get_layer(step.name) for step in steps]

    assert [layer.output.shape[1:] for layer in built] == [step.output_shape for step in steps]
    assert [(w.name, tuple(w.shape), w.trainable) for layer in built for w in layer.weights] == [
        (name, shape, trainable) for node in network.layers for name, shape, trainable in node.weights
    ]
    assert {*chain(*weight_paths(network).values())} == set(weights_of(model, lower(network)))
    assert model.count_params() == network.total_params
    assert all(type(layer).__module__.startswith("keras.") for layer in built)
    assert model(np.ones((2, *network.input_shape), "float32")).shape == (2, *network.output_shape)


ENDINGS = [
    f"input 5x3x4; conv 4 2 {word} as x; from input; crop after=1; {word}; add x" for word in ACTIVATION.words
]
IN_EVERY_RANK = [
    f"input {shape}; {text}"
    for text in (
        "rescale 2; pad 1; conv 4 2 full prelu; crop 1; sepconv 4 2 same glu; dwconv 2 bn relu multiplier=2",
        "pad 1; pool max 2; pad after=2; pool avg 3 same stride=2; pool min 2 same; batchnorm",
        "upsample 2; resize 5; resize 7 nearest; upsample 2 bilinear; groupnorm 2; layernorm; normalize",
        "conv 4 1 as map; batchnorm; add map; pool global max; dense 4 bn sigmoid; multiply map; concat map",
    )
    for shape in ("7x2", "5x6x2", "4x5x3x2")
]


@pytest.mark.parametrize("text", [*(text for _, text in EXAMPLES), *ENDINGS, *IN_EVERY_RANK])
def test_onnx_computes_what_keras_does(text):
    # TensorFlow rounds bicubic weights to a table.
    assert_onnx_equals_keras(text, 1e-3 if "bicubic" in text else 1e-4)


def output(text, sample):
    return np.asarray(cnnspec.compile(text)(np.asarray(sample, "float32")[None]))[0]


@pytest.mark.parametrize("name", [word for word in ACTIVATION.words if word not in ("prelu", "threshold")])
def test_an_activation_is_the_keras_function_of_its_name(name):
    sample = np.array([-3, -0.4, 0.3, 7], "float32")
    expected = keras.activations.get(name)(keras.ops.convert_to_tensor(sample[None]))[0]
    np.testing.assert_allclose(output(f"input 4; {name}", sample), expected, rtol=1e-6)


def test_every_keras_activation_is_a_word():
    functions = {name for name in dir(keras.activations) if not name.startswith("_")}
    assert functions - {"get", "serialize", "deserialize"} <= set(ACTIVATION.words)


@pytest.mark.parametrize("ending", ["leaky_relu", "; leaky_relu", "bn leaky_relu epsilon=1e-12"])
def test_leaky_relu_has_one_slope_wherever_it_stands(ending):
    assert output(f"input 1; dense 1 init=ones {ending}", [-1]) == pytest.approx([-0.2])


def test_min_pool_ignores_the_padding():
    assert output("input 3x1; pool min 2 same", [[4], [2], [5]]).ravel().tolist() == [2, 5]


def test_full_padding_is_numpys_full_convolution():
    result = output("input 3x1; conv 1 3 full init=ones", [[1], [2], [3]])
    assert result.ravel().tolist() == np.convolve([1, 2, 3], [1, 1, 1], "full").tolist()


def test_named_sides_are_where_they_say():
    assert output("input 1x1x1; pad top=1 right=2", [[[7]]])[..., 0].tolist() == [[0, 0, 0], [7, 0, 0]]


def test_options_reach_the_keras_layer():
    text = """conv 4 3 init=normal(stddev=0.5) bias_init=0.1 l1=0.1 l2=0.2 bias_l2=0.3 activity_l1=0.4 \
        constraint=max_norm(3, axis=(0, 1, 2)) bias_constraint=non_neg"""
    layer = cnnspec.compile(text).get_layer("conv2d")
    assert (layer.kernel_initializer.stddev, layer.bias_initializer.value) == (0.5, 0.1)
    assert (layer.kernel_regularizer.l1, layer.kernel_regularizer.l2) == (0.1, 0.2)
    assert (layer.bias_regularizer.l2, layer.activity_regularizer.l1) == (0.3, 0.4)
    assert (layer.kernel_constraint.max_value, tuple(layer.kernel_constraint.axis)) == (3, (0, 1, 2))
    assert isinstance(layer.bias_constraint, keras.constraints.NonNeg)


@pytest.mark.parametrize("shape", ["8x2", "4x4x4x2"])
def test_every_layer_trains_and_reloads_in_1d_and_3d(shape, tmp_path):
    model = cnnspec.compile(f"""
        input {shape}; rescale 2; pad 1; conv 4 2 full prelu; crop 1; sepconv 4 2 same glu; dwconv 2 bn relu
        residual relu {{ conv 4 2 same stride=2 }}; upsample 2; resize 3; dropout 0.1 spatial
        groupnorm 2; layernorm; pool min 2 same; pool avg 2 same stride=1; pool global max; dense 2
    """)
    sample = np.random.default_rng(0).normal(size=(4, *model.input_shape[1:])).astype("float32")
    before = model.get_weights()[0]
    model.compile("sgd", "mse", run_eagerly=True)
    model.train_on_batch(sample, np.ones((4, 2), "float32"))
    assert not np.array_equal(before, model.get_weights()[0])
    model.save(tmp_path / "model.keras")
    reloaded = keras.models.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_allclose(reloaded(sample), model(sample), rtol=1e-5)
