"""Specs written from Keras or PyTorch habit mean what they mean there, or are refused."""

import re
from pathlib import Path

import pytest

import cnnspec
from cnnspec.compiler.editing import format_spec
from cnnspec.compiler.resolve import resolved_text
from cnnspec.compiler.spec import Options
from tests.language.fuzzing import meaning

SAME = """
Conv2D(32, (3, 3), activation='relu', padding='same') | conv 32 3x3 relu same
Conv2D 8 3 strides=2 | conv 8 3 stride=2
layers.Conv2D(filters=8, kernel_size=5, use_bias=False, name="c") | conv 8 5 bias=false
model.add(Conv2D(8, 3, kernel_regularizer=l2(0.01))) | conv 8 3 l2=0.01
nn.Conv2d(3, 16, 3, 2, 1) | conv 16 3 stride=2 padding=1
Conv2d(in_channels=3, out_channels=8, kernel_size=3) | conv 8 3
conv 8 3x3 stride 2 pad 1 | conv 8 3x3 stride=2 padding=1
conv 8 k3 s2 p1 batchnorm relu | conv 8 3 stride=2 padding=1 bn relu
maxpool; max pool 2; avgpool 2x2 | pool max 2; pool max 2; pool avg 2x2
MaxPooling2D(pool_size=(3, 3), strides=2) | pool max 3x3 stride=2
nn.MaxPool2d(3, stride=2, padding=1) | pool max 3 stride=2 padding=1
gap; fc 4 relu; linear 10 | pool global avg; dense 4 relu; dense 10
global average pooling; linear | pool global avg; linear
nn.AdaptiveAvgPool2d((1, 1)); nn.Flatten(1); nn.Linear(3, 10) | pool global avg keepdims; flatten; dense 10
conv 8 3; bn; nn.ReLU(inplace=True); ReLU(True) | conv 8 3; batchnorm; relu; relu
nn.BatchNorm2d(3, momentum=0.1) | batchnorm momentum=0.9
nn.LeakyReLU(); LeakyReLU(); leakyrelu | leaky_relu 0.01; leaky_relu 0.3; leaky_relu
nn.Dropout2d(0.1); nn.Dropout(p=0.2) | dropout spatial 0.1; dropout 0.2
nn.ConvTranspose2d(3, 8, 4, 2, 1) | tconv 8 4 stride=2 padding=1
UpSampling2D(); ZeroPadding2D(2) | upsample 2; pad 2
Rescaling(1 / 127.5, -1) | rescale (1 / 127.5) offset=-1
let w = 4; Conv2D(2 * w, 3) as x; relu; add x | conv 8 3 as x; relu; add x
relu; train { batch_size 64; lr 0.01 } | relu; train { batch 64; optimizer adam lr=0.01 }
relu; train { optimizer sgd; learning_rate 0.1 } | relu; train { optimizer sgd lr=0.1 }
relu; train { optimizer Adam(0.01); loss categorical_crossentropy } | relu; train { optimizer adam lr=0.01 }
relu; epochs = 3; batch_size: 8; optimizer rmsprop 1e-4; momentum 0.5 \
| relu; train { epochs 3; batch 8; optimizer rmsprop lr=1e-4 momentum=0.5 }
relu; train { seed 1 }; train --epochs 2 --lr 0.1 | relu; train { seed 1; epochs 2; optimizer adam lr=0.1 }
relu; compile(optimizer="sgd", metrics=["accuracy"]); \
model.fit(epochs=2, callbacks=[EarlyStopping(patience=1)]) \
| relu; train { optimizer sgd; epochs 2; early_stop patience=1 }
relu; optimizer adam betas=(0.5, 0.9); scheduler StepLR step_size=2 gamma=0.7 \
| relu; train { optimizer adam beta_1=0.5 beta_2=0.9; schedule step every=2 factor=0.7 }
RandomFlip(); RandomRotation(0.1); relu | relu; augment { flip both; rotate 36 }
maxpool 3 stride 2; conv_transpose 4 3 strides 2 same | pool max 3 stride=2; tconv 4 3 same stride=2
x = Conv2D(3, 1); y = ReLU()(x); z = Conv2D(3, 1)(x); z = Add()([y, z]) \
| conv 3 1 as x; relu as y; from x; conv 3 1 as z; from y; add z
conv 3 1 name=a; relu; concatenate a axis=-1 | conv 3 1 as a; relu; concat a
residual { relu } shortcut { tanh } | add { branch { relu }; branch { tanh } }
def unit(n) { conv n 1 }; width = 4; for n in [width, 5] { unit n } | conv 4 1; conv 5 1
Resizing(8, 6); view -1 144; dense 2*3 | resize 8x6; flatten; dense 6
reshape 1024x3; conv 4 3 dilation=2 causal | reshape 1024x3; pad before=4; conv 4 3 dilation=2
relu; pool max 3 stride=2 ceil_mode=true; pool max 2 padding=1 \
| relu; pad after=1; pool max 3 stride=2; pad 1; pool max 2
backbone ResNet18 weights=imagenet trainable=False | backbone resnet18 frozen
x = repeat 2 { relu }; tanh; add x | relu; relu as x; tanh; add x
let w = 2; conv 4*w 1; drop_path 0.1 | conv 8 1; dropout 0.1 samples
relu; scheduler onecycle | relu; train { schedule cosine warmup=0.3 }
concatenate { { relu }; { tanh } } | concat { branch { relu }; branch { tanh } }
"""
REFUSED = """
Conv1D(8, 3) | rank-mismatch
Conv2D(32, 3, 3) | extra-argument
nn.Conv2d(1, 8, 3) | shape-mismatch
flatten; nn.Linear(100, 10) | shape-mismatch
layers.Dense(10) | rank-mismatch
nn.AdaptiveAvgPool2d((7, 7)) | bad-value
nn.ZeroPad2d((1, 0, 1, 0)) | bad-value
nn.PReLU() | unknown-statement
maxpool 3 stride=2 ceil_mode=True | bad-value
conv 8 3; RandomFlip() | unknown-statement
flatten; view -1 7 | shape-mismatch
"""


