"""The harness's own failures, and how they are reported."""

import sys
from collections.abc import Sequence


class BenchError(Exception):
    """Something that the user can put right; the message says how."""


def report_failures(failures: Sequence[str]) -> int:
    """Gives the exit status."""
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failures else 0
