"""The GPU benchmark: a kit that is packed beside the compiler, and runs without it."""
