"""The `backbone` statement: a packaged spec, run in a walk of its own so that no name leaks either way."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from cnnspec.backbones import catalog
from cnnspec.backbones.catalog import ALL, BackboneOptions
from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.network import BackboneUse
from cnnspec.compiler.spec import Options, Spec, read_spec
from cnnspec.compiler.spellings.options import respelt_arguments
from cnnspec.compiler.spellings.words import made
from cnnspec.ir.graph import Output
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.source import Source, Span
from cnnspec.language.syntax import Argument, Name, Option, Statement, every_statement
from cnnspec.layers.elementwise import Dropout, Rescale
from cnnspec.layers.joins import Concat
from cnnspec.layers.parameters import Signature, signature_of
from cnnspec.layers.registry import is_reserved
from cnnspec.shapes import format_shape

RunBody = Callable[[Walk, Sequence[Statement], Scope], None]


def has_backbone(statements: Sequence[Statement]) -> bool:
    """Whether a spec has the statement, rather than a block or constant of its own by that name."""

    def defined(statement: Statement) -> str:
        first = (
            statement.arguments[0] if statement.keyword in ("block", "let") and statement.arguments else None
        )
        name = first.key if isinstance(first, Option) else getattr(first, "callee", first)
        return name.text if isinstance(name, Name) else ""

    if is_reserved("backbone"):  # A host has registered a layer kind by that name.
        return False
    own = set(map(defined, every_statement(statements)))
    return any(
        s.keyword == "backbone" and s.head and s.head.text not in own for s in every_statement(statements)
    )


@cache
def _packaged(name: str) -> tuple[Spec, list[Statement], dict[str, list[Statement]]]:
    """The spec, its blocks, and the statements of each stage by the name of its output."""
    file = Path(catalog.__file__).with_name(f"{name}.cnn")
    spec = read_spec(Source(file.read_text("utf-8"), file.name))
    stages, waiting = {}, []
    for statement in spec.statements:
        if statement.keyword not in ("input", "block"):
            waiting.append(statement)
            if (words := statement.header.text.split())[-2:-1] == ["as"]:
                stages[words[-1]], waiting = waiting, []
    return spec, [statement for statement in spec.statements if statement.keyword == "block"], stages


def _respelt(given: Sequence[Argument], signature: Signature, scope: Scope) -> list[Argument]:
    """`ResNet50 weights=imagenet trainable=False` as `resnet50 frozen`."""
    names, found = {name.replace("_", ""): name for name in catalog.BACKBONES}, list[Argument]()
    for argument in respelt_arguments(given, signature, scope) or without_commas(given):
        text = re.sub("[\\s_\"']", "", argument.span.text.lower())
        meant = {"weights=imagenet": "", "trainable=false": "frozen", **names}.get(text)
        is_own = meant in (None, argument.span.text) or scope.find(argument.span.text)
        found += [argument] if is_own else made(meant or "", argument.span)
    return found


def add_backbone(walk: Walk, statement: Statement, scope: Scope, run: RunBody) -> None:
    signature, header = signature_of(BackboneOptions), statement.header
    if (arguments := _respelt(statement.arguments, signature, scope)) != without_commas(statement.arguments):
        walk.respell(statement := statement._replace(arguments=tuple(arguments)), signature, scope)
    bound = walk.bind(statement, signature, scope)
    walk.started, source = True, walk.current
    walk.current, walk.scales = None, {f"stride{2**power}": Output(None) for power in range(1, 6)}
    if not bound.usable:
        return
    options = BackboneOptions(**bound.values)
    spec, blocks, stages = _packaged(options.name)
    tuned = _tuned_stages(options, len(stages), walk.options.tune, bound.spans)
    if source is None or walk.dry:
        return
    if len(source.shape) != 3 or source.shape[-1] not in (1, 3):
        message = f"a backbone takes a colour or grey picture, but gets {format_shape(source.shape)}"
        help = "use `input 224x224x3`, or put `conv 3 1x1` before it to mix other channels into three"
        raise Mistake("needs-map", message, help=help)
    inner, graph = walk.apart(spec, Options()), walk.graph
    how = "" if tuned == len(stages) else f" tune={tuned}" if tuned else " frozen"
    use = BackboneUse(options, header, bound.spans, len(stages), [])
    with walk.inside("backbone", options.name + how, header):
        if source.shape[-1] == 1:
            source = graph.add(Concat(), [source] * 3, header, inserted="grey")
        mean, deviation = options.normalization
        scale = tuple(1 / (255 * each) for each in deviation)
        offset = tuple(-centre / each for centre, each in zip(mean, deviation, strict=True))
        inner.current = graph.add(Rescale(scale, offset), [source], header)
        run(inner, blocks, inner.top)
        walk.scales = {}
        for number, (name, statements) in enumerate(stages.items()):
            with _adopting(inner, use, frozen=number < len(stages) - tuned):
                run(inner, statements, inner.top)
            walk.scales[name] = Output(inner.current)
    if inner.current is None:
        message = f"{format_shape(source.shape[:-1])} is too small for `{options.name}`"
        raise Mistake("window-too-large", message, help="use an input of at least 32x32")
    walk.current = inner.current
    walk.backbones.append(use)
    walk.necks[inner.current.name] = partial(_add_neck, walk, inner, use, not tuned, run)


def _tuned_stages(options: BackboneOptions, stages: int, unsaid: int | None, spans: dict[str, Span]) -> int:
    if options.frozen and options.tune not in (None, 0):
        raise Mistake(
            "conflict", "nothing of a `frozen` backbone is tuned", spans["tune"], help="keep one of them"
        )
    if isinstance(options.tune, int) and options.tune > stages:
        message = f"`{options.name}` has {stages} stages"
        raise Mistake("bad-value", message, spans["tune"], help=f"give 0 to {stages}, or `all`")
    for name, values in zip(("mean", "std"), options.normalization, strict=True):
        if len(values) != 3 or not all(0 <= each <= 1 for each in values) or (name == "std" and 0 in values):
            message = f"`{name}` takes one number or three, as shares of white"
            raise Mistake("bad-value", message, spans[name], help=f"write `{name}=(0.5, 0.5, 0.5)`")
    unsaid = unsaid if options.has_weights else None
    asked = 0 if options.frozen else unsaid if options.tune is None else options.tune
    return stages if asked in (None, ALL) else min(int(asked or 0), stages)


@contextmanager
def _adopting(inner: Walk, use: BackboneUse, frozen: bool, **changes: object) -> Iterator[None]:
    """The layers that are added meanwhile become the statement's own."""
    nodes = inner.graph.nodes
    first = len(nodes)
    with inner.graph.freezing(frozen):
        yield
    own: dict[str, object] = {"span": use.span, "argument_spans": {}, "pretrained": True}
    nodes[first:] = [node._replace(**own | changes) for node in nodes[first:]]  # type: ignore[arg-type]
    use.layers.extend(node.name for node in nodes[first:])


def _add_neck(walk: Walk, inner: Walk, use: BackboneUse, frozen: bool, run: RunBody) -> None:
    neck = inner.top.blocks["neck"].value.statement.body
    inner.current = walk.current
    with _adopting(inner, use, frozen, inserted="neck"):
        run(inner, neck, inner.top.child())
    walk.current = inner.current


def insert_neck(walk: Walk) -> None:
    """Before a `dense` that follows a backbone. A dropout between them goes after the neck."""
    source, dropouts, nodes = walk.current, 0, walk.graph.nodes
    while source and source.node and isinstance(layer := source.node.layer, Dropout) and not layer.spatial:
        if source.name != nodes[-1 - dropouts].name:
            break
        source, dropouts = source.parent, dropouts + 1
    if not source or source.name not in walk.necks or walk.dry:
        return
    moved, walk.current = walk.graph.take_back(dropouts), source
    walk.necks[source.name]()
    for node in moved:
        walk.apply(node.layer, node.span, node.argument_spans)
