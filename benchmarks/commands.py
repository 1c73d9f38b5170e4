"""Running the project's commands as a user would, and measuring the whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """`peak_mb` is the resident memory of the largest single process. Linux only."""

    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


# A small process starts the command, since a child's peak memory begins at its parent's.
_WATCH = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
sys.exit(bool(status))
"""
ACTREC = ("-c", "from actrec.cli.main import main; main()")


def measure(*arguments: str | Path) -> Cost:
    """Python with these arguments, such as `ACTREC` and a command."""
    done = subprocess.run([sys.executable, "-c", _WATCH, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return Cost(*map(float, done.stdout.split()))
