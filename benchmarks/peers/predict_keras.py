"""Labels JPEGs with Keras: `MODEL PATH`. A folder goes through a tuned tf.data pipeline."""

import json
import os
import sys
from pathlib import Path

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
import keras
import numpy as np
import tensorflow as tf

model, place = keras.models.load_model(sys.argv[1], compile=False), Path(sys.argv[2])
sides = model.input_shape[1:3]


def read(path):
    # Without anti-aliasing the answers would not be the model's.
    return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), sides, antialias=True)


if place.is_file():
    scores = model(keras.utils.img_to_array(keras.utils.load_img(place, target_size=sides))[None]).numpy()
else:
    paths = tf.data.Dataset.from_tensor_slices(sorted(map(str, place.rglob("*.jpg"))))
    # Small batches of large pictures stay in the cache.
    batches = paths.map(read, tf.data.AUTOTUNE).batch(8 if sides[0] > 100 else 64).prefetch(2)
    scores = model.predict(batches, verbose=0)
print(json.dumps(np.argmax(scores, 1).tolist()))
