"""What is said of a child that ended with no outcome, where signals and pipes are as on Windows."""

import errno
import signal
from unittest.mock import Mock

import pytest

from cnnspec.distributed.supervisor import _Supervision
from cnnspec.training.hosts import Hosts
from cnnspec.training.reporter import Reporter


@pytest.mark.parametrize(
    ("status", "has_met", "log", "expected"),
    [
        (1, False, "ImportError: gloo is unavailable", "status 1:\nImportError: gloo is unavailable"),
        (1, True, "Gloo: connection closed by peer", "another host stopped"),
        (-9, True, "", "was killed"),
    ],
)
def test_a_dead_child_is_explained(monkeypatch, status, has_met, log, expected):
    monkeypatch.delattr(signal, "SIGKILL")
    refuses = Mock(side_effect=OSError(errno.EINVAL, "Invalid argument"))
    child = Mock(returncode=status, stdin=Mock(write=refuses, close=refuses))
    supervision = _Supervision(child, Hosts.of(2, 0, "127.0.0.1:7300"), Reporter())
    supervision.send(b"task")
    supervision.has_met = has_met
    supervision.end()
    assert expected in supervision.explain(log)
