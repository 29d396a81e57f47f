"""The ways to run an encoder: ONNX Runtime in float32 or int8, and torch."""
