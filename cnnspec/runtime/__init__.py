"""The only code that imports Keras, TensorFlow or JAX."""
