"""Trains the six reference nets in full, and checks that plain Keras gets each reported accuracy."""

import sys
import tempfile

from peers.nets import REFERENCE
from processes import CNNSPEC, SPECS, measure, print_heading, print_row

from cnnspec.data.readers.named import data_folder

# Where the input has the data's own size, no fitting stands between the file and the model.
PLAIN_KERAS = """
import sys, keras, numpy as np
model, data = keras.models.load_model("run/model.keras"), np.load(sys.argv[1])
x = data["x_test"].reshape(-1, *model.input_shape[1:])
print(np.mean(model.predict(x, verbose=0).argmax(1) == data["y_test"].ravel()))
"""


def main():
    print_heading("net", "epochs", "validation", "test", "test, by plain Keras")
    for name in sys.argv[1:] or REFERENCE:
        with tempfile.TemporaryDirectory() as folder:
            run = measure(
                *CNNSPEC, "train", SPECS / f"{name}.cnn", "--out", "run", "--json", folder=folder
            ).result
            plain = ""
            if name != "mnist-lenet5":
                data = data_folder() / f"{REFERENCE[name].data}.npz"
                plain = f"{measure(sys.executable, '-c', PLAIN_KERAS, data, folder=folder).result:.2%}"
        kept = run["history"][run["kept_epoch"] - 1]
        epochs = f"{kept['epoch']} of {len(run['history'])}"
        print_row(name, epochs, f"{kept['val_accuracy']:.2%}", f"{run['test_accuracy']:.2%}", plain)


if __name__ == "__main__":
    main()
