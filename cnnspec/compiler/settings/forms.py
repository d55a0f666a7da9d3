"""How each statement of `train { }` and `augment { }` is written. A new setting is one line here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cnnspec.compiler.settings.values import EarlyStop
from cnnspec.layers.parameters import Parameter, Signature
from cnnspec.layers.values import (
    BOOLEAN,
    COUNT,
    NATURAL,
    NON_NEGATIVE,
    POSITIVE,
    SHARE,
    TEXT,
    UNIT,
    ValueType,
    choice,
    number,
    whole,
)


class Form(NamedTuple):
    """Arguments that `make` turns into the setting's value; or, with `choices`, a name and its options."""

    help: str
    signature: Signature = Signature()
    make: Callable[..., Any] = dict
    choices: Mapping[str, Signature] = {}


def _single(type: ValueType, help: str, default: Any = None) -> Callable[[str], Form]:
    def form(name: str) -> Form:
        parameter = Parameter(name, type, required=default is None, bare=True)
        return Form(help, Signature(parameter), lambda **values: values.get(name, default))

    return form


def _options(**types: ValueType) -> Signature:
    aliases = {"lr": ("learning_rate",)}
    return Signature(
        *(
            Parameter(name, type, bare=type is BOOLEAN, aliases=aliases.get(name, ()))
            for name, type in types.items()
        )
    )


def _keras_optimizer(**own: ValueType) -> Signature:
    clipping = {"clipnorm": POSITIVE, "clipvalue": POSITIVE, "global_clipnorm": POSITIVE}
    averaging = {"use_ema": BOOLEAN, "ema_momentum": UNIT, "ema_overwrite_frequency": COUNT}
    return _options(lr=POSITIVE, **own, weight_decay=NON_NEGATIVE, **clipping, **averaging)


_NOT_POSITIVE = number("a number, 0 or less", lambda value: value <= 0)
_FACTOR = number("a number above 0, at most 1", lambda value: 0 < value <= 1)
_MOMENTS = {"beta_1": SHARE, "beta_2": SHARE, "epsilon": POSITIVE}

OPTIMIZERS = {
    "adam": _keras_optimizer(**_MOMENTS, amsgrad=BOOLEAN),
    "adamw": _keras_optimizer(**_MOMENTS, amsgrad=BOOLEAN),
    "sgd": _keras_optimizer(momentum=UNIT, nesterov=BOOLEAN),
    "rmsprop": _keras_optimizer(rho=UNIT, momentum=UNIT, epsilon=POSITIVE, centered=BOOLEAN),
    "adagrad": _keras_optimizer(initial_accumulator_value=NON_NEGATIVE, epsilon=POSITIVE),
    "adadelta": _keras_optimizer(rho=UNIT, epsilon=POSITIVE),
    "adamax": _keras_optimizer(**_MOMENTS),
    "nadam": _keras_optimizer(**_MOMENTS),
    "lion": _keras_optimizer(beta_1=_FACTOR, beta_2=UNIT),
    "lamb": _keras_optimizer(**_MOMENTS),
    "adafactor": _keras_optimizer(
        beta_2_decay=_NOT_POSITIVE,
        epsilon_1=POSITIVE,
        epsilon_2=POSITIVE,
        clip_threshold=POSITIVE,
        relative_step=BOOLEAN,
    ),
    "ftrl": _keras_optimizer(
        learning_rate_power=_NOT_POSITIVE,
        initial_accumulator_value=NON_NEGATIVE,
        l1_regularization_strength=NON_NEGATIVE,
        l2_regularization_strength=NON_NEGATIVE,
        l2_shrinkage_regularization_strength=NON_NEGATIVE,
        beta=NON_NEGATIVE,
    ),
    "muon": _options(
        lr=POSITIVE, momentum=SHARE, adam_lr=POSITIVE, weight_decay=NON_NEGATIVE, steps=whole(1, 100)
    ),
    "ridge": _options(),
}

