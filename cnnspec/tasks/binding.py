"""Binds a spec to data: the one place where the data's shape and task meet a network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cnnspec.backbones.catalog import TINY_SIDE, TRAINED_SHAPE
from cnnspec.compiler.check import CheckResult, check_spec
from cnnspec.compiler.expansion.backbone import has_backbone
from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment
from cnnspec.compiler.spec import Options, Spec
from cnnspec.data.info import DatasetInfo, NoLabelsError, survey
from cnnspec.data.readers.named import CLASS_NAMES, SHAPES, Download
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError, UsageError
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.language.source import Span
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.choosing import likely_tasks
from cnnspec.tasks.classification.task import Classification
from cnnspec.tasks.endings import last_activation
from cnnspec.tasks.image.task import ImageToImage
from cnnspec.tasks.registry import task_class

_SIDE_FOR_TINY = 128
# The ranks (axes besides the channels) that each works on; the others work on any input.
_AUGMENT_RANKS = {"flip": (1, 2, 3), "shift": (1, 2, 3), "cutout": (1, 2, 3), "rotate": (2,), "zoom": (2,)}


@dataclass(frozen=True)
class Binding:
    """What data tells a spec."""

    shape: Shape
    task: Task

    @classmethod
    def of(cls, data: DatasetInfo, spec: Spec | None = None, given: Options | None = None) -> "Binding":
        """With the likeliest task that the network suits. If it suits none, `check` will say why."""
        names, found = likely_tasks(data), list[Binding | DataError]()
        if len(names) == 1 and not data.doubt:
            return cls(data.shape, task_class(names[0]).of(data))
        for name in names if spec else names[:1]:
            try:
                binding = cls(data.shape, task_class(name).of(data))
                network = spec and binding._network(spec, given or Options())
            except DataError as error:
                found.append(error)
                continue
            if network and not binding.task.check_head(network):
                # A bare `dense classes` suits any reading, so it confirms none but the likeliest.
                is_telling = not network.classes or last_activation(network)[1] is not None
                if is_telling or not (found or data.doubt):
                    return binding
            found.append(binding)
        if data.doubt and data.first.labels is not None:
            raise DataError(data.doubt)
        if isinstance(found[0], DataError):
            raise found[0]
        return found[0]

    @classmethod
    def without_download(cls, source: str, spec: Spec, given: Options, stated: Stated) -> "Binding":
        if source in CLASS_NAMES and stated.task == "image":
            return cls(SHAPES[source], ImageToImage((), "linear", channels=SHAPES[source][-1]))
        if source in CLASS_NAMES:
            return cls(SHAPES[source], Classification(CLASS_NAMES[source]))
        return cls.of(survey_for_spec(source, stated, spec, given), spec, given)

    def _network(self, spec: Spec, given: Options) -> Network | None:
        return check_spec(spec, self.options(given._replace(classes=None), spec), try_fixes=False).network

    def options(self, given: Options, spec: Spec) -> Options:
        classes = self.task.units
        if given.classes not in (None, classes):
            raise UsageError(f"classes was given as {given.classes}, but the data has {classes} classes")
        shape = self.shape
        if len(shape) == 3 and shape[-1] in (1, 3, 4) and has_backbone(spec.statements):
            if self.task.has_maps:  # Each of its scales is then exactly half the one before.
                shape = (*(max(32, 32 * round(side / 32)) for side in shape[:2]), 3)
            else:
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
        # With one target, `dense classes softmax` fails before its ending is looked at.
        help = (
            f"the data is read as {self.task.description}, so end with `{self.task.ending}` and no `softmax`"
        )
        is_meant = self.task.units == 1
        mended = (
            d._replace(help=help, fixes=()) if is_meant and d.code == "softmax-one-unit" else d
            for d in result.diagnostics
        )
        return result._replace(diagnostics=tuple(mended))


def survey_for_spec(
    source: Any, stated: Stated, spec: Spec | None, given: Options, download: Download | None = None
) -> DatasetInfo:
    """For a network that ends in a map, samples need no labels, and more kinds of folders are pairs."""
    unlabelled = None
    try:
        found = survey(source, stated, download=download)
    except NoLabelsError as error:
        if spec is None or stated.task:
            raise
        unlabelled, found = error, survey(source, replace(stated, wants_maps=True))
    if spec is None or stated.task or (not unlabelled and (found.first.maps or found.source == "arrays")):
        return found
    options = given._replace(input=given.input or found.shape, classes=given.classes or 2)
    network = check_spec(spec, options, try_fixes=False).network
    if network and (len(network.output_shape) > 1 or network.output_shape == network.input_shape):
        mapped = found if unlabelled else survey(source, replace(stated, wants_maps=True))
        if mapped.first.maps or unlabelled:
            return mapped
    if unlabelled:
        raise unlabelled
    return found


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
