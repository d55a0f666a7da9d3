"""Warnings about networks that build, but are almost surely not what was meant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod

from cnnspec.compiler.expansion.walk import Walk, call_notes
from cnnspec.compiler.network import Network
from cnnspec.ir.graph import Node
from cnnspec.ir.program import INPUT
from cnnspec.language.diagnostics import Diagnostic, Edit, Fix, Note
from cnnspec.language.source import Span
from cnnspec.layers.convolution import Conv
from cnnspec.layers.elementwise import Rescale
from cnnspec.layers.linear import Dense, Linear
from cnnspec.shapes import Shape, format_shape

Readers = Mapping[str, list[Node]]
"""For each node's name, the nodes that take its output."""

_LAYOUT = ("flatten", "reshape")
# Below these, a flattened map into a dense layer is how many sound networks end.
_HUGE_DENSE_PARAMS = 4_000_000
_HUGE_DENSE_POSITIONS = 64


def _warning(
    code: str, message: str, at: Node | Span, help: str, *fixes: Fix, note: Note | None = None
) -> Diagnostic:
    span, notes = (at.span, call_notes(at.frames)) if isinstance(at, Node) else (at, [])
    return Diagnostic(code, message, span, help, "", fixes, (*([note] if note else []), *notes), "warning")


def lint(walk: Walk, network: Network) -> list[Diagnostic]:
    nodes, total_params = {node.name: node for node in network.layers}, network.total_params
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in network.layers:
        for name in node.inputs:
            readers[name].append(node)
    found = [
        *lint_input(walk),
        *_unused_names(walk),
        *_unused_branches(walk, nodes),
        *_ignored(walk, network),
    ]
    for node in network.layers:
        if node.pretrained:
            continue
        if node.kind == "rescale":
            found += _rescale_before_backbone(node, readers)
        if node.layer.applied_activation == "softmax":
            found += _softmax_inside(node, readers)
        if isinstance(node.layer, Linear):
            found += _linear_in_a_row(node, nodes, readers)
            found += _huge_dense(node, nodes, total_params)
        elif node.kind == "dropout":
            found += _dropout_after_output(node, nodes, readers)
        elif node.kind == "add":
            found += _broadcast(node, nodes, network)
    once = {(warning.code, warning.span): warning for warning in reversed(found)}
    return sorted(once.values(), key=lambda warning: (warning.file, warning.span.start))


def channels_last(shape: Shape) -> Shape | None:
    """If it looks as if its channels came first."""
    first, *sides = shape
    is_likely = (
        len(sides) > 1 and first in (1, 3) and min(sides) > 4 and (sides[-1] == sides[-2] or sides[-1] >= 28)
    )
    return (*sides, first) if is_likely else None


def lint_input(walk: Walk) -> Iterator[Diagnostic]:
    shape, span = walk.input.shape if walk.input else (0,), walk.input_statement
    if better := walk.forced_input or channels_last(shape):
        fixes = [Fix.replace(span, format_shape(better), certain=bool(walk.forced_input))] if span else []
        message = f"{format_shape(shape)} is a {format_shape(shape[:-1])} map with {shape[-1]} channels"
        if walk.forced_input:
            message = f"this is read as {format_shape(better)}, since the network builds only so"
        at = span or Span(walk.spec.main.source, 0, 0)
        yield _warning(
            "channels-first", message, at, f"channels come last: write `{format_shape(better)}`", *fixes
        )


def _ignored(walk: Walk, network: Network) -> Iterator[Diagnostic]:
    for statement, is_usual in walk.ignored:
        if not is_usual or (prod(network.output_shape[:-1]) > 1):
            message = f"`{statement.keyword.rstrip(':')}` has no effect"
            help = "remove it: the loss and the metrics follow from the data and the last layer"
            yield _warning("no-effect", message, statement.header, help)


def _unused_names(walk: Walk) -> Iterator[Diagnostic]:
    used = {*walk.symbols.references.values(), *(name.span for name in walk.implied_names.values())}
    main = walk.spec.main.source
    # A name that is given again, as at the end of a loop's body, counts as one name.
    outputs = {span.text for span in used if walk.symbols.definitions.get(span) == "output"}
    for span, role in walk.symbols.definitions.items():
        if span in used or span.source is not main or role == "loop variable" or span.text.startswith("_"):
            continue
        if role != "output" or span.text not in outputs:
            help = "remove it, or start its name with `_`"
            yield _warning("unused-name", f"the {role} `{span.text}` is never used", span, help)


def _unused_branches(walk: Walk, live: Mapping[str, Node]) -> Iterator[Diagnostic]:
    if len(live) == len(walk.graph.nodes):
        return
    read = {name for node in walk.graph.nodes for name in node.inputs}
    for node in walk.graph.nodes:
        if node.name not in live and node.name not in read and not node.pretrained:
            help = (
                "name it with `as` and join it with `add`, `multiply` or `concat`; as it is, it is left out"
            )
            yield _warning("unused-branch", "this branch does not reach the output", node, help)


def _broadcast(node: Node, nodes: Mapping[str, Node], network: Network) -> Iterator[Diagnostic]:
    shapes = (network.input_shape if name == INPUT else nodes[name].output_shape for name in node.inputs)
    if len(distinct := dict.fromkeys(map(format_shape, shapes))) > 1:
        message = f"`add` broadcasts: it gets {' and '.join(distinct)}"
        yield _warning("broadcast", message, node, "`residual { }` adds a projection instead")


