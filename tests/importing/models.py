"""What the import tests share."""

import numpy as np

import cnnspec


def randomize(model, seed=0):
    """Fresh biases and statistics are all alike, which would hide weights copied to the wrong layer."""
    generator = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance", "variance"):
            weight.assign(generator.uniform(0.7, 1.3, weight.shape))
        elif "layer_scale" in weight.path:
            weight.assign(generator.uniform(0.2, 0.6, weight.shape))
        elif weight.name in ("bias", "beta", "moving_mean", "mean", "alpha"):
            weight.assign(generator.normal(0, 0.1, weight.shape))
    for layer in model.layers:
        getattr(layer, "finalize_state", lambda: None)()


def assert_round_trip(model, saved=None, largest_input=1):
    """Gives the network that the model, or its saved form, is imported as."""
    network = cnnspec.from_keras(saved or model)
    assert network.total_params == model.count_params()
    assert network.trainable_params == sum(np.prod(weight.shape) for weight in model.trainable_weights)
    rebuilt = cnnspec.compile(network.source)
    randomize(model)
    cnnspec.copy_weights(model, rebuilt)
    sample = np.random.default_rng(0).uniform(0, largest_input, (2, *network.input_shape)).astype("float32")
    expected = np.asarray(model(sample))
    np.testing.assert_allclose(rebuilt(sample), expected, rtol=1e-4, atol=1e-6, err_msg=network.source)
    return network


def statements(network):
    """The spec after its `input` line, on one line."""
    lines = [line.strip() for line in network.source.splitlines() if line and not line.startswith("#")]
    return "; ".join(lines[1:]).replace("{; ", "{ ").replace("; }", " }")
