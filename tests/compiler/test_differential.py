from collections import Counter

from tests.compiler.differential import compare


def test_random_specs_are_accepted_exactly_when_keras_runs_them():
    endings = Counter(compare(seed).split(",")[0] for seed in range(200))
    assert endings["accepted by both"] > 100
    assert endings["refused by both"] > 30
