"""Counts the instructions that a model takes on an emulated processor. Counts are not times."""
