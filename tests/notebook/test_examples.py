"""The examples in the public functions' docstrings run."""

import doctest

import pytest

import cnnspec
from cnnspec.layers import registry

FUNCTIONS = [name for name in cnnspec.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_layers", dict(registry.layer_words()))
    names = {"cnnspec": cnnspec, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(getattr(cnnspec, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed
