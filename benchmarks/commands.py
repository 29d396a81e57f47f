"""Running a command in a new process, for the benchmarks that time a first run."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed(*arguments: object, **environment: object) -> tuple[float, int]:
    """Run `slide2pixel`, and return its seconds and its peak memory in MB."""
    command = [Path(sys.executable).with_name("slide2pixel"), *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    began, quiet = time.monotonic(), subprocess.DEVNULL
    with subprocess.Popen(command, env=variables, stdout=quiet, stderr=quiet) as process:
        *_, usage = os.wait4(process.pid, 0)
    return time.monotonic() - began, usage.ru_maxrss >> 10
