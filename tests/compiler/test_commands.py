"""`cnnspec check` and `cnnspec fmt`, as they are typed."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cnnspec
from cnnspec.cli.main import main

SPECS = Path(__file__).parents[2] / "specs"
LINE = "conv 32 3x3 relu; pool max 2; dense 10 softmax"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(command, stdin="", **files):
        for name, text in files.items():
            Path(f"{name}.cnn").write_bytes(text.encode())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return main(command.split()), *capsys.readouterr()

    return run


def test_the_table(run):
    status, out, err = run("check -", LINE)
    assert (status, err) == (0, "")
    assert "│ conv2d (relu)      │ 30x30x32 │    896  1 │   777,600 92 │     3 │" in out
    assert "│ flatten (inserted) │ 7200 " in out
    assert "Total params: 72,906" in out
    assert "Assumed an input of 32x32x3" in out


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.cnn")), ids=lambda path: path.name)
@pytest.mark.parametrize("fold", [True, False])
def test_the_table_fits_80_columns(path, fold):
    assert max(map(len, cnnspec.load(path).summary(fold=fold).splitlines())) <= 80


def test_a_long_network_folds_unless_asked_not_to(run):
    text = (SPECS / "resnet50.cnn").read_text()
    folded, whole = run("check -", text)[1], run("check - --no-fold", text)[1]
    assert "stage 256 6 [31]" in folded
    assert (folded.count("projection"), whole.count("(projection)")) == (0, 4)


def test_json(run):
    status, out, _ = run(
        "check - --json --input 8x8x1 --classes 3 --set w=2", "let w = 9; conv w 3 relu; dense classes"
    )
    report = json.loads(out)
    assert (status, report["ok"], report["input"], report["output"]) == (0, True, [8, 8, 1], [3])
    expected = {
        "name": "conv2d",
        "kind": "conv",
        "output_shape": [6, 6, 2],
        "params": 20,
        "macs": 648,
        "line": 1,
    }
    assert expected.items() <= report["layers"][0].items()
    assert (report["total_params"], report["macs"], report["diagnostics"]) == (239, 864, [])


def test_several_specs_give_one_document_whatever_fails(run):
    status, out, _ = run("check a.cnn b.cnn absent.cnn --json", a=LINE, b="relu\nconv 3 99")
    good, bad, absent = json.loads(out)
    assert (status, good["ok"], bad["ok"], absent["ok"]) == (1, True, False, False)
    assert {"code": "window-too-large", "line": 2, "column": 8}.items() <= bad["diagnostics"][0].items()


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("check bad.cnn", 1, "bad.cnn:1:1"),
        ("check .", 1, "cannot read"),
        ("check a.cnn --set w", 2, "NAME=VALUE"),
        ("check a.cnn --input 3y3", 2, "32x32x3"),
        ("check - --fix", 2, "standard input"),
        ("check a.cnn --classes 3", 0, "warning[wrong-classes]"),
        ("check a.cnn --data digits", 0, ""),
        ("check few.cnn --data digits", 1, "error[wrong-classes]"),
        ("check a.cnn --data absent", 1, "no file, folder or data set"),
    ],
)
def test_exit_statuses(run, command, status, message):
    result = run(command, a=LINE, bad="cnov 3 3", few="dense 3")
    assert result[0] == status
    assert message in result[2]


def test_the_data_gives_the_input_and_the_classes(run):
    report = json.loads(run("check - --data digits --json", "dense classes")[1])
    assert (report["input"], report["total_params"], len(report["data"]["classes"])) == ([8, 8, 1], 650, 10)


def test_fix_rewrites_the_file_and_keeps_its_mode_and_link(run):
    Path("real.cnn").write_bytes(b"cnov 8 3 rleu\r\n")
    Path("real.cnn").chmod(0o640)
    Path("link.cnn").symlink_to("real.cnn")
    assert run("check link.cnn --fix")[0] == 0
    assert Path("real.cnn").read_bytes() == b"conv 8 3 relu\r\n"
    assert (Path("real.cnn").stat().st_mode & 0o777, len(list(Path().iterdir()))) == (0o640, 2)


def test_fmt(run):
    assert run("fmt --check a.cnn", a="RELU;tanh\r\n")[:2] == (1, "a.cnn would be reformatted\n")
    assert run("fmt broken.cnn a.cnn", broken="conv  (")[0] == 1
    assert (Path("a.cnn").read_bytes(), Path("broken.cnn").read_text()) == (b"relu\r\ntanh\r\n", "conv  (")
    assert run("fmt --check a.cnn")[0] == 0
    assert run("fmt - --annotate --input 4x2", "RELU")[1] == "relu  # → 4x2\n"


def test_check_loads_no_framework_and_copes_with_a_plain_terminal():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cnnspec", "check", "-"],
        input=LINE,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "lark" in loaded
    assert not loaded & {"keras", "tensorflow", "jax", "numpy", "rich"}
    assert "+---" in finished.stdout
