"""Each rewrite gives the outputs, gradients and moving statistics of the model as it was written."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.rewrites.activations import fuse_activations
from cnnspec.compiler.rewrites.batch_norm import fuse_batch_norm
from cnnspec.compiler.rewrites.draft import Draft, per_axis
from cnnspec.compiler.rewrites.kernel_gradients import (
    correlation_applies_to,
    rewrite_gradient,
    use_quick_gradients,
)
from cnnspec.compiler.rewrites.pipeline import rewrite
from cnnspec.compiler.rewrites.pool_first import pool_first
from cnnspec.compiler.rewrites.tiled_pool import fuse_tiled_pools
from cnnspec.compiler.rewrites.unread_pixels import skip_unread_pixels
from cnnspec.compiler.rewrites.winograd import (
    MAX_POINTS,
    applies_to,
    is_plain_convolution,
    rewrite_as_winograd,
)
from cnnspec.runtime.build import build_model
from cnnspec.runtime.forward import Context, Forward
from cnnspec.runtime.framework import seeded

import tensorflow as tf  # isort: skip  (after cnnspec has set it up)

ACTIVATIONS = st.sampled_from(["", "relu", "relu", "tanh", "elu", "sigmoid", "gelu", "silu"])
PADDINGS = st.sampled_from(["", "", "same"])


def statement(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


KERNELS = st.integers(1, 4)
CONV = statement("conv {} {} {} {}", st.integers(1, 4), KERNELS, ACTIVATIONS, PADDINGS)
ODD_CONV = st.sampled_from(
    [
        "conv 3 3 relu stride=2",
        "conv 3 2 relu dilation=2",
        "conv 2 3 bias=false relu",
        "conv 2 3 relu activity_l2=0.1",
        "conv 2 2 full; leaky_relu 0.1",
        "conv 3 2; prelu",
        "conv 3 2; softmax",
        "conv 3 2; layernorm; relu",
        "residual relu { conv channels 3 same tanh }",
        "conv 2 2 relu as fork; pool max 2 same stride=1; add fork",
    ]
)
POOL = statement(
    "pool {} {} {} stride={}",
    st.sampled_from(["max", "max", "max", "avg", "min"]),
    st.integers(2, 3),
    PADDINGS,
    st.integers(2, 3),
)
NORMED = st.sampled_from(
    [
        "conv 3 3 same bn relu",
        "batchnorm",
        "conv 2 2; batchnorm scale=false; relu",
        "batchnorm center=false; tanh",
    ]
)


@st.composite
def networks(draw, stage):
    rank = draw(st.sampled_from([1, 2, 2, 2, 3]))
    shape = [draw(st.integers(7, 9 if rank == 3 else 19)) for _ in range(rank)]
    stages = draw(st.lists(stage, min_size=1, max_size=2))
    result = cnnspec.check(f"input {'x'.join(map(str, shape))}x2\n" + "\n".join(stages))
    assume(result.ok and result.network.trainable_params)
    return result.network


def quickly(examples):
    return settings(
        max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )


def assert_close(ours, theirs, scale):
    assert np.linalg.norm(np.ravel(ours) - np.ravel(theirs)) <= 1e-3 * scale + 1e-6


def assert_same_as_written(network, apply):
    """Two shards of three, the last sample being filler, against Keras on the five real samples."""
    program = lower(network)
    draft = Draft(program)
    apply(draft)
    generator = np.random.default_rng(0)
    with seeded(0):
        model = build_model(program)
    for variable in model.trainable_variables:
        variable.assign_add(generator.normal(0, 0.1, variable.shape).astype("float32"))
    x = tf.constant(generator.normal(size=(6, *network.input_shape)), "float32")
    probe = tf.constant(generator.normal(size=(5, *network.output_shape)), "float32")
    weights = [tf.constant(v.numpy()) for v in model.trainable_variables]
    buffers = [tf.constant(v.numpy()) for v in model.non_trainable_variables]
    forward, present = Forward(model, program, draft.program()), [tf.ones(3), tf.constant([1.0, 1, 0])]
    shards = 1 if any("Normalization" in step.call.target for step in draft.steps()) else 2
    context = Context(True, present if shards == 2 else [tf.concat(present, 0)], tf.constant(5.0))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, weights])
        outputs = forward(weights, buffers, tf.split(x, shards), context)
        ours, theirs = tf.concat(outputs.shards, 0)[:5], model(x[:5], training=True)
        our_loss = tf.reduce_sum(ours * probe) + outputs.penalty
        their_loss = tf.reduce_sum(theirs * probe) + sum(model.losses)
    assert_close(ours, theirs, np.linalg.norm(theirs))
    expected = tape.gradient(their_loss, [x, *model.trainable_variables])
    scale = max(np.linalg.norm(gradient) for gradient in expected)
    for mine, reference in zip(tape.gradient(our_loss, [x, *weights]), expected, strict=True):
        assert_close(mine, reference, scale)
    for mine, variable in zip(outputs.buffers, model.non_trainable_variables, strict=True):
        np.testing.assert_allclose(mine, variable.numpy(), rtol=1e-4, atol=1e-6)
    inferred = forward(weights, outputs.buffers, tf.split(x, shards), replace(context, training=False))
    assert_close(tf.concat(inferred.shards, 0), model(x), np.linalg.norm(model(x)))


def winograd_everywhere(tile):
    def apply(draft):
        for step in filter(applies_to, draft.steps()):
            sizes = [1 if k == 1 else min(tile, MAX_POINTS + 1 - k) for k in per_axis(step, "kernel_size")]
            rewrite_as_winograd(draft, step, tuple(sizes))

    return apply


POOLED = statement("{}; {}", st.one_of(CONV, CONV, ODD_CONV, NORMED), POOL)


@quickly(20)
@given(networks(POOLED))
def test_pooling_first(network):
    assert_same_as_written(network, pool_first)


@quickly(20)
@given(networks(POOLED))
def test_skipping_unread_pixels(network):
    assert_same_as_written(network, skip_unread_pixels)


@quickly(20)
@given(networks(statement("conv 3 {} {} {}", st.integers(1, 7), ACTIVATIONS, PADDINGS)), st.integers(2, 4))
def test_winograd(network, tile):
    assert_same_as_written(network, winograd_everywhere(tile))


@pytest.mark.parametrize(
    "text", ["input 8x8x2; conv 128 3 same", "input 9x2; conv 512 3", "input 6x6x6x2; conv 512 3"]
)
def test_winograd_with_a_spare_tile(text):
    assert_same_as_written(cnnspec.parse(text), winograd_everywhere(4))


def quick_gradients_everywhere(draft):
    steps = [step for step in draft.steps() if is_plain_convolution(step) or correlation_applies_to(step)]
    for step in steps:
        rewrite_gradient(draft, draft[step.name])
    fuse_activations(draft)
    assert steps


@pytest.mark.parametrize(
    "text",
    [
        "input 9x2; conv 3 4 same gelu; conv 2 3; conv 4 1 mish",
        "input 9x8x2; conv 3 2x3 same; dwconv 4x5 same silu; conv 2 3x1; dwconv 3 hard_silu; conv 2 1 same",
        "input 5x6x7x2; conv 3 2x3x4 same; conv 2 2",
    ],
)
def test_quick_gradients_and_fused_activations(text):
    assert_same_as_written(cnnspec.parse(text), quick_gradients_everywhere)


@quickly(6)
@given(networks(NORMED))
def test_fused_batch_norm(network):
    assert_same_as_written(network, fuse_batch_norm)


@quickly(10)
@given(networks(statement("conv 3 2 same {}; pool max {} {}", ACTIVATIONS, st.integers(2, 3), PADDINGS)))
def test_tiled_pools(network):
    assert_same_as_written(network, fuse_tiled_pools)


def test_a_tiled_pool_sends_the_gradient_of_a_tie_where_keras_does():
    assert_same_as_written(cnnspec.parse("input 5x4x2; conv 2 1; upsample 2; pool max 2x3"), fuse_tiled_pools)


def everything(draft):
    kernels = (
        winograd_everywhere(4),
        use_quick_gradients,
        fuse_batch_norm,
        fuse_activations,
        fuse_tiled_pools,
    )
    for apply in (skip_unread_pixels, pool_first, *kernels):
        apply(draft)


@quickly(12)
@given(networks(POOLED))
def test_all_together(network):
    assert_same_as_written(network, everything)


@pytest.mark.parametrize(
    "spec",
    [
        "input 13x12x3; dwconv 3 relu; pool max 2; sepconv 4 2 relu; pool max 3",
        "input 9x14x2; conv 4 1x5 same relu; conv 4 3x2 relu groups=2; pool max 2x3",
        "input 6; dense 4 bn relu; dense 3",
        "input 16x11x2; batchnorm; hard_silu; conv 3 1 bn relu6; relu; conv 2 3 bn silu",
    ],
)
def test_other_layers(spec):
    assert_same_as_written(cnnspec.parse(spec), everything)


def notes(spec):
    program = lower(cnnspec.parse(spec))
    return " | ".join(rewrite(program, "logits", optimize=True, shard_size=16, mixed=False).notes)


def test_three_conv_gets_each_rewrite():
    done = notes("conv 32 3 relu; pool max 2; conv 64 3 relu; pool max 2; conv 128 3 relu; dense 10")
    assert "conv2d: reads 30x30 of 32x32" in done
    assert "conv2d: bias and relu after max_pooling2d" in done
    assert "conv2d_1: Winograd" in done
    assert "conv2d: Winograd" not in done


@pytest.mark.parametrize(
    ("spec", "absent"),
    [
        ("conv 4 3 gelu; pool max 2", "after"),
        ("conv 4 3 relu; pool avg 2", "after"),
        ("conv 4 3 relu activity_l1=0.1; pool max 2", "after"),
        ("conv 4 4 same; pool max 3", "reads"),
        ("conv 4 4 bn; pool max 2", "reads"),
        ("input 8x8x64; conv 64 3 stride=2", "Winograd"),
    ],
)
def test_a_rewrite_holds_back_outside_its_conditions(spec, absent):
    assert absent not in notes(spec)
