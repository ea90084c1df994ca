"""Rewrites written in Python. Each runs as `python -m examples.rewrites.NAME`."""
