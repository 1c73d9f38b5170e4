"""Running the project's commands as a user would, and measuring the whole process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """`peak_mb` is the resident memory of the largest single process. Linux only."""

    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


ACTREC = ("-c", "from actrec.cli.main import main; main()")


def measure(*arguments: str | Path) -> Cost:
    """Python with these arguments, such as `ACTREC` and a command."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(output.read()[-2000:])
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
