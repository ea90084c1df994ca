"""Checks and times Tinsmith beside its peers: run `python -m bench --help`."""
