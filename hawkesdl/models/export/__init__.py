"""A fitted model's step as an ONNX graph."""
