"""Post-training quantization of a graph: calibration data, the quantizer and its report."""
