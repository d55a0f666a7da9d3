import pytest

import cnnspec


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rescale 1/255; conv 4 3", True),
        ("pad 2; crop 1; resize 16; pool avg 2; flatten; rescale 1/255; dense 3", True),
        ("concat { branch { rescale 0.1 }; branch { rescale 0.2; relu } }; dense 3", True),
        ("concat { branch { }; branch { pad 1; crop 1 } }; rescale 0.1", True),
        ("conv 4 3", False),
        ("flatten", False),
        ("conv 4 3; rescale 0.1", False),
        ("tanh; rescale 0.1", False),
        ("normalize; rescale 0.1", False),
        ("conv 4 3; residual { conv 4 3 same; rescale 0.1 }", False),
        ("residual { rescale 0.1; conv 3 3 same }", False),
        ("concat { branch { rescale 0.1 }; branch { } }", False),
        ("rescale 0.1; from input; conv 4 3", False),
    ],
)
def test_only_a_rescale_on_every_path_from_the_input_counts(text, expected):
    assert cnnspec.parse(text).rescales_input is expected
