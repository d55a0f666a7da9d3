"""What an exported script does differently for the tasks other than classification."""

from dataclasses import replace
from typing import Any

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import MOVES, Augment
from cnnspec.data.readers.pairs import INPUT_WORDS, TARGET_WORDS
from cnnspec.exporting.script.python_source import Code
from cnnspec.exporting.script.training import Training
from cnnspec.layers.call import Call
from cnnspec.tasks.base import Task
from cnnspec.tasks.segmentation.codes import colour_of


class TaskTraining(Training):
    def __init__(self, network: Network, task: Task, is_run: bool, takes_bytes: bool) -> None:
        self.task, self.decided = task, task.decided
        super().__init__(network, task.head, is_run, takes_bytes)
        self.is_own_target = task.name == "image" and not self.decided["is_paired"]
        self.differences += {
            "multilabel": ["Every tag's threshold is a half."],
            "segmentation": [
                "The loss is the cross-entropy alone, and masks are scored at the input's size."
            ],
        }.get(task.name, [])
        if self.settings.group not in (None, "none"):
            self.differences.append("Its splits do not keep groups together, so its score may flatter.")
        if self.settings.class_weight == "balanced" or self.settings.label_smoothing:
            self.differences.append("There are no class weights, and labels are not smoothed.")
        if self.settings.fit != "stretch":
            self.differences.append("Image files are stretched.")
        self.settings = replace(self.settings, class_weight="none", label_smoothing=0.0)
        if self.settings.early_stop:
            self.settings = replace(
                self.settings, early_stop=replace(self.settings.early_stop, monitor="val_loss")
            )

    def _changes(self, augment: Augment) -> list[Call]:
        if self.task.has_maps and (moves := sorted(name for name in MOVES if getattr(augment, name))):
            self.differences.append(
                "Keras's random layers would not move the targets, so these are left out: "
                f"{', '.join(moves)}."
            )
            augment = replace(augment, flip=None, shift=0, rotate=0.0, zoom=0.0)
        return super()._changes(augment)

    def parts(self, pictures: bool) -> dict[str, bool]:
        name, files = self.task.name, pictures and self.takes_bytes
        is_paired = self.task.has_maps and not self.is_own_target
        return {
            "classes": False,
            "folder": False,
            "targets": True,
            "files": files,
            "table": files and not self.task.has_maps,
            "pairs": files and is_paired,
            "alone": files and self.is_own_target,
            "masks": files and name == "segmentation",
            "pictures": files and is_paired and name == "image",
            "paired": is_paired and name == "image",
            "own": self.is_own_target,
            "tags": bool(self.decided.get("separator")),
            "flags": self.decided.get("separator") == "",
            name: True,
        }

    def constants(self, parts: dict[str, bool]) -> dict[str, Any]:
        task, values = self.task, dict[str, Any]()
        if parts["table"]:
            values["TARGET"] = list(task.settings.get("target", ["label"]))
        if parts["tags"]:
            values |= {"TAGS": list(task.classes), "SEPARATOR": self.decided["separator"]}
        if parts["pairs"]:
            values |= {
                "INPUT_WORDS": Code(_pattern(INPUT_WORDS)),
                "TARGET_WORDS": Code(_pattern(TARGET_WORDS)),
            }
        if task.name == "image":
            values["OUTPUT_SHAPE"] = self.network.output_shape
        if task.name == "segmentation":
            names = [*task.classes, *{self.decided["ignore"]} - {"none"}]
            values["VALUES"] = [colour_of(name) if name.startswith("#") else int(name) for name in names]
            mode = "RGB" if names[0].startswith("#") else "L" if task.classes == ("0", "255") else None
            values |= {"MASK_MODE": mode} if parts["masks"] else {}
        return values

    def _prepared(self) -> list[str]:
        noise = (self.network.augment or Augment()).noise
        if not (self.is_own_target and noise):
            return []
        return [
            '    for split in splits.keys() - {"train"}:  # It is scored on what it is for.',
            "        x, y = splits[split]",
            f"        x = x + np.random.default_rng(0).normal(0, {noise:g} * white, x.shape)",
            "        splits[split] = x.clip(0, white) if white > 1 else x, y",
        ]

    def _output(self) -> list[str]:
        lines = []
        if self.task.name == "regression":
            lines = ["    offset, scale = y_train.mean(axis=0), y_train.std(axis=0) + 1e-30"]
        elif self.task.name == "image":
            ranges = {"signed": "span / 2, span / 2"}
            lines = [
                "    span = white_level(y_train)",
                f"    offset, scale = np.array([{ranges.get(self.head, '0.0, span')}])",
            ]
        if not lines:
            return []
        if self.is_run:
            lines[-1] = lines[-1].replace("offset,", "_,")
        else:
            lines += [
                "    in_units = layers.Rescaling(scale.tolist(), offset.tolist())",
                "    model = keras.Sequential([keras.Input(INPUT_SHAPE), model, in_units])",
            ]
        return [
            *lines,
            "",
            "    def loss(y, outputs):",
            '        errors = (outputs - keras.ops.cast(y, "float32")) / scale',
            "        return keras.ops.mean(keras.ops.square(errors), axis=-1)",
            "",
        ]

    @property
    def _is_wrapped(self) -> bool:
        """A model that is compiled with a function of the script's could not be loaded without it."""
        return self.task.name in ("regression", "image") or self._has_one_channel

    @property
    def _has_one_channel(self) -> bool:
        return self.task.name == "segmentation" and self.network.output_shape[-1] == 1

    def _compiled(self) -> dict[str, Any]:
        logits = {"from_logits": True} if self.head == "logits" else {}
        if self.task.name == "multilabel":
            return {"loss": Call("losses.BinaryCrossentropy", logits)}
        if self.task.name == "segmentation":
            ignoring = {"ignore_class": Code("CLASSES")}
            return {"loss": Call("losses.SparseCategoricalCrossentropy", logits | ignoring)}
        return {"loss": Code("loss")}

    def _wrapping(self) -> list[str]:
        if not self._has_one_channel:
            return ["model"]
        other = "0 * y" if self.head == "logits" else "1 - y"
        return ["model", f"layers.Lambda(lambda y: keras.ops.concatenate([{other}, y], axis=-1))"]

    def _tested(self, trainer: str) -> list[str]:
        lines = ['    x_test, y_test = splits["test"]', f"    outputs = {trainer}.predict(x_test, verbose=0)"]
        return lines + [
            f"    {line}"
            for line in _SCORING[self.task.name].format(half=0.5 * (self.head != "logits")).split("\n")
        ]


def _pattern(words: str) -> str:
    pieces = "".join(f'\n    "{words[start : start + 72]}"' for start in range(0, len(words), 72))
    return f"({pieces}\n)"


_SCORING = {
    "regression": 'print(f"Test MAE: {{abs(outputs - y_test).mean():.6g}}")',
    "multilabel": """\
given = outputs > {half}
found, either = (given * y_test).sum(axis=0), (given + y_test).sum(axis=0)
print(f"Test F1: {{(2 * found[either > 0] / either[either > 0]).mean():.2%}}")""",
    "segmentation": """\
pairs = y_test.astype(int) * CLASSES + outputs.argmax(axis=-1)
table = np.bincount(pairs[y_test < CLASSES], minlength=CLASSES**2)
table = table.reshape(CLASSES, CLASSES)
union = table.sum(axis=0) + table.sum(axis=1) - table.diagonal()
print(f"Test mIoU: {{(table.diagonal()[union > 0] / union[union > 0]).mean():.2%}}")""",
    "image": """\
error = np.square((outputs - y_test) / span).mean()
print(f"Test PSNR: {{-10 * np.log10(error):.2f}} dB")""",
}
