from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cnnspec
from cnnspec.drawing.diagram import diagram_svg

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.cnn"))


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_every_layer_and_link_is_drawn_and_no_boxes_overlap(path):
    network = cnnspec.load(path)
    svg = ElementTree.fromstring(diagram_svg(network))
    boxes = [
        [float(box.get(key)) for key in ("x", "y", "width", "height")] for box in svg.findall("{*}g/{*}rect")
    ]
    assert len(boxes) == len(network.layers) + 1
    assert len(svg.findall("{*}path")) == sum(len(node.inputs) for node in network.layers)
    assert all(x + w <= float(svg.get("width")) and y + h <= float(svg.get("height")) for x, y, w, h in boxes)
    assert all(abs(a[0] - b[0]) > a[2] or abs(a[1] - b[1]) > a[3] for a, b in combinations(boxes, 2))


def test_boxes_read_like_the_spec():
    svg = ElementTree.fromstring(diagram_svg(cnnspec.parse("conv 8 3 bn relu stride=2; pool avg 2; dense 4")))
    titles = [group.find("{*}text").text for group in svg.findall("{*}g")]
    assert titles == ["input", "conv 8 3x3 /2 bn relu", "avg pool 2x2", "flatten", "dense 4"]