def _rescale_before_backbone(node: Node, readers: Readers) -> Iterator[Diagnostic]:
    assert isinstance(node.layer, Rescale)
    scales = node.layer.scale if isinstance(node.layer.scale, tuple) else (node.layer.scale,)
    starts = (n for n in readers.get(node.name, []) if n.frames and n.frames[-1].keyword == "backbone")
    is_its_own = node.frames and node.frames[-1].keyword == "backbone"
    if not is_its_own and any(1 / 300 < scale < 1 / 50 for scale in scales) and any(starts):
        help = "remove it: a backbone takes values from 0 to 255, and normalizes them itself"
        yield _warning("rescale-before-backbone", "this scales the backbone's input twice", node, help)


def _softmax_inside(node: Node, readers: Readers) -> Iterator[Diagnostic]:
    following, flattened = readers.get(node.name, []), False
    while len(following) == 1 and following[0].kind in (*_LAYOUT, "dropout"):
        flattened |= following[0].output_shape[-1] != node.output_shape[-1]
        following = readers.get(following[0].name, [])
    # A softmax that scales another output is attention.
    if any(reader.kind != "multiply" for reader in following) or (flattened and not following):
        help = "softmax belongs at the very end; between layers, use `relu`"
        yield _warning("softmax-inside", "this softmax is not the network's last step", node, help)


def _dropout_after_output(node: Node, nodes: Mapping[str, Node], readers: Readers) -> Iterator[Diagnostic]:
    source, following = nodes.get(node.inputs[0]), readers.get(node.name, [])
    if len(following) == 1 and following[0].kind in ("softmax", "sigmoid"):
        following = readers.get(following[0].name, [])
    if source and not following and len(node.output_shape) == 1:
        ending = source.layer.applied_activation
        if ending in ("softmax", "sigmoid", "log_softmax") or (source.kind == "dense" and not ending):
            help = "move it before the last layer with weights"
            yield _warning("dropout-after-output", "this dropout zeroes the network's answers", node, help)


def _linear_in_a_row(node: Node, nodes: Mapping[str, Node], readers: Readers) -> Iterator[Diagnostic]:
    earlier = nodes.get(node.inputs[0])
    while earlier and earlier.kind in (*_LAYOUT, "dropout", "linear") and len(readers[earlier.name]) == 1:
        earlier = nodes.get(earlier.inputs[0])
    if not earlier or len(readers[earlier.name]) > 1 or earlier.inserted or earlier.pretrained:
        return
    first, second = earlier.layer, node.layer
    if not isinstance(first, Dense | Conv) or not isinstance(second, Dense | Conv):
        return
    if first.applied_activation or first.bn or _is_factored(earlier, node):
        return
    message = "this layer has no activation, so it and the next amount to one linear layer"
    place = earlier.argument_spans.get("kernel") or earlier.argument_spans["units"]
    in_call = place.source.text[place.end : place.end + 1] in ",)"
    can_add = "activation" not in earlier.argument_spans and not in_call
    fixes = [Fix("add `relu`", (Edit(place.after, " relu"),))] if can_add else []
    note = Note("the next", node.span)
    yield _warning("linear-in-a-row", message, earlier, "add `relu`", *fixes, note=note)


def _is_factored(earlier: Node, later: Node) -> bool:
    """Whether the two are a factorized convolution: 1x7 then 7x1, grouped then 1x1, or via a narrow 1x1."""
    first, second = earlier.layer, later.layer
    if not isinstance(first, Conv) or not isinstance(second, Conv):
        return False
    kernels = earlier.weights[0].shape[:-2], later.weights[0].shape[:-2]
    crossed = all(min(pair) == 1 for pair in zip(*kernels, strict=False)) and min(map(max, kernels)) > 1
    narrow = max(kernels[0]) == 1 and first.filters < min(earlier.input_shape[-1], second.filters)
    return crossed or narrow or max(first.groups, second.groups) > 1


def _huge_dense(node: Node, nodes: Mapping[str, Node], total_params: int) -> Iterator[Diagnostic]:
    if node.params < _HUGE_DENSE_PARAMS or node.kind != "dense":
        return
    flatten = nodes.get(node.inputs[0])
    while flatten and flatten.kind == "dropout":
        flatten = nodes.get(flatten.inputs[0])
    if not flatten or flatten.kind != "flatten" or flatten.inputs[0] == INPUT:
        return
    shape = flatten.input_shape
    if prod(shape[:-1]) > _HUGE_DENSE_POSITIONS:
        message = (
            f"this layer has {node.params:,} parameters, {node.params / total_params:.0%} of the "
            f"network's, because it reads a flattened {format_shape(shape)} map"
        )
        left = (shape[-1] + 1) * node.output_shape[-1]
        start = node.span._replace(end=node.span.start)
        edit = Edit(start, "pool global avg; ") if flatten.inserted else Edit(flatten.span, "pool global avg")
        help = f"`pool global avg` before it would leave {left:,}; or pool the map further"
        yield _warning("huge-dense", message, node, help, Fix("add `pool global avg`", (edit,)))
