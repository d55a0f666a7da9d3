"""Networks deeper than Python lets Keras recurse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.runtime import build
from cnnspec.runtime.framework import keras
from tests.training.running import blobs

BRANCHING = """conv 4 3 same bn relu as early; dropout 0.1
repeat 2 { residual relu { dwconv 3 same; conv 4 1 bn } }
concat early input; pool global avg; dense classes softmax"""


def test_a_chain_of_1000_layers_builds_opens_in_plain_keras_and_imports(tmp_path):
    network = cnnspec.parse("input 4; dense 4; repeat 1000 { tanh }; dense 3")
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(cnnspec.compile, network).result()
    model.save(tmp_path / "deep.keras")
    x = np.ones((1, 4), "float32")
    first, first_bias, last, last_bias = model.get_weights()
    hidden = x @ first + first_bias
    for _ in range(1000):
        hidden = np.tanh(hidden)
    opened = keras.saving.load_model(tmp_path / "deep.keras")
    np.testing.assert_allclose(opened(x), hidden @ last + last_bias, atol=1e-4)
    imported = cnnspec.from_keras(tmp_path / "deep.keras")
    assert imported.total_params == network.total_params and len(lower(imported).steps) >= 1001


def test_a_network_in_parts_trains_as_the_flat_one(tmp_path, monkeypatch):
    x, y = blobs()
    flat = cnnspec.train(BRANCHING, (x, y), epochs=1, optimizer="muon")
    monkeypatch.setattr(build, "_DEEPEST_FLAT", 0)
    monkeypatch.setattr(build, "_PART_LAYERS", 3)
    nested = cnnspec.train(BRANCHING, (x, y), epochs=1, optimizer="muon", out=tmp_path / "run")
    opened = cnnspec.open_run(nested.folder).model
    assert len(opened.layers) < len(flat.model.layers) < len(build.all_layers(opened))
    np.testing.assert_allclose(opened(x), flat.model(x), atol=1e-4)
    assert cnnspec.from_keras(opened).source == cnnspec.from_keras(flat.model).source
