"""The form of the emitted graph, and the Keras layers that only a host's own kind can ask for."""

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.file_size import onnx_size
from cnnspec.ir.program import Program, Step
from cnnspec.onnx_backend.emit import emit
from cnnspec.onnx_backend.layer import UnsupportedError
from cnnspec.runtime.build import build_model, construct, program_of, weights_of
from tests.onnx_backend.running import assert_onnx_equals_keras, disturbed, in_onnx


def operators(text):
    return [node.op_type for node in emit(*disturbed(text)[1:]).graph.node]


def test_batch_norm_and_padding_fold_into_the_convolution():
    text = "input 8x8x3; pad 1; conv 4 3 bn relu; sepconv 4 3; batchnorm; pool global avg; dense 3 bn"
    assert operators(text) == [
        "Transpose",
        "Conv",
        "Relu",
        "Conv",
        "Conv",
        "GlobalAveragePool",
        "Reshape",
        "Gemm",
    ]


@pytest.mark.parametrize("between", ["", "dropout 0.1;", "rescale 1;"])
def test_batch_norm_does_not_fold_into_an_output_that_is_also_read_as_it_is(between):
    assert_onnx_equals_keras(f"input 4x4x2; conv 2 1 as raw; {between} batchnorm; add raw")


def test_no_pad_stands_before_a_pool():
    assert "Pad" not in operators("input 4x4x2; conv 2 1; pad 1; pool max 2")


def one_layer(shape, target, **options):
    call = cnnspec.Call(f"layers.{target}", options)
    output = construct(call).compute_output_shape((1, *shape))[1:]
    return Program(shape, (Step("own", call, ("input",), output, "own"),))


TRANSPOSED = [
    ((*[4] * rank, 2), f"Conv{rank}DTranspose", {"filters": 3, "kernel_size": k, "strides": s, "padding": p})
    for rank in (1, 2, 3)
    for k, s in ((3, 2), (2, 3), (4, 1))
    for p in ("valid", "same")
]


@pytest.mark.parametrize(
    ("shape", "target", "options"),
    [
        *TRANSPOSED,
        ((3, 4, 2), "Permute", {"dims": (2, 3, 1)}),
        ((3,), "RepeatVector", {"n": 2}),
        ((3, 4, 2), "Dense", {"units": 3, "activation": "swish"}),
        ((3, 4, 2), "GaussianNoise", {"stddev": 1.0}),
        ((3, 4, 2), "ZeroPadding2D", {"padding": (1, 2)}),
        ((3, 2), "Cropping1D", {"cropping": 1}),
        ((3, 4, 2), "Softmax", {}),
    ],
)
def test_a_hosts_keras_layer(shape, target, options):
    model = build_model(program := one_layer(shape, target, **options))
    samples = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32")
    for known in (program, program_of(model)):
        np.testing.assert_allclose(
            in_onnx(known, weights_of(model, known), samples), model(samples), atol=1e-5
        )


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("Softmax", {"axis": 1}),
        ("Resizing", {"height": 2, "width": 2, "antialias": True}),
        ("UnitNormalization", {}),
    ],
)
def test_no_layer_or_option_is_passed_over(target, options):
    with pytest.raises(UnsupportedError, match=target):
        emit(one_layer((4, 4, 2), target, **options), {})


@pytest.mark.parametrize(
    "text",
    [
        "dense classes softmax",
        "conv 32 3 bn relu; pool max 2; dense 64 prelu; dense classes",
        "repeat 4 { residual relu { sepconv 8 3 same bn gelu; layernorm } }; pool global avg; dense classes",
    ],
)
def test_the_size_that_check_budgets_is_just_above_the_files(text, tmp_path):
    run = cnnspec.train(text, "digits", epochs=1, out=tmp_path / "run")
    size = (run.folder / "model.onnx").stat().st_size
    network = cnnspec.parse(text, input="8x8x1")
    assert size <= onnx_size(network, len(text)) <= 1.02 * size + 2000 + 250 * len(network.layers)
    assert cnnspec.check(f"{text}; assert size < {size}", input="8x8x1").diagnostics[0].code == "over-budget"


def test_a_size_budget_that_int8_would_meet_says_so():
    assert "export --int8" in cnnspec.check("input 1000; dense 200; assert size < 500KB").diagnostics[0].help
    assert cnnspec.check("input 1000; dense 200; assert int8_size < 500KB").ok
