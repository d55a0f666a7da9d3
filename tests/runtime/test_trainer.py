"""The compiled loop ends with the weights that `model.fit` does."""

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.settings.forms import OPTIMIZERS
from cnnspec.compiler.settings.reading import parse_setting
from cnnspec.layers.registry import BUILT_IN
from cnnspec.runtime.backends.device import find_device
from cnnspec.runtime.build import build_model
from cnnspec.runtime.framework import keras, seeded
from cnnspec.runtime.muon import orthogonalize
from cnnspec.runtime.trainer import Job, Trainer, shard_count
from cnnspec.tasks.classification.task import Classification

BATCH, SAMPLES = 16, 41


def padded(values):
    return np.resize(values, (3, BATCH, *values.shape[1:]))


def problem(network, classes):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(SAMPLES, *network.input_shape)).astype("float32")
    y = generator.integers(classes, size=SAMPLES).astype("int32")
    mask = (np.arange(3 * BATCH) < SAMPLES).reshape(3, BATCH).astype("float32")
    chunk = {"samples": padded(x), "targets": padded(y), "mask": mask}
    return x, y, chunk


def trainer_for(network, head, optimizer, cores=2, **options):
    # A large count of multiply-adds, so that these small nets are sharded as real ones are.
    task = Classification((), head)
    job = Job(lower(network), task, 10**8, BATCH, SAMPLES, parse_setting("optimizer", optimizer), **options)
    return Trainer(job, find_device(), cores)


def assert_like_fit(spec, head, optimizer, loss, class_weight=(1, 1, 1), **options):
    network = cnnspec.parse(spec)
    x, y, chunk = problem(network, max(2, *network.output_shape))
    trainer = trainer_for(network, head, optimizer, **options)
    sample_weight = np.float32(class_weight)[chunk["targets"]] * chunk["mask"]
    totals = trainer.train(
        chunk | {"sample_weight": sample_weight, "augment_params": {}, "rate": np.ones(3, "float32")}
    )
    with seeded(0):
        model = build_model(lower(network))
    choice = parse_setting("optimizer", optimizer)
    config = {"learning_rate" if key == "lr" else key: value for key, value in choice.options.items()}
    model.compile(type(keras.optimizers.get(choice.name))(**config), loss, metrics=["accuracy"])
    targets = np.eye(3)[y] if options.get("label_smoothing") else y
    weights = np.float32(class_weight)[y]
    history = model.fit(x, targets, BATCH, shuffle=False, verbose=0, sample_weight=weights).history
    for ours, theirs in zip(
        trainer.model_with(trainer.weights(settled=True)).get_weights(), model.get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-3)
    assert totals[1] / SAMPLES == pytest.approx(history["accuracy"][0])
    if not options.get("label_smoothing"):
        assert totals[0] / SAMPLES == pytest.approx(history["loss"][0], rel=1e-4)
    return trainer, model, (x, y, chunk)


LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@pytest.mark.parametrize("optimizer", sorted(OPTIMIZERS.keys() - {"muon", "ridge"}))
def test_every_keras_optimizer(optimizer):
    assert_like_fit("input 5; dense 4 tanh; dense 3", "logits", optimizer, LOGITS)


@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd lr=0.1 momentum=0.9 nesterov=true weight_decay=0.1",
        "sgd lr=1 global_clipnorm=0.1",
        "sgd lr=0.1 use_ema=true ema_momentum=0.5",
    ],
)
def test_optimizer_options_across_groups(optimizer):
    assert_like_fit("input 400; dense 400 tanh; dense 400 tanh; dense 3", "logits", optimizer, LOGITS)


@pytest.mark.parametrize(("optimize", "cores"), [(True, 4), (False, 2)])
def test_a_whole_net_with_a_short_last_batch(optimize, cores):
    spec = """input 11x11x3; conv 64 3 tanh l2=0.01; pool max 2
    residual tanh { conv 64 3 same bn }
    dense 5 tanh activity_l2=0.1 constraint=max_norm(0.5); dense 3 softmax"""
    loss = "sparse_categorical_crossentropy"
    trainer, model, (x, y, chunk) = assert_like_fit(
        spec, "softmax", "sgd lr=0.05", loss, (1, 2, 0.5), optimize=optimize, cores=cores
    )
    assert ("4 shards" in " ".join(trainer.notes)) == optimize
    assert trainer.evaluate(chunk) / SAMPLES == pytest.approx(
        model.evaluate(x, y, BATCH, verbose=0), rel=1e-4
    )


@pytest.mark.parametrize("example", [kind.examples[-1] for kind in BUILT_IN] + ["input 200; normalize"])
def test_every_layer_kind_trains_and_validates_as_keras_would(example):
    network = cnnspec.parse(f"{example}; dense 3")
    x, y, chunk = problem(network, 3)
    trainer = trainer_for(network, "logits", "sgd")
    trainer.train(
        chunk | {"sample_weight": chunk["mask"], "augment_params": {}, "rate": np.ones(3, "float32")}
    )
    model = trainer.model_with(trainer.weights())
    expected = LOGITS(y, model(x)) + sum(model.losses)
    assert trainer.evaluate(chunk)[0] / SAMPLES == pytest.approx(float(expected), rel=1e-3)


def test_one_sigmoid_unit():
    assert_like_fit("input 5; dense 1 sigmoid", "sigmoid", "sgd lr=0.5", "binary_crossentropy")


def test_label_smoothing():
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.2)
    assert_like_fit("input 5; dense 3 softmax", "softmax", "sgd lr=0.5", loss, label_smoothing=0.2)


