"""The script that people paste: `model.fit` on pixels / 255, then evaluate and save.

Usage: keras_script.py NET DATA.npz EPOCHS [--tuned] [--whole] [--seed=N]. Prints one line of JSON last.
"""

import json
import os
import sys
import time

TUNED, WHOLE = "--tuned" in sys.argv, "--whole" in sys.argv
if TUNED:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import keras  # noqa: E402
import numpy as np  # noqa: E402
from keras import layers  # noqa: E402
from nets import NETS  # noqa: E402


def stack(x, descriptions):
    for kind, *options in descriptions:
        rank = len(x.shape) - 2
        if kind == "conv":
            filters, size, padding, stride, bn, relu = options
            activation = "relu" if relu and not bn else None
            convolution = getattr(layers, f"Conv{rank}D")
            x = convolution(filters, size, stride, padding, activation=activation, use_bias=not bn)(x)
            if bn:
                x = layers.BatchNormalization()(x)
                x = layers.ReLU()(x) if relu else x
        elif kind == "depthwise":
            x = layers.DepthwiseConv2D(3, options[0], "same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        elif kind == "residual":
            x = layers.ReLU()(layers.Add()([x, stack(x, options[0])]))
        elif kind == "skip":
            x = layers.Concatenate()([layers.UpSampling2D()(stack(layers.MaxPooling2D()(x), options[0])), x])
        elif kind == "pool":
            x = getattr(layers, f"MaxPooling{rank}D")(2)(x)
        elif kind == "average":
            x = getattr(layers, f"GlobalAveragePooling{rank}D")()(x)
        elif kind == "dense":
            x = layers.Dense(options[0], activation="relu")(x)
        else:
            x = {"flatten": layers.Flatten, "dropout": layers.Dropout}[kind](*options)(x)
    return x


class FirstStep(keras.callbacks.Callback):
    at = None

    def on_train_batch_end(self, batch, logs=None):
        self.at = self.at or time.time()


def main():
    net, data, epochs = NETS[sys.argv[1]], np.load(sys.argv[2]), int(sys.argv[3])
    x_train, y_train = data["x_train"] / 255.0, data["y_train"]
    keras.utils.set_random_seed(next((int(word[7:]) for word in sys.argv if word.startswith("--seed=")), 0))
    inputs = keras.Input(net.shape)
    head = layers.Conv2D(10, 1) if net.draws_masks else layers.Dense(10)
    model = (
        keras.saving.load_model("net.keras")
        if net.timm
        else keras.Model(inputs, head(stack(inputs, net.layers)))
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], steps_per_execution=32 if TUNED else 1)
    result = {"params": model.count_params()}
    if WHOLE:
        validation, first = (data["x_val"] / 255.0, data["y_val"]), FirstStep()
        fitted = model.fit(x_train, y_train, net.batch, epochs, 2, [first], validation_data=validation)
        result["history"] = [{"val_accuracy": share} for share in fitted.history["val_accuracy"]]
        trained = time.time()
        result["test_accuracy"] = model.evaluate(data["x_test"] / 255.0, data["y_test"], verbose=0)[1]
        model.save("model.keras")
        result |= {"first_step_at": first.at, "trained_at": trained}
    else:
        # The short `fit` traces the step; the clock leaves out the conversion of the arrays.
        class Clock(keras.callbacks.Callback):
            def on_epoch_begin(self, epoch, logs=None):
                self.started = time.perf_counter()

            def on_epoch_end(self, epoch, logs=None):
                result["seconds"] = time.perf_counter() - self.started

        model.fit(x_train[: 3 * net.batch], y_train[: 3 * net.batch], net.batch, verbose=0)
        model.fit(x_train, y_train, net.batch, epochs, verbose=0, callbacks=[Clock()])
    print(json.dumps(result))


main()
