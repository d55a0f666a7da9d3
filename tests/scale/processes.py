"""Real `cnnspec train` processes that meet on loopback."""

import os
import socket
import subprocess
import sys

import psutil

PATIENCE = 180
SPEC = """
conv 4 3x3 same bn tanh
pool avg 2
dropout 0.1
dense classes softmax
augment { brightness 0.1 }
train { optimizer sgd lr=0.05 momentum=0.9; batch 160; bn_momentum 0.8 }
"""
EPOCHS = 16


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def environment(cache, devices=1):
    return os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XDG_CACHE_HOME": str(cache),
    }


class Host:
    def __init__(self, folder, index, address, *flags, devices=1):
        meeting = ["--hosts", "2", "--host-index", str(index), "--coordinator", address]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "cnnspec", "train", "net.cnn", *meeting, *map(str, flags)],
            cwd=folder,
            env=environment(folder.parent / "cache", devices),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def read_to(self, text):
        seen = ""
        for line in self.process.stdout:
            seen += line
            if text in line:
                return seen
        raise AssertionError(f"no {text!r} in:\n{seen}{self.process.stderr.read()}")

    @property
    def child(self):
        (child,) = psutil.Process(self.process.pid).children()
        return child

    def end(self):
        self.out, self.err = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode
