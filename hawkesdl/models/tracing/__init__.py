"""Array code, recorded as a table of operations, which is then run by one interpreter or written as ONNX."""
