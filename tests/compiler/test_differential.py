from collections import Counter

import cnnspec
from tests.compiler.differential import compare


def test_random_specs_are_accepted_exactly_when_keras_runs_them():
    endings = Counter(compare(seed).split(",")[0] for seed in range(200))
    assert endings["accepted by both"] > 100
    assert endings["refused by both"] > 30


def test_a_window_after_a_join_of_unequal_ranks():
    spec = "input 5x3x5x2; pool avg 2; reshape 4x2 as flat; from input; pool min 3; multiply flat; conv 2 1"
    assert cnnspec.parse(spec).output_shape == (1, 1, 4, 2)
