"""The compiler's second back end: a Program and its weights as an ONNX model, with no framework."""
