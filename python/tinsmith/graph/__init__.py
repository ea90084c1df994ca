"""Models as graphs of ops, and the ways to build and rewrite them."""
