"""Running a `groundmill` command as a user would, and watching what it takes."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_EVERY_S = 1.0


@dataclass(frozen=True)
class Taken:
    seconds: float
    peak_gib: float  # proportional set size, of the command and all that it started
    busy_cores: float  # of the whole machine, on average

    def __str__(self) -> str:
        return f"{self.seconds:,.0f} s, {self.peak_gib:.2f} GiB, {self.busy_cores:.2f} cores busy"


def run_groundmill(workspace: Path, *arguments: object, **environment: str) -> Taken:
    command, started_s, peak_bytes = [sys.executable, "-m", "groundmill", *map(str, arguments)], time.monotonic(), 0
    psutil.cpu_percent()
    with psutil.Popen(command, cwd=workspace, env=os.environ | environment) as process:
        while True:
            try:
                status = process.wait(SAMPLE_EVERY_S)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak_bytes = max(peak_bytes, sum(each.memory_full_info().pss for each in family))
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Taken(time.monotonic() - started_s, peak_bytes / 2**30, psutil.cpu_percent() / 100 * psutil.cpu_count())
