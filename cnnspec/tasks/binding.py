"""Binds a spec to data: the one place where the data's shape and task meet a network."""

from collections.abc import Iterator
from dataclasses import dataclass

from cnnspec.backbones.catalog import TINY_SIDE, TRAINED_SHAPE
from cnnspec.compiler.check import CheckResult, check_spec
from cnnspec.compiler.expansion.backbone import has_backbone
from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment
from cnnspec.compiler.spec import Options, Spec
from cnnspec.data.info import DatasetInfo, survey
from cnnspec.data.readers.named import CLASS_NAMES, SHAPES
from cnnspec.errors import DataError, UsageError
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.language.source import Span
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.classification.labels import classes_of
from cnnspec.tasks.classification.task import Classification
from cnnspec.text import listed

_SIDE_FOR_TINY = 128
# The ranks (axes besides the channels) that each works on; the others work on any input.
_AUGMENT_RANKS = {"flip": (1, 2, 3), "shift": (1, 2, 3), "cutout": (1, 2, 3), "rotate": (2,), "zoom": (2,)}


@dataclass(frozen=True)
class Binding:
    """What data tells a spec."""

    shape: Shape
    task: Task

    @classmethod
    def of(cls, data: DatasetInfo) -> "Binding":
        if len(classes := classes_of(data)) < 2:
            raise DataError(
                f"{data.name} has only one class, {listed(classes)}; a classifier needs two or more"
            )
        return cls(data.shape, Classification(classes))

    @classmethod
    def without_download(cls, source: str) -> "Binding":
        is_named = source in CLASS_NAMES
        return (
            cls(SHAPES[source], Classification(CLASS_NAMES[source])) if is_named else cls.of(survey(source))
        )

    def options(self, given: Options, spec: Spec) -> Options:
        classes = len(self.task.classes)
        if given.classes not in (None, classes):
            raise UsageError(f"classes was given as {given.classes}, but the data has {classes} classes")
        shape = self.shape
        if len(shape) == 3 and shape[-1] in (1, 3, 4) and has_backbone(spec.statements):
            shape = (_SIDE_FOR_TINY, _SIDE_FOR_TINY, 3) if max(shape[:2]) <= TINY_SIDE else TRAINED_SHAPE
        return given._replace(input=given.input or shape, classes=classes)

    def check(self, spec: Spec, given: Options, augment: Augment | None = None) -> CheckResult:
        """Also checks that the network suits the task, and that the augmentation suits the input."""
        result = check_spec(spec, self.options(given, spec))
        if network := result.network:
            errors = [*augment_errors(network, augment or network.augment), *self.task.check_head(network)]
            return result._replace(
                network=None if errors else network, diagnostics=(*result.diagnostics, *errors)
            )
        return result


def augment_errors(network: Network, augment: Augment | None) -> Iterator[Diagnostic]:
    shape = network.input_shape
    rank = len(shape) - 1
    kind = f"{rank}-D" if rank else "a vector"
    for name, ranks in _AUGMENT_RANKS.items() if augment else ():
        if not (value := getattr(augment, name)):
            continue
        span = network.places.get(name, [Span(network.spec.main.source, 0, 0)])[0]
        if rank not in ranks:
            needs = "a 2-D input" if ranks == (2,) else "an input with sides"
            help = (
                "remove it"
                if rank
                else "remove it, or give `input` the data's own shape and `flatten` after it"
            )
            yield Diagnostic(
                "bad-augment", f"`{name}` needs {needs}, but {format_shape(shape)} is {kind}", span, help
            )
        elif name == "flip" and rank == 1 and value != "horizontal":
            yield Diagnostic("bad-augment", "a 1-D input has no vertical", span, "write `flip`")
