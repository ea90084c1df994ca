"""Differential testing: seeded random graphs, on each path, beside the oracles."""
