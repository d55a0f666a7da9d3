"""The library inside a program that has threads, generators and Keras settings of its own."""

import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cnnspec
from cnnspec.runtime.framework import channels_last, in_float32, keras, seeded

# Its first calls come from several threads at once, while another writes and draws.
HOST = """
import json, os, random, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import cnnspec

def state():
    files = [os.fstat(number)[1:3] for number in (1, 2)]
    return [sys.stdout, sys.stderr, files, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)]

def own_work():
    while not done.wait(0.005):
        draws.append((random.random(), np.random.rand(), state() == before))
        os.write(2, b"<tick>")

def calls(number):
    run = cnnspec.train("dense 8 relu; dropout 0.1; dense classes", "digits", epochs=1, out=f"run{number}")
    cnnspec.predict(run.folder, np.zeros((1, 8, 8), "uint8"))
    cnnspec.compile(cnnspec.from_keras(cnnspec.open_run(run.folder).model))
    cnnspec.export(run.folder, f"saved{number}", to="savedmodel")
    return run.test_loss

random.seed(5); np.random.seed(5)
before, draws, done = state(), [], threading.Event()
(worker := threading.Thread(target=own_work, daemon=True)).start()
with ThreadPoolExecutor(2) as pool:
    losses = list(pool.map(calls, range(2)))
done.set(); worker.join()
losses.append(cnnspec.train("dense 8 relu; dropout 0.1; dense classes", "digits", epochs=1).test_loss)
print(json.dumps([losses, draws, "TF_OVERRIDE_GLOBAL_THREADPOOL" in os.environ]))
"""


def test_calls_from_threads_repeat_and_leave_the_host_alone(tmp_path):
    done = subprocess.run([sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr.replace("<tick>", "")
    losses, draws, has_our_setting = json.loads(done.stdout)
    assert len(set(losses)) == 1 and not has_our_setting
    plain, numpy = random.Random(5), np.random.RandomState(5)
    assert draws == [[plain.random(), numpy.rand(), True] for _ in draws]
    assert done.stderr.count("<tick>") == len(draws) > 10


@pytest.fixture
def unusual_settings():
    keras.config.set_image_data_format("channels_first")
    keras.config.set_floatx("float64")
    yield
    keras.config.set_image_data_format("channels_last")
    keras.config.set_floatx("float32")


def test_our_settings_hold_in_our_thread_only(unusual_settings):
    def settings():
        layer = keras.layers.Conv2D(1, 1)
        return layer.data_format, layer.dtype, keras.config.floatx()

    with channels_last(), in_float32(), ThreadPoolExecutor(1) as pool:
        assert settings() == ("channels_last", "float32", "float32")
        assert pool.submit(settings).result() == ("channels_first", "float64", "float64")


def test_a_seed_gives_the_weights_that_it_gives_in_plain_keras():
    random.seed(3)
    expected = keras.initializers.GlorotUniform()((2, 2))
    with seeded(3):
        other = threading.Thread(target=keras.initializers.GlorotUniform)
        other.start()
        other.join()
        np.testing.assert_array_equal(keras.initializers.GlorotUniform()((2, 2)), expected)


def test_compile_gives_fresh_weights_unless_keras_is_seeded():
    def kernel(seed=None):
        if seed is not None:
            keras.utils.set_random_seed(seed)
        return cnnspec.compile("input 2; dense 2").get_weights()[0].tobytes()

    with ThreadPoolExecutor(1) as pool:
        first, second, third, fourth = pool.map(kernel, [None, None, 1, 1])
    assert first != second and third == fourth
