import re
import shutil

import pytest

from cnnspec.drawing.charts import Curve, line_chart
from tests.report.outcomes import HOSTILE, page_of

SECTIONS = [
    "verdict",
    "training",
    "classes",
    "predictions",
    "labels",
    "network",
    "first-layer",
    "data",
    "spec",
]
PAGES = {
    "two classes": {},
    "hostile names": {"names": HOSTILE},
    "100 classes": {"names": [f"class number {number}" for number in range(100)]},
    "signals": {"shape": (40, 2), "validation": 0},
    "22 validation samples": {"samples": 260},
    "volumes": {"shape": (6, 6, 6, 1), "epochs": [(0.7, 0.7, 0.5)]},
}


@pytest.mark.parametrize("options", PAGES.values(), ids=PAGES)
def test_the_page_is_whole_and_refers_to_nothing_else(options):
    page = page_of(**options)
    assert re.findall(r'<section id="(.*?)"', page) == SECTIONS
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "<script" not in page and "<img src=x" not in page and "\x1b" not in page
    assert len(page.encode()) < 1_500_000


@pytest.mark.parametrize("values", [[1.0], [0, 0], [1e9, 2, float("nan")], []])
def test_a_chart_takes_any_values(values):
    chart = line_chart("Loss", [Curve("a", list(enumerate(values, 1)))])
    assert "nan" not in chart and chart.count("<circle") == sum(value == value for value in values)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.browser
@pytest.mark.parametrize("options", PAGES.values(), ids=PAGES)
def test_the_page_in_a_browser(browser, tmp_path, options):
    path, happened = tmp_path / "report.html", []
    path.write_text(page_of(**options), "utf-8")
    tab = browser.new_page()
    for event in ("console", "dialog", "pageerror", "request"):
        tab.on(event, happened.append)
    tab.goto(path.as_uri())
    assert [getattr(each, "url", each) for each in happened] == [path.as_uri()]
    assert tab.evaluate("document.images.length > 40 && [...document.images].every(i => i.naturalWidth)")
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.locator("#classes svg text").first.bounding_box()["height"] >= 8
    assert options.get("names", ["cat"])[0] in tab.inner_text("#classes")
    tab.close()
