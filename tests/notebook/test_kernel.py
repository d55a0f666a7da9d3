import re
from pathlib import Path

import pytest

LIBRARY_PAGE = Path(__file__).parents[2] / "docs" / "library.md"


def test_a_network_displays_as_html(kernel):
    cell = kernel.run("cnnspec.parse('conv 32 3x3 relu; pool max 2; dense 10 softmax')")
    assert "<b>72,906</b> parameters" in cell.result["text/html"]
    assert "72,906 parameters" in cell.result["text/plain"]


def test_the_cell_shows_and_binds_its_network(kernel):
    (kernel.folder / "blöcke.cnn").write_text("block unit(n) { conv n 3x3 relu }")
    kernel.run("w = 4")
    cell = kernel.run(
        '%%cnnspec net --input 8x8x1 --classes 3 --set größe={w}\nuse "blöcke.cnn"\n'
        "let größe = 99\nunit größe\ndense classes softmax"
    )
    assert (cell.printed, cell.outputs) == ("", {})
    assert "<td>6x6x4</td>" in cell.result["text/html"]
    assert kernel.run("net.total_params").result["text/plain"] == "475"


def test_mistakes_fail_the_cell_with_their_diagnostics_alone(kernel):
    shown = kernel.attempt("%%cnnspec broken\nconv 8 3 rleu\ndense 10 sofmax").error
    assert shown.startswith("error[unknown-word]")
    assert re.findall(r"<cell>:(\d+)", shown) == ["2", "3"]
    assert "Traceback" not in shown
    assert kernel.run("'broken' in globals()").result["text/plain"] == "False"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--nonsense", "unrecognized arguments"),
        ("my-net", "cannot name a variable"),
        ("--epochs 3", "add --train"),
        ("--input 'a", "never closed"),
        ("--input big", "must be a shape"),
        ("--train", "say what to train on"),
        ("--train --data nowhere", "nowhere"),
        ("--train --arrays nothing", "no variable 'nothing'"),
    ],
)
def test_a_wrong_first_line_gets_one_message(kernel, line, message):
    shown = kernel.attempt(f"%%cnnspec {line}\ndense classes softmax").error
    assert shown.startswith("error: ") and message in shown


def test_training_in_a_cell(kernel):
    kernel.run(
        "import numpy as np\n"
        "y = np.arange(200) % 2\n"
        "pair = (y[:, None] + np.random.default_rng(0).random((200, 4)), np.array(['<b>', 'ü'])[y])"
    )
    cell = kernel.run(
        "%%cnnspec fit --train --arrays pair --epochs 60 --optimizer adam\ndense classes softmax"
    )
    assert cell.printed == ""
    assert any("<progress" in update.get("text/html", "") for update in cell.updates)

    *logs, bar = cell.outputs.values()
    assert (len(logs), bar["text/html"]) == (2, "")
    text = "\n".join(log["text/plain"] for log in logs)
    assert re.findall(r"epoch +(\d+)/60", text) == [str(epoch) for epoch in range(1, 61)]
    assert "\x1b" not in text

    accuracy = float(kernel.run("fit.test_accuracy").result["text/plain"])
    assert f"Test accuracy {accuracy:.2%}" in cell.result["text/html"]
    assert ">&lt;b&gt;</td>" in cell.result["text/html"]


def test_an_interrupt_removes_the_bar_and_spares_the_kernel(kernel):
    sent = []

    def interrupt(update):
        if "epoch" in update["text/plain"] and "<progress" in update["text/html"] and not sent:
            sent.append(kernel.manager.interrupt_kernel())

    code = "cnnspec.train('dense 10', 'digits', epochs=100_000, optimizer='sgd', progress=True)"
    cell = kernel.attempt(code, interrupt)
    assert "training was interrupted" in cell.error
    assert not any("<progress" in output.get("text/html", "") for output in cell.outputs.values())
    assert kernel.run("1 + 1").result["text/plain"] == "2"


def test_the_library_pages_examples(kernel):
    examples = re.findall(r"```python\n(.*?)```", LIBRARY_PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 10
    for example in examples:
        cell = kernel.run(example)
        if not re.search(r"print\(|^%", example):
            assert (cell.printed, cell.outputs) == ("", {}), example
