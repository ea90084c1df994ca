"""Draws a model and its kernels as one interactive page."""
