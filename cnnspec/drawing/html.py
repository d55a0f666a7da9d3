"""Renders the pages' Jinja templates, with escaping on. Pages hold no script."""

from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cnnspec.drawing.diagram import diagram_svg
from cnnspec.drawing.summary import summary_rows
from cnnspec.ir.network_graph import NetworkGraph
from cnnspec.shapes import format_shape
from cnnspec.text import byte_size, counted, printable, shortened

_MOST_LAYERS_DRAWN = 500

_environment = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1]),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"shape": format_shape, "byte_size": byte_size, "counted": counted, "as": format}
_environment.filters |= {"shortened": shortened, "diagram": diagram_svg, "summary_rows": summary_rows}


def render(template: str, **values: Any) -> str:
    """`template` is a path inside the package, such as `report/run.html`."""
    return _environment.get_template(template).render(values)


def text(words: object) -> str:
    """Anyone's words as HTML that shows just them, for the charts and sentences that are built in Python."""
    return escape(printable(str(words)))


def network_html(network: NetworkGraph) -> str:
    return render("drawing/network.html", network=network, is_drawn=len(network.layers) <= _MOST_LAYERS_DRAWN)
