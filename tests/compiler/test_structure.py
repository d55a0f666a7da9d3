"""What loops, blocks, joins and files mean, and what the network then knows of itself."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import cnnspec
from cnnspec.compiler.check import read_header
from cnnspec.compiler.lower import lower
from cnnspec.compiler.resolve import resolved_text
from cnnspec.compiler.settings.values import Augment, Choice, TrainSettings
from cnnspec.errors import UsageError


def program(text, **options):
    """Without its paths, which follow the blocks that a spec is written in."""
    whole = lower(cnnspec.parse(text, **options))
    return replace(whole, steps=tuple(replace(step, path="") for step in whole.steps))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("repeat 2 { dense 3 relu }; repeat 0 { tanh }", "flatten; dense 3 relu; dense 3 relu"),
        ("for k in 3, 1x5 { conv channels k relu }", "conv 3 3 relu; conv 3 1x5 relu"),
        ("b 2; b n=3 m=1\nblock b(n, m=(2 * n)) { conv n m relu }", "conv 2 4 relu; conv 3 1 relu"),
        ("let act = elu; let how = avg; dense 2 act; act", "dense 2 elu; elu"),
        ("block twice(step) { step; step }; block b { tanh }; twice b; twice relu", "tanh; tanh; relu; relu"),
        ("block gate(x) { sigmoid; multiply x }; gate input", "sigmoid; multiply input"),
        ("let n = 2; block b(n) { dense n relu }; b 5; dense n", "dense 5 relu; dense 2"),
        ("residual relu { conv 3 3 same } as y; add y", "conv 3 3 same; add input; relu as y; add y"),
        ("concat { branch { tanh }; branch { } }", "tanh; concat input"),
        ("tanh as kept; conv 9 3; from kept; relu", "tanh; relu"),
        (
            "residual { conv 8 3 same bn stride=2 l2=0.1 }",
            "conv 8 3 same bn stride=2 l2=0.1 as y\n"
            "from input; conv 8 1 bn stride=2 l2=0.1 as s; from y; add s",
        ),
        (
            "input 6; residual { dense 4 relu }",
            "input 6; dense 4 relu as y; from input; dense 4 as s; from y; add s",
        ),
    ],
)
def test_equal_programs(short, long):
    assert program(short) == program(long)


def test_lowering():
    steps = program("conv 8 3 relu; conv 8 3 bn relu stride=2; pool max 2").steps
    assert [(step.name, step.call.target[7:], step.call.options) for step in steps] == [
        ("conv2d", "Conv2D", {"filters": 8, "kernel_size": (3, 3), "activation": "relu"}),
        ("conv2d_1", "Conv2D", {"filters": 8, "kernel_size": (3, 3), "strides": (2, 2), "use_bias": False}),
        ("conv2d_1_bn", "BatchNormalization", {}),
        ("conv2d_1_relu", "Activation", {"activation": "relu"}),
        ("max_pooling2d", "MaxPooling2D", {"pool_size": (2, 2)}),
    ]


def test_costs():
    network = cnnspec.parse("conv 32 3x3 relu; pool max 2; dense 10 softmax")
    assert [(node.kind, node.macs) for node in network.layers] == [
        *[("conv", 777_600), ("pool", 0), ("flatten", 0), ("dense", 72_000)]
    ]
    per_sample = 3072 + 28_800 + 7200 + 7200 + 10 + 2 * 28_800
    assert network.memory(8) == 4 * (4 * 72_906 + 8 * per_sample)
    assert json.loads(json.dumps(network.to_json())) == network.to_json()


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("conv 2 3 relu; pool max 2; conv 2 3", (8, 8)),
        ("conv 2 1x3 relu stride=2; pad 1; conv 2 3 dilation=2", (9, 11)),
        ("concat { branch { conv 2 5 same }; branch { } }", (5, 5)),
        ("input 784; reshape 28x28x1; conv 2 5", (5, 5)),
        ("conv 2 3; pool global avg", None),
    ],
)
def test_receptive_field(text, field):
    assert cnnspec.parse(text).layers[-1].receptive_field == field


def test_input_and_classes():
    network = cnnspec.parse("let w = 1; conv w 3 relu; dense classes", set={"w": 2})
    assert (network.input_shape, network.input_assumed, network.classes_assumed) == ((32, 32, 3), True, True)
    bound = cnnspec.parse("let w = 2; conv w 3 relu; dense classes", input=(9, 4), classes=3)
    assert [node.output_shape for node in bound.layers] == [(7, 2), (14,), (3,)]
    assert not (bound.input_assumed or bound.classes_assumed)
    assert cnnspec.parse("input 5; relu", input="8x8x1").input_shape == (5,)


@pytest.mark.parametrize(
    "options", [{"input": "0x3"}, {"input": "big"}, {"classes": 0}, {"set": {"w": "1; relu"}}]
)
def test_options_that_are_no_values(options):
    with pytest.raises(UsageError):
        cnnspec.parse("let w = 1; dense w", **options)


def test_setting_a_name_that_is_not_there():
    with pytest.raises(cnnspec.SpecError, match="did you mean `width`"):
        cnnspec.parse("let width = 1; dense width", set={"widht": 2})


def test_the_header_is_read_without_assuming_data():
    header = read_header(
        "conv channels 200; dense (classes - 20); train { data my/photos }; augment { flip }"
    )
    assert header[:3] == (TrainSettings(data="my/photos"), Augment(flip="horizontal"), None)
    assert read_header("input 9x2; relu").input_shape == (9, 2)
    with pytest.raises(cnnspec.SpecError, match="rleu"):
        read_header("conv 8 200 rleu")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "nets" / "lib").mkdir(parents=True)
    (tmp_path / "sizes.cnn").write_text("let width = 4\nlet spare = 1")
    (tmp_path / "nets/lib/blocks.cnn").write_text(
        'use "../../sizes.cnn"\nblock unit { conv width 3 relu } # why'
    )
    (tmp_path / "nets/net.cnn").write_text(
        'use "lib/blocks.cnn"; use "../sizes.cnn"\nlet rate = 0.1\nunit\ndense classes\n'
        "train { optimizer sgd lr=rate }"
    )
    return tmp_path


def test_a_path_is_relative_to_the_file_that_names_it(project):
    network = cnnspec.load(project / "nets/net.cnn")
    assert (network.layers[0].output_shape, network.diagnostics) == ((30, 30, 4), ())


def test_text_reads_only_inside_the_folder_that_is_given(project, monkeypatch):
    monkeypatch.chdir(project)
    text = 'use "sizes.cnn"; dense width'
    assert cnnspec.parse(text, folder=project).output_shape == (4,)
    (project / "nets/sizes.cnn").symlink_to(project / "sizes.cnn")
    for spec, folder in ((text, None), (text, "nets"), (text.replace("sizes", "../sizes"), "nets")):
        assert [error.code for error in cnnspec.check(spec, folder=folder).diagnostics] == ["use-failed"]


def test_circular_use(project):
    (project / "sizes.cnn").write_text('use "nets/net.cnn"')
    (error,) = cnnspec.check(project / "nets/net.cnn").diagnostics
    assert error.message == "the files use each other: net.cnn → blocks.cnn → sizes.cnn → net.cnn"


def test_the_resolved_spec_stands_alone(project):
    network = cnnspec.load(project / "nets/net.cnn", set={"width": "(2 * 3)"}, input="8x8x1", classes=3)
    train, augment = TrainSettings(data='a "b"', optimizer=Choice("adam", {"lr": 1 / 3})), Augment(shift=1)
    text = resolved_text(network, train, augment)
    again = cnnspec.parse(text, input="9x9x9", classes=9)
    assert (lower(again), again.train, again.augment) == (lower(network), train, augment)
    assert "# why" in text
    assert "rate" not in text


def test_definitions_and_uses_have_spans_even_after_an_error():
    result = cnnspec.check("let w = 3\nblock b { conv w 3 }\nb\noops")
    assert {(use.line, use.text, place.line) for use, place in result.symbols.references.items()} == {
        *[(2, "w", 1), (3, "b", 2)]
    }
    assert {span.line: runs for span, runs in result.outcomes.items()} == {
        2: [((30, 30, 3), 84)],
        3: [((30, 30, 3), 84)],
    }


def test_threads_can_check_at_once():
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda n: cnnspec.check(f"# {n}\n" * n + f"dense {n}; dense ("), range(1, 200))
        )
    assert [(r.layers[-1].output_shape, r.diagnostics[0].line) for r in results] == [
        ((n,), n + 1) for n in range(1, 200)
    ]


def test_a_network_and_an_error_can_cross_to_another_process():
    assert pickle.loads(pickle.dumps(cnnspec.parse("let w = 2; dense w", input=3))).total_params == 8
    error = cnnspec.SpecError(cnnspec.check("cnov").diagnostics)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