SCHEDULES = {
    "constant": _options(),
    "cosine": _options(warmup=UNIT, floor=UNIT),
    "linear": _options(warmup=UNIT, floor=UNIT),
    "exponential": _options(rate=_FACTOR),
    "step": _options(every=COUNT, factor=_FACTOR),
    "plateau": _options(patience=NATURAL, factor=_FACTOR),
}

TASK_NAMES = ("classification", "multilabel", "regression", "segmentation", "image")
_WATCHED = ("accuracy", "f1", "mae", "r2", "miou", "psnr")
_EARLY_STOP = Signature(
    Parameter("patience", NATURAL, bare=True),
    Parameter("monitor", choice("val_loss", *(f"val_{name}" for name in _WATCHED)), bare=True),
    Parameter("min_delta", NON_NEGATIVE),
)


def _named(**forms: Form | Callable[[str], Form]) -> dict[str, Form]:
    return {name: form if isinstance(form, Form) else form(name) for name, form in forms.items()}


TRAIN_FORMS = _named(
    data=_single(TEXT, "a data set's name, or a path"),
    task=_single(choice(*TASK_NAMES), ", ".join(TASK_NAMES)),
    labels=_single(TEXT, "the file in the data's folder that has the labels, or folders"),
    sample=_single(TEXT, "the column that names each image"),
    target=_single(TEXT, "the column or columns to learn"),
    ignore=_single(TEXT, "a mask value that is not scored, or none"),
    split=_single(TEXT, "the column that says train, validation or test; or none"),
    group=_single(TEXT, "the column whose samples stay on one side of each split, or none"),
    layout=_single(choice("planar", "interleaved"), "the order of the colours in a row of pixels"),
    value_range=_single(POSITIVE, "the value that stands for white in the data, such as 4095"),
    weights=_single(TEXT, "a run, or a .keras, .h5 or .safetensors file, to start from"),
    epochs=_single(whole(1, 10**6), "passes over the training data"),
    batch=_single(whole(1, 10**9), "samples in a step"),
    optimizer=Form("an optimizer and its options: adam lr=1e-3", choices=OPTIMIZERS),
    schedule=Form("how the learning rate changes: cosine warmup=0.1", choices=SCHEDULES),
    head_epochs=_single(whole(0, 10**6), "epochs in which the fresh layers are first fitted alone"),
    tune_rate=_single(POSITIVE, "the factor on the learning rate of weights that are trained already"),
    early_stop=Form("stop when validation stops improving: patience=5", _EARLY_STOP, EarlyStop),
    validation=_single(SHARE, "the share of the training data kept for validation"),
    folds=_single(whole(2, 100), "also cross-validate, in so many folds"),
    seed=_single(whole(0, 2**32 - 1), "fixes the weights, the order and the splits"),
    label_smoothing=_single(SHARE, "the share of each label spread over all classes"),
    calibration=_single(choice("temperature", "none"), "match confidence to accuracy: temperature or none"),
    class_weight=_single(choice("balanced", "none"), "balanced or none"),
    fit=_single(choice("stretch", "pad", "crop"), "how images get the input's size: stretch, pad or crop"),
    scaling=_single(choice("unit", "standard"), "input scaling: unit or standard"),
    bn_momentum=_single(SHARE, "the momentum of each batch norm that sets none of its own"),
    precision=_single(choice("float32", "mixed"), "float32 or mixed"),
)

AUGMENT_FORMS = _named(
    flip=_single(choice("horizontal", "vertical", "both"), "mirror half of the samples", "horizontal"),
    shift=_single(whole(0, 10**6), "pixels"),
    rotate=_single(number("degrees from 0 to 360", lambda value: 0 <= value <= 360), "degrees"),
    zoom=_single(SHARE, "a share of the size"),
    cutout=_single(whole(0, 10**6), "the side of a square, in pixels"),
    brightness=_single(UNIT, "a share of the range"),
    contrast=_single(UNIT, "a share of the contrast"),
    noise=_single(NON_NEGATIVE, "a standard deviation"),
)
