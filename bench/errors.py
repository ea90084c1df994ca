"""The harness's own failure, reported as one message."""


class BenchError(Exception):
    """Something that the user can put right; the message says how."""
