"""The part of an exported script that trains: a `train { }` and an `augment { }` in stock Keras."""

from dataclasses import replace
from typing import Any

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment, Choice
from cnnspec.exporting.script.python_source import Code, laid_out, sequential
from cnnspec.layers.call import Call
from cnnspec.training.recipe.defaults import PLAIN, filled

_OPTIMIZERS = {"adamw": "AdamW", "sgd": "SGD", "rmsprop": "RMSprop"}


class Training:
    def __init__(self, network: Network, head: str, is_run: bool, takes_bytes: bool) -> None:
        self.takes_bytes = takes_bytes
        """Whether the model takes what Keras reads from image files."""
        self.network, self.head, self.is_run = network, head, is_run
        self.scales_itself = is_run or network.rescales_input
        self.settings = filled(network.train, PLAIN)
        self.differences: list[str] = []
        """Where the script cannot do what `cnnspec train` does."""
        self.optimizer = self._stock_optimizer()
        self.needs_weights = bool(
            network.train.weights or any(use.options.has_weights for use in network.backbones)
        )
        if self.needs_weights or any(node.frozen for node in network.layers):
            source = (
                "the run's model.keras" if is_run else "the file from `cnnspec export SPEC -o start.keras`"
            )
            self.differences.append(f"Its layers start from trained weights: give --weights {source}.")
        if self.settings.head_epochs or self.settings.tune_rate:
            self.differences.append("The head is not fitted first, and all weights get one learning rate.")
        self.schedule = self.settings.schedule or Choice("constant")
        self.validates = self.settings.validation != 0
        self.changes = self._changes(network.augment or Augment())

    def _stock_optimizer(self) -> Choice:
        choice = self.settings.optimizer
        if choice is None:
            self.differences.append(
                "The spec names no optimizer, so `cnnspec train` would choose its own recipe. "
                "This script uses Adam with Keras's defaults."
            )
            return Choice("adam")
        if choice.name == "ridge":
            self.differences.append(
                "cnnspec solves for the last layer in one pass. This script trains it by Adam."
            )
            self.settings = replace(self.settings, epochs=PLAIN.epochs)
            return Choice("adam")
        if choice.name != "muon":
            return choice
        self.differences.append(
            "cnnspec's own Muon optimizer is not in Keras. This script uses AdamW, with the learning rate "
            "that Muon gives to biases and the last layer, so it will not reach the same accuracy."
        )
        kept = {key: value for key, value in choice.options.items() if key == "weight_decay"}
        return Choice("adamw", {"lr": choice.with_defaults()["adam_lr"]} | kept)

    def _changes(self, augment: Augment) -> list[Call]:
        shape = self.network.input_shape
        if len(shape) != 3:
            if lost := [name for name, value in vars(replace(augment, noise=0)).items() if value]:
                self.differences.append(
                    f"Keras's random layers take only 2-D pictures, so these are left out: {', '.join(lost)}."
                )
            augment = Augment(noise=augment.noise)
        changes: dict[str, dict[str, Any]] = {}
        unit = {"value_range": (0, 1)}
        if augment.flip:
            changes["RandomFlip"] = {"mode": augment.flip.replace("both", "horizontal_and_vertical")}
        if augment.zoom:
            changes["RandomZoom"] = {"height_factor": augment.zoom}
        if augment.rotate:
            changes["RandomRotation"] = {"factor": Code(f"{augment.rotate:g} / 360")}
        if augment.shift:
            down, across = (Code(f"{min(augment.shift, side)} / {side}") for side in shape[:2])
            changes["RandomTranslation"] = {
                "height_factor": down,
                "width_factor": across,
                "interpolation": "nearest",
            }
        if augment.contrast:
            changes["RandomContrast"] = {"factor": augment.contrast, **unit}
        if augment.brightness:
            changes["RandomBrightness"] = {"factor": augment.brightness, **unit}
        if augment.noise:
            changes["GaussianNoise"] = {"stddev": min(augment.noise, 1.0)}
        if augment.cutout:
            area = round(min(augment.cutout**2 / (shape[0] * shape[1]), 1.0), 4)
            changes["RandomErasing"] = {"factor": (1, 1), "scale": (area, area), "fill_value": 0.5, **unit}
        if augment.contrast or augment.brightness or augment.cutout or augment.noise > 1:
            self.differences.append(
                "Keras's layers clip brightness and contrast to the range from black to white, "
                "fill a cutout with grey, and limit noise to a deviation of 1."
            )
        return [Call(f"layers.{name}", options) for name, options in changes.items()]

    @property
    def is_single(self) -> bool:
        return self.network.output_shape == (1,)

    def function(self) -> list[str]:
        settings = self.settings
        lines = [
            "def train(source, epochs=EPOCHS, weights_file=None):",
            "    keras.utils.set_random_seed(SEED)",
        ]
        if settings.precision == "mixed":
            lines.append('    keras.config.set_dtype_policy("mixed_bfloat16")')
        needs_white = self.changes or not (self.scales_itself or settings.scaling == "standard")
        lines += [f"    splits, {'white' if needs_white else '_'} = load_data(source)"]
        fit: dict[str, Any] = {"batch_size": Code("BATCH"), "epochs": Code("epochs")}
        if settings.class_weight == "balanced":
            lines += [
                '    counts = np.bincount(splits["train"][1], minlength=CLASSES).clip(min=1)',
                "    weights = dict(enumerate(counts.sum() / CLASSES / counts))",
            ]
            fit["class_weight"] = Code("weights")
        if settings.label_smoothing and not self.is_single:
            lines += [
                "    for split, (x, y) in splits.items():",
                "        splits[split] = x, keras.utils.to_categorical(y, CLASSES)",
            ]
        lines += [*self._prepared(), '    x_train, y_train = splits["train"]', "", *self._model(), ""]
        trainer = "augmented" if self.changes else "wrapped" if self._is_wrapped else "model"
        optimizer, callbacks = self._optimizer()
        lines += optimizer
        compiled = {"optimizer": Code("optimizer"), **self._compiled()}
        lines += _method(f"{trainer}.compile", [], compiled)
        if self.validates:
            fit["validation_data"] = Code('splits["val"]')
        if stop := settings.early_stop:
            watching: dict[str, Any] = {"monitor": stop.monitor, "patience": stop.patience}
            watching |= {"min_delta": stop.min_delta} if stop.min_delta else {}
            callbacks.append(Call("callbacks.EarlyStopping", watching | {"restore_best_weights": True}))
        lines += _method(
            f"{trainer}.fit", ["x_train", "y_train"], fit | ({"callbacks": callbacks} if callbacks else {})
        )
        return [*lines, *self._tested(trainer), "    return model"]

    def parts(self, pictures: bool) -> dict[str, bool]:
        """Which parts of the data templates it needs."""
        return {"classes": True, "folder": pictures and self.takes_bytes}

    def constants(self, parts: dict[str, bool]) -> dict[str, Any]:
        return {}

    def _prepared(self) -> list[str]:
        return []

    def _output(self) -> list[str]:
        """What follows the network in the saved model."""
        return []

    @property
    def _is_wrapped(self) -> bool:
        return False

    def _wrapping(self) -> list[str]:
        return ["model"]

    def _compiled(self) -> dict[str, Any]:
        metric: Any = "accuracy"
        if self.is_single and self.head == "logits":
            metric = Call("metrics.BinaryAccuracy", {"name": "accuracy", "threshold": 0.0})
        return {"loss": self._loss(), "metrics": [metric]}

    def _tested(self, trainer: str) -> list[str]:
        return [
            f'    _, accuracy = {trainer}.evaluate(*splits["test"], verbose=0)',
            '    print(f"Test accuracy: {accuracy:.2%}")',
        ]

    def _model(self) -> list[str]:
        start, to_unit = Code("keras.Input(INPUT_SHAPE)"), Code("layers.Rescaling(1 / white)")
        name, momentum = "model" if self.scales_itself else "network", self.settings.bn_momentum
        lines = [
            f"    {name} = build_model()",
            "    if weights_file:",
            f"        {name}.load_weights(weights_file)",
        ]
        if momentum is not None and not self.is_run:
            lines += [
                f"    for layer in {name}.layers:",
                "        if isinstance(layer, layers.BatchNormalization) and layer.momentum == 0.99:",
                f"            layer.momentum = {momentum}",
            ]
        if not self.scales_itself:
            if self.settings.scaling == "standard":
                axis = "axis=None" if len(self.network.input_shape) == 1 else ""
                lines += [
                    f"    scaling = layers.Normalization({axis})",
                    '    scaling.adapt(x_train[:: 1 + len(x_train) // 2000].astype("float32"))',
                ]
            else:
                lines.append(f"    scaling = {to_unit}")
            lines.append(f"    model = keras.Sequential([{start}, scaling, network])")
        lines += self._output()
        if self._is_wrapped and not self.changes:
            lines += sequential("wrapped = ", [(row, "") for row in (start, *map(Code, self._wrapping()))])
        if self.changes:
            rows = [
                start,
                to_unit,
                *self.changes,
                Code("layers.Rescaling(white)"),
                *map(Code, self._wrapping()),
            ]
            lines += ["    # The random layers work on values from 0 to 1, and stay out of the saved model."]
            lines += sequential("augmented = ", [(row, "") for row in rows])
        return lines

    def _loss(self) -> Call:
        smoothing = self.settings.label_smoothing
        kind = "Binary" if self.is_single else "Categorical" if smoothing else "SparseCategorical"
        options: dict[str, Any] = {"from_logits": True} if self.head == "logits" else {}
        return Call(
            f"losses.{kind}Crossentropy", options | ({"label_smoothing": smoothing} if smoothing else {})
        )

    def _optimizer(self) -> tuple[list[str], list[Call]]:
        """The lines that make it, and the callbacks that steer its rate."""
        name, given, options = self.schedule.name, self.schedule.options, dict(self.optimizer.options)
        asked = options.pop("lr", None)
        rate = float(asked or (0.01 if self.optimizer.name == "sgd" else 0.001))
        lines: list[str] = []
        callbacks, schedule = [], None
        if name not in ("constant", "plateau"):
            lines.append("    epoch_steps = -(-len(x_train) // BATCH)")
        warmup, floor = given.get("warmup", 0), given.get("floor", 0)
        if name in ("cosine", "linear"):
            lines.append("    steps = epochs * epoch_steps")
            lines += [f"    warmup = max(1, round({warmup:g} * steps))"] * bool(warmup)
        falling = Code("max(1, steps - warmup)" if warmup else "steps")
        if name == "cosine":
            schedule = {"initial_learning_rate": 0.0 if warmup else rate, "decay_steps": falling}
            schedule |= {"alpha": floor} if floor else {}
            schedule |= {"warmup_target": rate, "warmup_steps": Code("warmup")} if warmup else {}
        elif name == "linear":
            schedule = {
                "initial_learning_rate": rate,
                "decay_steps": falling,
                "end_learning_rate": float(f"{floor * rate:.6g}"),
            }
        elif name in ("exponential", "step"):
            given = self.schedule.with_defaults()
            every = Code(f"{given['every']} * epoch_steps" if name == "step" else "epoch_steps")
            factor = given["factor"] if name == "step" else given["rate"]
            schedule = {"initial_learning_rate": rate, "decay_steps": every, "decay_rate": factor}
            schedule |= {"staircase": True} if name == "step" else {}
        elif name == "plateau":
            callbacks.append(
                Call("callbacks.ReduceLROnPlateau", given if self.validates else {"monitor": "loss", **given})
            )
        if schedule:
            kind = {"cosine": "Cosine", "linear": "Polynomial"}.get(name, "Exponential")
            lines += laid_out("schedule = ", Call(f"optimizers.schedules.{kind}Decay", schedule), depth=1)
        steered = name == "linear" and warmup
        if schedule and not steered:
            options = {"learning_rate": Code("schedule")} | options
        elif asked:
            options = {"learning_rate": rate} | options
        kind = _OPTIMIZERS.get(self.optimizer.name, self.optimizer.name.capitalize())
        lines += laid_out("optimizer = ", Call(f"optimizers.{kind}", options), depth=1)
        if steered:
            lines += [
                "",
                "    def set_rate(batch, logs):  # Keras's linear schedule has no warm-up.",
                "        step = int(optimizer.iterations)",
                "        rise = min(1, (step + 1) / warmup)",
                "        optimizer.learning_rate = rise * schedule(max(0, step - warmup))",
                "",
            ]
            callbacks.append(Call("callbacks.LambdaCallback", {"on_train_batch_begin": Code("set_rate")}))
        return lines, callbacks


def _method(name: str, arguments: list[str], options: dict[str, Any]) -> list[str]:
    lines = [line for key, value in options.items() for line in laid_out(f"{key}=", value, ",", 2)]
    return [f"    {name}(", *(f"        {argument}," for argument in arguments), *lines, "    )"]
