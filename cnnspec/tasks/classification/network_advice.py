"""Advice on the layers, with edits of the spec that are checked before they are offered."""

from collections.abc import Iterator, Sequence

from cnnspec.compiler.check import check_spec
from cnnspec.compiler.network import Network
from cnnspec.drawing.html import text
from cnnspec.ir.graph import Node
from cnnspec.language.diagnostics import Edit, apply_edits
from cnnspec.language.source import Source
from cnnspec.layers.elementwise import Dropout
from cnnspec.layers.linear import Linear
from cnnspec.tasks.classification.advice_piece import Advice

_MOST_DROPOUT = 0.5


def _edit(network: Network, words: str, edits: Sequence[Edit]) -> Iterator[Advice]:
    """Nothing, if the edits would break the spec or one of its budgets."""
    source = network.spec.main.source
    if any(edit.span.source is not source for edit in edits):
        yield Advice(words)
    elif edits:
        edited = network.spec.with_source(Source(apply_edits(source.text, edits), source.name))
        if check_spec(edited, network.options).ok:
            yield Advice(words, edits=tuple(edits))


def _place(network: Network, node: Node) -> str:
    source = node.span.source
    return f"line {node.line}" + f" of {text(source.name)}" * (source is not network.spec.main.source)


def _weighted(network: Network) -> list[Node]:
    return [node for node in network.layers if isinstance(node.layer, Linear) and not node.inserted]


def convolutions(network: Network) -> list[Node]:
    return [node for node in _weighted(network) if "conv" in node.kind]


def more_dropout(network: Network) -> Iterator[Advice]:
    rates = [(node, node.layer.rate) for node in network.layers if isinstance(node.layer, Dropout)]
    if rates:
        node, rate = rates[-1]
        if rate < _MOST_DROPOUT:
            words = f"Raise the <code>dropout</code> on {_place(network, node)} to {_MOST_DROPOUT}."
            yield from _edit(network, words, [Edit(node.argument_spans["rate"], str(_MOST_DROPOUT))])
    elif weighted := _weighted(network):
        head = weighted[-1]
        words = f"Add <code>dropout 0.3</code> before the last {head.kind} layer, on {_place(network, head)}."
        yield from _edit(network, words, [Edit(head.span._replace(end=head.span.start), "dropout 0.3; ")])


def smaller_head(network: Network) -> Iterator[Advice]:
    heaviest = max(network.layers, key=lambda node: node.params)
    flattens_map = any(n.name in heaviest.inputs and n.kind == "flatten" for n in network.layers)
    if flattens_map and convolutions(network) and heaviest.params > max(500_000, 0.8 * network.total_params):
        yield Advice(
            f"The dense layer on {_place(network, heaviest)} holds "
            f"{heaviest.params / network.total_params:.0%} of the parameters: pool more before it."
        )


def wider(network: Network) -> Iterator[Advice]:
    hidden = _weighted(network)[:-1]
    spans = [
        span
        for node in hidden
        for name, span in node.argument_spans.items()
        # A width that follows the incoming channels doubles by itself.
        if name in ("filters", "units") and "channels" not in span.text
    ]
    edits = [
        Edit(span, str(2 * int(span.text)) if span.text.isdecimal() else f"(2 * {span.text})")
        for span in dict.fromkeys(spans)
    ]
    yield from _edit(network, "Double the filters and units of every layer but the last.", edits)
    if not convolutions(network) and len(network.input_shape) > 1:
        yield Advice("Start with <code>conv</code> layers, which suit images and signals.")
    elif not hidden:
        yield Advice("Add a hidden layer, such as <code>dense 128 relu</code>, before the last one.")


def batch_norm(network: Network) -> Iterator[Advice]:
    has_norm = any(getattr(node.layer, "bn", False) or "norm" in node.kind for node in network.layers)
    if any(not node.frozen for node in convolutions(network)) and not has_norm:
        yield Advice("Add <code>bn</code> to the convolutions, which steadies and speeds learning.")
