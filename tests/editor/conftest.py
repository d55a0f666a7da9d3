import pytest

from tests.editor.client import Editor


@pytest.fixture(scope="session")
def editor():
    editor = Editor()
    yield editor
    assert editor.quit() == (0, "")
