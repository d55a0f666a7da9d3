import subprocess
import sys

import psutil

from tests.data.files import loaded, write_folders

LOAD = """
import sys, time
from cnnspec.data.dataset import load
from cnnspec.data.info import survey
from cnnspec.tasks.binding import Binding

def progress(label, done, total):
    if sys.argv[2] == "stall":
        print("decoding", flush=True)
        time.sleep(60)

found = survey(sys.argv[1])
dataset = load(found, Binding.of(found).task.encode(found), (5, 5, 3), progress=progress)
assert not {"keras", "tensorflow", "jax"} & set(sys.modules)
print(dataset.fingerprint, dataset.train.take(range(len(dataset.train))).sum())
"""


def test_a_killed_decode_leaves_no_worker_and_the_next_one_is_right(tmp_path, monkeypatch):
    command = [sys.executable, "-c", LOAD, write_folders(tmp_path / "data", "cat dog", count=110)]
    with subprocess.Popen([*command, "stall"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"decoding\n"
        assert psutil.Process(process.pid).children() or sys.platform != "linux" or psutil.cpu_count() == 1
        process.kill()
        # The pipe ends only when every worker has gone too.
        process.communicate(timeout=20)
    printed = subprocess.run(
        [*command, "finish"], capture_output=True, text=True, check=True, timeout=30
    ).stdout
    monkeypatch.setenv("CNNSPEC_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr("cnnspec.data.parallel._can_fork", lambda: False)
    plain = loaded(tmp_path / "data", (5, 5, 3))
    assert printed.split() == [plain.fingerprint, str(plain.train.take(range(len(plain.train))).sum())]
