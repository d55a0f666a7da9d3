import json
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

import cnnspec
from cnnspec.training.hosts import Hosts
from tests.scale.processes import EPOCHS, PATIENCE, SPEC, environment, free_address
from tests.scale.test_devices import losses


def listening(process):
    return {found.laddr.ip for found in process.net_connections("tcp") if found.status == "LISTEN"}


def kill_and_watch(victim, survivor):
    child = victim.child
    victim.process.kill()
    assert survivor.end() == 1
    assert survivor.err.startswith("error: another host stopped") and "--resume" in survivor.err
    assert survivor.err.count("\n") == 1
    # Nobody may be left to collect the orphan, so a zombie counts as gone.
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_two_hosts_outlive_the_loss_of_either_and_give_the_losses_of_one_device(
    start, folders, in_one_process
):
    flags = ["--out", "run", "--epochs", EPOCHS]
    first, second = start(flags, flags)
    assert "2 x CPU on 2 hosts" in first.read_to("epoch  1/")
    assert {*listening(first.child), *listening(second.child)} <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert listening(first.child)
    kill_and_watch(second, first)

    # The second host has no folder, and is not told the epochs again.
    flags = ["--out", "run", "--resume"]
    first, second = start(flags, flags)
    second.read_to("Resuming after epoch")
    second.read_to("img/s")
    kill_and_watch(first, second)

    first, second = start(flags, [*flags, "--json"], devices=(1, 2))
    assert (first.end(), second.end(), first.err) == (0, 0, "")
    assert "3 x CPU on 2 hosts" in first.out and "Resuming after epoch" in first.out
    metrics = json.loads((folders[0] / "run" / "metrics.json").read_text())
    assert losses(metrics["history"]) == pytest.approx(losses(in_one_process[0]["history"]), rel=1e-3)
    assert json.loads(second.out) == metrics | {"folder": None}
    assert [path.name for path in folders[1].iterdir()] == ["net.cnn"]


def test_hosts_with_different_specs_refuse(start, folders):
    (folders[1] / "net.cnn").write_text(SPEC.replace("conv 4", "conv 5"))
    for host in start([], ["--seed", 1, "--hosts", 3]):
        assert host.end() == 1
        assert "host 1 disagrees with host 0" in host.err
        assert "`--hosts` differs" in host.err
        assert "filters=4" in host.err and "filters=5" in host.err and "`seed 1`" in host.err
    assert not (folders[0] / "runs").exists()


def test_hosts_with_different_data_refuse(start, data, tmp_path):
    arrays = dict(np.load(data))
    arrays["x_train"][5, 0, 0] ^= 1
    np.savez(tmp_path / "other.npz", **arrays)
    for host in start([], ["--data", tmp_path / "other.npz"]):
        assert host.end() == 1
        assert "the data's samples or labels differ" in host.err


def test_a_refusal_of_host_0_reaches_the_others(start):
    first, second = start(["--out", "."], [])
    assert (first.end(), second.end()) == (1, 1)
    assert first.err.startswith("error: . holds other files")
    assert second.err.startswith("error: host 0 cannot go on: . holds other files")


def test_the_library_raises_when_the_others_never_come(data, tmp_path):
    program = f"""
import sys, cnnspec
try:
    meeting = dict(hosts=2, host_index=0, coordinator={free_address()!r}, host_timeout=2)
    cnnspec.train({SPEC!r}, {str(data)!r}, **meeting)
except cnnspec.RunError as error:
    print(error, "jax" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment(tmp_path), capture_output=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"the 2 hosts did not all meet") and done.stdout.endswith(b"False\n")


def test_a_taken_port_is_named(data):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(cnnspec.RunError, match=f"cannot listen on {address}: Address already in use"):
            cnnspec.train(SPEC, data, hosts=2, host_index=0, coordinator=address)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((2, None, "127.0.0.1:7300"), "need all of"),
        ((None, 0, None), "need all of"),
        ((2, 2, "127.0.0.1:7300"), "from 0 to 1"),
        ((0, 0, "127.0.0.1:7300"), "number of machines"),
        ((2, 0, "127.0.0.1"), "HOST:PORT"),
        ((2, 0, "127.0.0.1:70000"), "HOST:PORT"),
        ((2, 0, "0.0.0.0:7300"), "every network"),
        ((2, 0, "[::]:7300"), "every network"),
        ((2, 0, "127.0.0.1:7300", 0), "host-timeout"),
    ],
)
def test_wrong_flags(given, message):
    with pytest.raises(cnnspec.UsageError, match=message):
        Hosts.of(*given)


def test_addresses():
    assert Hosts.of(1, 0, "127.0.0.1:7300") is None
    assert Hosts.of(2, 1, "[::1]:7300").address == "[::1]:7300"
