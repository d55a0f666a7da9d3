"""Stable paths, and the Program operations that use them."""

import pytest

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.compiler.resolve import without_data_path

SPEC = "input 8x8x1; block stem { conv 4 3 bn relu }; stem; pool max 2; dense 3"


def paths(text):
    return [step.path for step in lower(cnnspec.parse(text)).steps]


def test_a_path_does_not_depend_on_layers_outside_its_block():
    inside = [path for path in paths(SPEC) if path.startswith("stem1/")]
    longer = paths(SPEC.replace("; stem;", "; conv 2 1; stem;"))
    assert "stem1/conv1" in inside and set(inside) < set(longer) and len(set(longer)) == len(longer)


def test_the_second_half_of_a_split_takes_the_output_of_the_first():
    program = lower(cnnspec.parse(SPEC))
    first, second = program.split("stem1")
    assert second.input_shape == first.steps[-1].output_shape == (6, 6, 4)
    assert second.steps[0].inputs == ("input",)
    assert [step.path for step in (*first.steps, *second.steps)] == paths(SPEC)


def test_a_split_cannot_cut_a_shortcut():
    program = lower(cnnspec.parse("input 8x8x4; residual { conv 4 1; conv 4 1 }"))
    with pytest.raises(cnnspec.UsageError, match="reads past it"):
        program.split(program.steps[0].path)


def test_an_unknown_path_is_named():
    with pytest.raises(cnnspec.UsageError, match="`stem9`"):
        lower(cnnspec.parse(SPEC)).freeze("stem9")


@pytest.mark.parametrize("path", ["/home/ann/scans", "~/scans", r"C:\Users\ann\scans", r"\\server\scans"])
def test_a_shared_spec_has_no_comment_with_a_path(path):
    text = without_data_path(f"dense 2  # from {path}\nrelu  # 1/255, and/or https://keras.io/api\n", ())
    assert "scans" not in text and "1/255, and/or https://keras.io/api" in text
