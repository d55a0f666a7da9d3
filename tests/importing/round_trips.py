"""Round trips at a larger scale than the tests have time for.

python -m tests.importing.round_trips applications
python -m tests.importing.round_trips random --count 1000
"""

import argparse

import numpy as np

import cnnspec
from cnnspec.runtime.framework import keras
from tests.compiler.random_specs import random_spec
from tests.importing.models import assert_round_trip

APPLICATIONS = {
    **dict.fromkeys(("VGG16", "ResNet50", "MobileNetV2", "DenseNet121", "EfficientNetB0"), 32),
    "InceptionV3": 75,
    "Xception": 71,
    "ConvNeXtTiny": 32,
}
"""With the smallest side that each takes."""


def survives(seed):
    """False for a random spec that is wrong on purpose."""
    network = cnnspec.check(random_spec(seed)[0]).network
    if network:
        imported = assert_round_trip(cnnspec.compile(network))
        assert (imported.output_shape, imported.trainable_params) == (
            network.output_shape,
            network.trainable_params,
        )
    return network is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["applications", "random"])
    parser.add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.what == "random":
        print(np.sum([survives(seed) for seed in range(arguments.count)]), "valid specs, and all survived")
        return
    for name in APPLICATIONS:
        model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
        network = assert_round_trip(model, largest_input=255)
        print(
            f"{name}: {network.total_params:,} parameters, {len(network.source.splitlines())} lines",
            flush=True,
        )


if __name__ == "__main__":
    main()
