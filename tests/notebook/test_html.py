"""The pieces that a notebook shows, without a kernel."""

import re
from pathlib import Path

import numpy as np

import cnnspec
from cnnspec.drawing.html import network_html, render
from cnnspec.report.run_page import run_notebook_html
from cnnspec.tasks.classification.task import Classification
from tests.report.outcomes import score

SPECS = Path(__file__).parents[2] / "specs"
MARKUP = "<img src=x>"
HISTORY = [{"epoch": 1, "loss": 0.9, "accuracy": 0.5}, {"epoch": 2, "loss": float("nan"), "accuracy": 0.7}]


def first_cells(html):
    return re.findall(r"<tr><td[^>]*>(.*?)</td>", html)


def test_a_short_network_shows_every_layer_its_diagram_and_what_was_assumed():
    html = network_html(cnnspec.parse("conv 32 3x3 relu; dense classes softmax"))
    assert first_cells(html) == ["input", "conv2d (relu)", "flatten (inserted)", "dense (softmax)"]
    assert "<svg" in html and "<details" not in html
    assert "an input of 32x32x3 and 10 classes" in html


def test_a_long_network_is_folded_with_the_rest_a_click_away():
    network = cnnspec.load(SPECS / "resnet50.cnn")
    shown, diagram, layers = network_html(network).split("<details>")
    assert len(first_cells(shown)) < 30 and "<svg" not in shown
    assert "<svg" in diagram
    assert len(first_cells(layers)) == 1 + len(network.layers)


def test_of_many_classes_the_weakest_are_shown():
    labels = np.arange(100)
    guesses = np.where(labels >= 90, 0, labels)
    scores = score(labels, np.eye(100)[guesses], [str(label) for label in labels])
    html = run_notebook_html(Classification(()), HISTORY, scores, "", None)
    assert first_cells(html)[:11] == [*map(str, range(90, 100)), "0"]
    assert "The weakest 20 of 100 classes" in html


def test_a_run_without_test_or_validation_data():
    html = run_notebook_html(Classification(()), HISTORY, None, "dense 2", None)
    assert "Not tested" in html and "validation" not in html
    assert html.count("<polyline") == 2


def test_users_text_stays_text():
    warned = cnnspec.parse(f"let spare = 1  # {MARKUP}\nrelu", name=MARKUP)
    scores = score(np.arange(2), np.eye(2), [MARKUP, "b"])
    for html in (
        network_html(warned),
        run_notebook_html(Classification(()), HISTORY, scores, MARKUP, Path(MARKUP)),
        render("report/progress.html", lines=(), label=MARKUP, share=0, figures=""),
    ):
        assert "<img" not in html and "&lt;img src=x&gt;" in html
