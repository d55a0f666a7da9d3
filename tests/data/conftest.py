import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CNNSPEC_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("CNNSPEC_DATA", str(tmp_path_factory.mktemp("named")))
