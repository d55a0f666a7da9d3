"""A network, a run and a run's progress as pieces of a notebook's page.

They take the notebook's own colours and fonts, so they suit a light theme and a dark one, and hold no script.
"""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from cnnspec.compiler.network import Network
from cnnspec.drawing.charts import Curve, line_chart
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.drawing.html import table, text, with_bar
from cnnspec.drawing.summary import SummaryRow, summary_rows
from cnnspec.shapes import format_shape
from cnnspec.text import byte_size

if TYPE_CHECKING:
    from cnnspec.tasks.classification.scores import Scores

_MOST_CLASSES = 20
_MOST_LAYERS_DRAWN = 500
_STYLE = """<style>
div.cnnspec table { margin: 0.5em 0; border-collapse: collapse; font-variant-numeric: tabular-nums }
div.cnnspec table :is(th, td) { padding: 0.25em 0.7em; text-align: right; white-space: nowrap }
div.cnnspec table .name { text-align: left; max-width: 22em; overflow: hidden; text-overflow: ellipsis }
div.cnnspec table th { border-bottom: 1px solid #8888 }
div.cnnspec p { margin: 0.4em 0 }
div.cnnspec small { font-size: inherit; opacity: 0.7 }
div.cnnspec summary { cursor: pointer; margin: 0.3em 0 }
div.cnnspec .bar { display: inline-block; width: 3em; height: 0.6em; margin-left: 0.6em; background: #8883 }
div.cnnspec .bar i { display: block; height: 100%; background: #4c8fd6 }
div.cnnspec .scroll { overflow-x: auto; max-width: 100% }
div.cnnspec .scroll > svg { max-width: none }
div.cnnspec .scroll > svg > rect { fill: none }
div.cnnspec .beside { display: flex; flex-wrap: wrap; gap: 0 2em; align-items: flex-start }
div.cnnspec .chart { flex: 1 1 300px; max-width: 520px; margin: 0.5em 0 }
div.cnnspec .chart h3 { margin: 0; font-size: 1em; font-weight: bold }
div.cnnspec .chart svg { width: 100%; height: auto; fill: currentColor; font-size: 14px }
div.cnnspec .chart path:not([stroke-dasharray]) { stroke: #8884 }
div.cnnspec .legend i { display: inline-block; width: 1em; margin: 0.25em 0.4em; border-top: 3px solid }
</style>"""
_LINE_STYLES = {"dim": "opacity: 0.7", "yellow": "color: #b8770b", "cyan": "color: #1590a8"}


def network_html(network: Network) -> str:
    rows = summary_rows(network.layers)
    facts = [
        f"<b>{network.total_params:,}</b> parameters",
        *([f"{network.trainable_params:,} trainable"] if network.non_trainable_params else []),
        f"<b>{network.macs:,}</b> multiply-adds a sample",
        f"about {byte_size(network.memory())} to train at batch {network.batch}",
    ]
    parts = [f"<p>{' · '.join(facts)}</p>"]
    assumed = [f"an input of {format_shape(network.input_shape)}"] if network.input_assumed else []
    assumed += [f"{network.classes} classes"] if network.classes_assumed else []
    if assumed:
        parts.append(f"<p><small>Assumed until the data is known: {' and '.join(assumed)}.</small></p>")
    if network.diagnostics:
        parts.append(log_html([("\n\n".join(map(str, network.diagnostics)), "yellow")]))
    is_drawn, is_folded = len(network.layers) <= _MOST_LAYERS_DRAWN, len(rows) < len(network.layers)
    diagram = f'<div class="scroll">{diagram_svg(network)}</div>' if is_drawn else ""
    parts.append(f'<div class="beside">{_layer_table(network, rows)}{"" if is_folded else diagram}</div>')
    if is_folded and diagram:
        parts.append(_details("Diagram", diagram))
    if is_folded:
        unfolded = _layer_table(network, summary_rows(network.layers, fold=False))
        parts.append(_details(f"All {len(network.layers):,} layers", unfolded))
    return _piece(parts)


def run_html(
    history: Sequence[Mapping[str, float]], scores: "Scores | None", spec: str, folder: Path | None
) -> str:
    parts = ["<p>Not tested: the data was too small to hold any out.</p>"]
    if scores:
        low, high = scores.interval
        sure = "" if scores.confidence is None else f"mean confidence {scores.confidence:.1%} · "
        parts = [
            f"<p><b>Test accuracy {scores.accuracy:.2%}</b> <small>(95%: {low:.1%} to {high:.1%})</small> · "
            f"{sure}loss {scores.loss:.4f} · {scores.samples:,} samples</p>",
        ]
    parts.append(f'<div class="beside">{_chart(history, "loss")}{_chart(history, "accuracy")}</div>')
    if scores:
        from cnnspec.tasks.classification.confusion import class_scores_table

        parts.append(class_scores_table(scores, _MOST_CLASSES))
    parts.append(_details("The spec that repeats this run", log_html([(spec.strip(), "")])))
    if folder:
        parts.append(f"<p><small>Run folder: {text(folder)}</small></p>")
    return _piece(parts)


def log_html(lines: Iterable[tuple[str, str]]) -> str:
    """Lines of text, each with the name of its style in a terminal."""
    spans = (
        f'<span style="{_LINE_STYLES[style]}">{escape(line)}</span>'
        if style in _LINE_STYLES
        else escape(line)
        for line, style in lines
    )
    return '<pre style="margin: 0; white-space: pre-wrap">' + "\n".join(spans) + "</pre>"


def bar_html(label: str, share: float, figures: str) -> str:
    bar = f'<progress value="{share:.3f}" max="1" style="vertical-align: middle"></progress>'
    return f'<pre style="margin: 0">{escape(label)}  {bar}  {escape(figures)}</pre>'


def _piece(parts: Sequence[str]) -> str:
    # The two other classes keep MathJax from reading a `$` in a name as the start of a formula.
    return f'<div class="cnnspec tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}</div>'


def _details(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _chart(history: Sequence[Mapping[str, float]], measure: str) -> str:
    keys = {"training": measure, "validation": f"val_{measure}"}
    curves = [
        Curve(label, [(row["epoch"], row[key]) for row in history])
        for label, key in keys.items()
        if key in history[0]
    ]
    return line_chart(f"{measure.capitalize()} by epoch", curves, percent=measure == "accuracy")


def _layer_table(network: Network, rows: Sequence[SummaryRow]) -> str:
    totals = network.total_params, network.macs
    cells = [["input", format_shape(network.input_shape), "", "", ""]]
    for label, nodes in rows:
        costs = sum(node.params for node in nodes), sum(node.macs for node in nodes)
        counts = (
            with_bar(f"{cost:,}", cost / total) if cost else ""
            for cost, total in zip(costs, totals, strict=True)
        )
        field = nodes[-1].receptive_field
        cells.append(
            [
                text(label),
                format_shape(nodes[-1].output_shape),
                *counts,
                format_shape(field) if field else "all",
            ]
        )
    return table(("Layer", "Output", "Parameters", "Multiply-adds", "Field"), cells)
