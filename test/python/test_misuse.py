"""No use of the graph API crashes the interpreter, or raises anything but tinsmith.Error."""

import subprocess
import sys
from pathlib import Path

SEEDS = 200


def test_random_calls_only_raise_errors():
    script = Path(__file__).with_name("misuse.py")
    command = [sys.executable, "-X", "faulthandler", script, "0", str(SEEDS)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()[-1]) == (0, str(SEEDS - 1)), result.stderr
