"""Wall time, CPU time and peak memory of a whole command."""

from __future__ import annotations

import subprocess
import sys
from typing import NamedTuple

# A child's peak RSS starts at its parent's, so a small intermediate process measures it.
_MONITOR_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
seconds, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print(f"\\n{seconds} {usage.ru_maxrss * 1024 // 10**6} {cpu_s}", end="")
sys.exit(bool(status))
"""


class CommandCost(NamedTuple):
    seconds: float
    peak_mb: int
    cpu_s: float
    stdout: str


def time_command(*arguments: object) -> CommandCost:
    """Run Python with `arguments`, and exit if it fails."""
    command = [sys.executable, "-c", _MONITOR_SCRIPT, sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"Command failed: {arguments}\n{process.stderr}")
    stdout, _, usage = process.stdout.rpartition("\n")
    seconds, peak_mb, cpu_s = usage.split()
    return CommandCost(float(seconds), int(peak_mb), float(cpu_s), stdout)
