"""Running a `groundmill` command as a user would, and watching what it takes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Ray's processes are not waited for, so their CPU time is read while they live. Reading memory costs far more.
CPU_EVERY_S, MEMORY_EVERY_S = 0.25, 1.0


@dataclass(frozen=True)
class Taken:
    seconds: float
    cpu_seconds: float  # of the command and all that it started
    peak_gib: float  # proportional set size, of the same
    busy_cores: float  # of the whole machine, on average

    def __str__(self) -> str:
        times = f"{self.seconds:,.0f} s, {self.cpu_seconds:,.0f} CPU-s"
        return f"{times}, {self.peak_gib:.2f} GiB, {self.busy_cores:.2f} cores busy"


def run_groundmill(workspace: Path, *arguments: object, **environment: str) -> Taken:
    return run_python(workspace, "-m", "groundmill", *arguments, **environment)


def run_python(folder: Path, *arguments: object, **environment: str) -> Taken:
    command, started_s = [sys.executable, *map(str, arguments)], time.monotonic()
    cpu_seconds, peak_bytes, memory_read_s = {}, 0, started_s
    psutil.cpu_percent()
    with psutil.Popen(command, cwd=folder, env=os.environ | environment) as process:
        while True:
            try:
                status = process.wait(CPU_EVERY_S)
                break
            except psutil.TimeoutExpired:
                family = [process, *process.children(recursive=True)]
                cpu_seconds |= _of_each(family, lambda each: sum(each.cpu_times()[:2]))
                if time.monotonic() - memory_read_s >= MEMORY_EVERY_S:
                    sizes = _of_each(family, lambda each: each.memory_full_info().pss)
                    peak_bytes, memory_read_s = max(peak_bytes, sum(sizes.values())), time.monotonic()
    if status:
        raise subprocess.CalledProcessError(status, command)
    busy_cores = psutil.cpu_percent() / 100 * psutil.cpu_count()
    return Taken(time.monotonic() - started_s, sum(cpu_seconds.values()), peak_bytes / 2**30, busy_cores)


def _of_each(family: list[psutil.Process], read: Callable[[psutil.Process], float]) -> dict[psutil.Process, float]:
    found = {}
    for each in family:
        with suppress(psutil.Error):  # it has just ended
            found[each] = read(each)
    return found
