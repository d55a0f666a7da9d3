import signal

import pytest

# A suite started in the background ignores Ctrl-C, and so would the processes that its tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's caches."""
    monkeypatch.setenv("CNNSPEC_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("CNNSPEC_DATA", str(tmp_path_factory.mktemp("named")))
