import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's caches."""
    monkeypatch.setenv("CNNSPEC_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("CNNSPEC_DATA", str(tmp_path_factory.mktemp("named")))
