"""Compiled models, and the sessions that run them."""
