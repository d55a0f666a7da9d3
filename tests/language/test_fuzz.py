"""Any text gives a network or diagnostics, and formatting never changes which."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.language.fuzzing import NUMBERS, SIGNS, WORDS, exercise, mutated

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_damaged_specs(first):
    for seed in range(first, first + 250):
        exercise(mutated(seed))


@quick
@given(st.text())
def test_any_text(text):
    exercise(text)


@quick
@given(st.lists(st.sampled_from(WORDS) | st.sampled_from(SIGNS) | st.sampled_from(NUMBERS), max_size=12))
def test_any_words(words):
    exercise(" ".join(words))