def checked(text):
    result = cnnspec.check(f"input 32x32x3; {text}")
    assert result.ok, [each.message for each in result.diagnostics]
    return result


def layers_and_settings(result):
    program, *settings = meaning(result)
    return [(step.call, step.inputs, step.output_shape) for step in program.steps], settings


@pytest.mark.parametrize(("theirs", "ours"), [line.split(" | ") for line in SAME.strip().splitlines()])
def test_another_spelling_gives_the_same_net_and_fmt_writes_ours(theirs, ours):
    result = checked(theirs)
    assert layers_and_settings(result) == layers_and_settings(checked(ours))
    formatted = format_spec(result.spec, Options())
    again = cnnspec.check(formatted)
    assert meaning(again) == meaning(result) and format_spec(again.spec, Options()) == formatted
    assert formatted == formatted.lower()


@pytest.mark.parametrize(("text", "code"), [line.split(" | ") for line in REFUSED.strip().splitlines()])
def test_what_would_be_another_net_there_is_refused(text, code):
    diagnostics = cnnspec.check(f"input 32x32x3; {text}").diagnostics
    assert [each.code for each in diagnostics if each.severity == "error"] == [code]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("block fc(n) { conv n 1 }; fc 5", (32, 32, 5)),
        ("block gap { crop 1 }; gap", (30, 30, 3)),
        ("block maxpool(k) { pool max k stride=1 }; maxpool 3", (30, 30, 3)),
        ("let stride = 5; conv stride 2", (31, 31, 5)),
        ("block epochs(n) { conv n 1 }; epochs 5", (32, 32, 5)),
        ("batch = 5; conv batch 1", (32, 32, 5)),
        ("let s2 = 5; conv 8 s2", (28, 28, 8)),
    ],
)
def test_a_users_own_names_win(text, shape):
    assert checked(text).network.output_shape == shape


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda: cnnspec.check("net.cnn"), "Path"),
        (lambda: cnnspec.check(None), "not None"),
        (lambda: cnnspec.check(["dense 3"]), "not a list"),
        (lambda: cnnspec.train(cnnspec.check("dense 3").diagnostics, data="digits"), "text or a path"),
        (lambda: cnnspec.train("dense 10", data=5), "data"),
        (lambda: cnnspec.from_keras(cnnspec.parse("dense 3")), "give a Keras model"),
        (lambda: cnnspec.predict(5, "a.png"), "not a"),
        (lambda: cnnspec.parse("dense 3", dat="digits"), "it takes"),
    ],
)
def test_a_wrong_kind_of_argument_is_told_what_to_pass(call, hint):
    with pytest.raises(cnnspec.CnnspecError, match=hint):
        call()


def test_a_pasted_sequential_is_its_layers():
    text = """model = keras.Sequential([  # (as in the tutorial
        layers.Input(shape=(8, 8, 1)),
        layers.Conv2D(4, (3, 3), name="a,b"), layers.Flatten(),
    ])
    model.summary()"""
    formatted = format_spec(cnnspec.parse(text).spec, Options())
    assert formatted.split("\n")[:4] == ["# (as in the tutorial", "input 8x8x1", "conv 4 3x3", "flatten"]


@pytest.mark.parametrize("shape", ["1x28x28", "28x28"])
def test_an_input_that_builds_in_one_way_only_is_read_so_with_a_warning(shape):
    result = cnnspec.check(f"input {shape}; conv 8 3x3")
    assert (result.input_shape, [each.code for each in result.diagnostics]) == (
        (28, 28, 1),
        ["channels-first"],
    )
    assert format_spec(result.spec, Options()) == "input 28x28x1\nconv 8 3x3\n"


def test_a_runs_spec_has_each_loose_setting_once_and_its_overrides():
    network = cnnspec.parse("width = 4; dense width; epochs: 3; lr 0.1; loss mse", set={"width": 7})
    assert [each.code for each in network.diagnostics] == ["no-effect"]
    again = cnnspec.parse(resolved_text(network, network.train, None))
    assert (again.output_shape, again.train, again.train.epochs) == ((7,), network.train, 3)


FROM_MEMORY = Path(__file__).with_name("nets_from_memory.txt").read_text("utf-8").split("\n---\n")


@pytest.mark.parametrize("text", FROM_MEMORY, ids=lambda text: text[2:22])
def test_a_well_known_net_from_memory_passes_with_its_count(text):
    result = cnnspec.check(text)
    assert result.ok and meaning(cnnspec.check(format_spec(result.spec, Options()))) == meaning(result)
    if count := re.match(r".*; params (\d+)", text):
        # PyTorch leaves the moving statistics out.
        assert int(count[1]) in (result.network.total_params, result.network.trainable_params)
