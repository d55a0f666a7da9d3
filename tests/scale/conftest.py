import json
import subprocess
import sys

import numpy as np
import pytest

from tests.scale.processes import EPOCHS, SPEC, Host, environment, free_address

# A host program with JAX settings of its own. It trains twice, the second time with only the disk's cache.
PROGRAM = """
import json, sys
import jax, cnnspec

spec, data, epochs, mode = sys.argv[1:]
jax.config.update("jax_persistent_cache_min_compile_time_secs", 7)
before, events, calls = dict(jax.config.values), [], []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))
history = cnnspec.train(spec, data, epochs=epochs, backend="jax").history
first = events.count("cache_hits")
if mode == "scan":
    from cnnspec.runtime.backends import on_jax
    class Watched(on_jax._Loop):
        def train(self, state, chunk):
            state = jax.tree.map(lambda x: self._place(x).copy(), state)
            result = super().train(state, chunk)
            shorter = jax.tree.map(lambda x: x[:1], {k: v for k, v in chunk.items() if k != "on_device"})
            super().train(jax.tree.map(lambda x: x.copy(), result[0]), shorter)
            calls.append([len(self._compiled)] + [
                [x.is_deleted() for x in jax.tree.leaves(part)] for part in (state.weights, state.slots)])
            return result
    on_jax.JaxDevice.loop = lambda self, stepper, cores: Watched(stepper, scans=True)
again = cnnspec.train(spec, data, epochs=1).history
changed = [name for name, value in before.items() if jax.config.values[name] != value]
events_so_far = len(events)
jax.jit(lambda x: x * 3 + 1)(2.0)
print(json.dumps({
    "history": history, "again": again, "devices": jax.device_count(), "changed": changed, "calls": calls,
    "hits": [first, events.count("cache_hits")], "later": events[events_so_far:],
}))
"""


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=700)
    patterns = generator.integers(60, size=(3, 6, 6, 1))
    images = (patterns[labels] + generator.integers(190, size=(700, 6, 6, 1))).astype("uint8")
    path = tmp_path_factory.mktemp("data") / "data.npz"
    np.savez(path, x_train=images[:647], y_train=labels[:647], x_test=images[647:], y_test=labels[647:])
    return path


@pytest.fixture(scope="session")
def in_one_process(data, tmp_path_factory):
    """What the program reports on one device, and on three."""
    started = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, SPEC, data, str(epochs), mode],
            env=environment(tmp_path_factory.mktemp("cache"), devices),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for devices, epochs, mode in ((1, EPOCHS, "step"), (3, 3, "scan"))
    ]
    outputs = [process.communicate() for process in started]
    for _, err in outputs:
        assert not err, err.decode()
    return [json.loads(out) for out, _ in outputs]


@pytest.fixture
def folders(tmp_path):
    """A folder for each host, since they share no disk."""
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "net.cnn").write_text(SPEC)
    return tmp_path / "first", tmp_path / "second"


@pytest.fixture
def start(folders, data):
    started = []

    def start(*flags, devices=(1, 1)):
        """One host for each list of flags."""
        address = free_address()
        hosts = [
            Host(folders[index], index, address, "--data", data, *own, devices=devices[index])
            for index, own in enumerate(flags)
        ]
        started.extend(hosts)
        return hosts

    yield start
    for host in started:
        host.process.kill()
        host.process.communicate()
