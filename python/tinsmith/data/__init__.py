"""Samples, pictures and containers of arrays, and the files that hold them."""
