import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cnnspec


def test_threads_get_what_one_thread_gets():
    sound = [path.read_text() for path in sorted((Path(__file__).parents[2] / "specs").glob("*.cnn"))]
    faulty = [text.replace("relu", "rleu (", 1) for text in sound]
    texts = [*sound, *faulty, "input 4x4x1; conv 8 9"] * 2
    expected = [cnnspec.check(text).to_json() for text in texts]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # So that threads take turns in the middle of a statement.
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda text: cnnspec.check(text).to_json(), texts)) == expected
    finally:
        sys.setswitchinterval(interval)
