"""Every operator alone at two sizes, beside ONNX Runtime."""
