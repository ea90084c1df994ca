"""Sessions with ONNX Runtime's interface, which compile an ONNX model when they need to."""
