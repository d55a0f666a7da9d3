"""Architectures from public notebooks, READMEs and bug reports, with their published counts."""

import pytest

import cnnspec
from cnnspec.tasks.classification.head import head_errors

SPECTROGRAM_MOBILENET = """
    input 128x862x1
    block unit(filters, step=1, edge=same) { dwconv 3 edge bn relu stride=step; conv filters 1 same bn relu }
    block margin { pad bottom=1 right=1 }
    conv 32 3 bn relu stride=2; unit 64
    margin; margin; unit 128 2 valid; unit 128
    margin; unit 256 2 valid; unit 256
    margin; unit 512 2; repeat 5 { unit 512 }
    unit 1024 2 valid; unit 1024
    pool global avg; reshape 1x1x1024; dropout 0.001; conv 2 1 same; reshape 2; softmax
"""

# Total parameters, non-trainable parameters, outputs, spec.
GOOD = {
    "mnist-convnet": (34_826, 0, 10, """
        input 28x28x1; for f in 32, 64 { conv f 3 relu; pool max 2 }
        flatten; dropout 0.5; dense 10 softmax"""),
    "rescaling-logits": (3_989_285, 0, 5, """
        input 180x180x3; rescale 1/255; for f in 16, 32, 64 { conv f 3 same relu; pool max 2 }
        flatten; dense 128 relu; dense 5"""),
    "lenet5-avgpool": (61_706, 0, 10, """
        input 32x32x1; for f in 6, 16 { conv f 5 tanh; pool avg 2 }; conv 120 5 tanh
        flatten; dense 84 tanh; dense 10 softmax"""),
    "alexnet-zeropad-bn": (58_630_997, 704, 85, """
        input 227x227x3; conv 96 11 stride=4; pool max 3 stride=2; batchnorm
        pad 2; conv 256 5; pool max 3 stride=2; batchnorm; for f in 384, 384, 256 { pad 1; conv f 3 }
        pool max 3 stride=2; flatten; repeat 2 { dense 4096 }; dense 85 sigmoid"""),
    "fashion-leaky-samepool": (356_234, 0, 10, """
        input 28x28x1; for f in 32, 64, 128 { conv f 3 same linear; leaky_relu 0.1; pool max 2 same }
        flatten; dense 128 linear; leaky_relu 0.1; dense 10 softmax"""),
    "separable-gap": (38_949, 0, 10, """
        input 64x64x3; sepconv 32 3 relu; sepconv 64 3 relu
        repeat 2 { pool max 2; sepconv 64 3 relu; sepconv 128 3 relu }
        pool global avg; dense 32 relu; dense 10 softmax"""),
    "depthwise-nobias-block": (503, 66, 10, """
        input 28x28x1; dwconv 3 same bias=false; batchnorm; relu; conv 32 1 same bias=false; batchnorm; relu
        pool global avg; dense 10 softmax"""),
    "bn-noscale-oversize-kernel": (33_194, 64, 10, """
        input 28x28x1; conv 32 32x32 same bias=false; batchnorm scale=false; relu; dropout 0.2
        pool global avg; dense 10 softmax"""),
    "mobilenet-spectrogram": (3_230_338, 21_888, 2, SPECTROGRAM_MOBILENET),
    "radioml-rect-kernels": (2_830_427, 0, 11, """
        input 2x128x1; pad 0x2; conv 256 1x3 relu; dropout 0.5; pad 0x2; conv 80 2x3 relu; dropout 0.5
        flatten; dense 256 relu; dropout 0.5; dense 11 softmax"""),
    "toy-resnet": (223_242, 0, 10, """
        input 32x32x3; conv 32 3 relu; conv 64 3 relu; pool max 3
        repeat 2 { residual { repeat 2 { conv 64 3 same relu } } }
        conv 64 3 relu; pool global avg; dense 256 relu; dropout 0.5; dense 10"""),
    "skip-broadcast-add": (10_154, 128, 10, """
        input 28x28x1; conv 32 3 same; batchnorm; relu; conv 32 3 same; add input; batchnorm; relu
        dropout 0.2; pool global avg; dense 10 softmax"""),
    "dna-conv1d": (1_814, 0, 4, "input 200x4; conv 10 5 same relu; pool max 5; flatten; dense 4 softmax"),
    "ct-conv3d": (1_352_897, 1_024, 1, """
        input 128x128x64x1; for f in 64, 64, 128, 256 { conv f 3 relu; pool max 2; batchnorm }
        pool global avg; dense 512 relu; dropout 0.3; dense 1 sigmoid"""),
}  # fmt: skip

# These alarms are true: one model has no activation before its last, and the other adds 1 channel to 32.
TRUE_ALARMS = {"alexnet-zeropad-bn": {"linear-in-a-row"}, "skip-broadcast-add": {"broadcast"}}

# The fault is on each spec's second line.
FAULTY = {
    "conv-on-1x1": ("window-too-large", """input 28x28x1; for f in 16, 32, 64 { conv f 3 relu; pool max 2 }
        conv 128 3 relu
        pool max 2"""),
    "output-label-mismatch": ("wrong-classes", """input 256x256x3; conv 24 8 stride=2; pool max 3 stride=2; \
        conv 48 6 stride=2; pool max 3 stride=2; conv 96 4 stride=2; relu; conv 2 1; softmax
        flatten"""),
    "add-unequal-shapes": ("shape-mismatch", """input 224x224x3; \
        block stage { conv 32 3 same; leaky_relu 0.1; batchnorm; pool max 2 same }; stage as skip; stage
        add skip"""),
    "groups-zero": ("bad-value", "input 32x3\nconv 64 1 groups=0"),
    "softmax-one-unit": ("softmax-one-unit", """input 320x320x3; \
        for f in 24, 36, 48, 64, 64 { conv f 3 relu; pool max 2 }; for n in 100, 50, 10 { dense n relu }
        dense 1 softmax"""),
}  # fmt: skip


@pytest.mark.parametrize("name", GOOD)
def test_a_good_model_has_its_published_counts_and_no_false_alarm(name):
    total, frozen, outputs, text = GOOD[name]
    network = cnnspec.parse(text)
    assert (network.total_params, network.non_trainable_params, network.output_shape) == (
        total,
        frozen,
        (outputs,),
    )
    assert {warning.code for warning in network.diagnostics} == TRUE_ALARMS.get(name, set())


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_model_is_refused_at_its_line(name):
    code, text = FAULTY[name]
    result = cnnspec.check(text)
    errors = (
        head_errors(result.network, 2)
        if result.network
        else [d for d in result.diagnostics if d.severity == "error"]
    )
    assert [(error.code, error.line) for error in errors] == [(code, 2)]