def test_mixed_precision_stays_near_float32_and_saves_float32():
    network = cnnspec.parse("input 8x8x3; conv 8 3 bn relu; pool max 2; dropout 0.1; dense 3 softmax")
    chunk = problem(network, 3)[2]
    chunk |= {"sample_weight": chunk["mask"], "augment_params": {}, "rate": np.ones(3, "float32")}
    plain, mixed = (trainer_for(network, "softmax", "sgd", optimize=False, mixed=on) for on in (False, True))
    plain_loss, mixed_loss = plain.train(chunk)[0], mixed.train(chunk)[0]
    assert mixed_loss != plain_loss
    assert mixed_loss == pytest.approx(plain_loss, rel=0.15)
    assert {layer.compute_dtype for layer in mixed.model_with(mixed.weights()).layers} == {"float32"}


def test_orthogonalizing_through_the_gram_matrix_equals_the_plain_iteration():
    matrix = np.random.default_rng(0).normal(size=(40, 12)).astype("float32")
    plain = matrix / np.linalg.norm(matrix)
    for _ in range(5):
        gram = plain.T @ plain
        plain = 3.4445 * plain + plain @ (-4.775 * gram + 2.0315 * gram @ gram)
    ours = np.asarray(orthogonalize(keras.ops.convert_to_tensor(matrix), 5))
    np.testing.assert_allclose(ours, plain, atol=1e-4)
    assert np.all(np.abs(np.linalg.svd(ours, compute_uv=False) - 1) < 0.35)


@pytest.mark.parametrize(
    ("batch", "macs", "cores", "shards"),
    [
        (32, 5e6, 2, 2),
        (32, 5e6, 1, 1),
        (32, 1e4, 8, 1),
        (128, 5e6, 12, 6),
        (128, 5e6, 64, 8),
        (8, 1e9, 16, 2),
    ],
)
def test_shards_fit_the_machine(batch, macs, cores, shards):
    assert shard_count(batch, int(macs), cores) == shards


def test_a_frozen_block_keeps_its_weights_and_statistics():
    network = cnnspec.parse("input 8x8x1; block stem { conv 4 3 bn relu }; stem; dense 3")
    _, _, chunk = problem(network, 3)
    optimizer = parse_setting("optimizer", "adamw weight_decay=0.1")
    job = Job(lower(network).freeze("stem1"), Classification(()), 10**8, BATCH, SAMPLES, optimizer)
    trainer = Trainer(job, find_device(), 2)
    before = dict(zip(trainer.paths, keras.tree.flatten(trainer.state), strict=True))
    trainer.train(
        chunk | {"sample_weight": chunk["mask"], "augment_params": {}, "rate": np.ones(3, "float32")}
    )
    after = dict(zip(trainer.paths, keras.tree.flatten(trainer.state), strict=True))
    before = {path: values for path, values in before.items() if not path.startswith("optimizer")}
    changed = {path for path in before if not np.array_equal(before[path], after[path])}
    assert changed == {"dense1/kernel", "dense1/bias"} and len(before) > 5


def a_chunk_to_train_on(network):
    chunk = problem(network, 3)[2]
    return chunk | {"sample_weight": chunk["mask"], "augment_params": {}, "rate": np.ones(3, "float32")}


def test_on_tensorflows_gpu_the_state_stays_there_and_bytes_need_no_gather(monkeypatch):
    import tensorflow as tf

    network = cnnspec.parse("input 6x6x1; conv 2 3 bn relu; pool max 2; dense 3")
    chunk = a_chunk_to_train_on(network)
    chunk["samples"] = (chunk["samples"] > 0).astype("uint8")
    on_cpu = trainer_for(network, "logits", "adam")
    expected = [on_cpu.train(chunk) for _ in range(2)]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda device: {})
    monkeypatch.setattr(tf.compat.v1, "Session", None)
    on_gpu = trainer_for(network, "logits", "adam")
    np.testing.assert_allclose([on_gpu.train(chunk) for _ in range(2)], expected, rtol=1e-3)
    assert all(map(tf.is_tensor, tf.nest.flatten(on_gpu.state)))
    on_gpu.restore(on_gpu.snapshot())
    assert on_gpu.evaluate(problem(network, 3)[2])[0] > 0
    graph = on_gpu._loop._programs["training"].graph.as_graph_def()
    nodes = [node for function in graph.library.function for node in function.node_def]
    assert not [
        n for n in nodes if n.op == "GatherV2" and n.attr["Tparams"].type == tf.uint8.as_datatype_enum
    ]


def test_the_steps_fused_passes_are_compiled_beforehand_once_for_each_shape(monkeypatch):
    from cnnspec.runtime.backends.on_tensorflow import _Session

    counts, compile = [], _Session.compile
    monkeypatch.setattr(
        _Session, "compile", lambda self, calls: [counts.append(len(calls)), compile(self, calls)]
    )
    network = cnnspec.parse("input 6x6x2; repeat 3 { conv 2 3 same bn relu }; dense 3")
    trainer_for(network, "logits", "adam").train(a_chunk_to_train_on(network))
    assert counts == [4 + 1]  # Batch norm's passes, and the update.


def test_running_out_of_memory_while_compiling_gets_a_message(monkeypatch):
    import tensorflow as tf

    def exhausted(*arguments):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr("cnnspec.runtime.backends.on_tensorflow._Session.compile", exhausted)
    network = cnnspec.parse("input 4; dense 3")
    with pytest.raises(cnnspec.RunError, match="ran out of memory"):
        trainer_for(network, "logits", "adam").train(a_chunk_to_train_on(network))


def test_a_run_on_the_cpu_leaves_hidden_gpus_alone():
    network = cnnspec.parse("input 4; dense 3")
    (trainer := trainer_for(network, "logits", "adam")).train(a_chunk_to_train_on(network))
    assert trainer._loop._programs["training"].session._config.device_count == {"GPU": 0}
