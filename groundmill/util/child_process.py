"""Another program, run as a child that cannot outlive this process, even if this one ends by `kill -9`."""

import os
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from groundmill.errors import BadInput, GroundmillError

# Standard input is a pipe from this process: a line dismisses the watcher, and it closes however this process dies.
# The watcher leaves its parent at once, because Ray kills an actor's children when the actor ends.
_WATCH = """exec 3<&0; (read _ <&3 && exit
kill -TERM "$1"; for _ in $(seq "$2"); do kill -0 "$1" || exit; sleep 1; done; kill -KILL "$1") &"""
_LOG_TAIL_BYTES = 3000


def end_with_this_process(pid: int, grace_s: int) -> Callable[[], None]:
    """A negative `pid` is a process group. Call the result once it has ended, since its id may then be used again."""
    command, quiet = ["/bin/sh", "-c", _WATCH, "sh", str(pid), str(grace_s)], subprocess.DEVNULL
    theirs, ours = os.pipe()
    subprocess.run(command, stdin=theirs, stdout=quiet, stderr=quiet, start_new_session=True, check=True)
    os.close(theirs)

    def dismiss() -> None:
        with suppress(BrokenPipeError), os.fdopen(ours, "wb", buffering=0) as pipe:
            pipe.write(b"\n")

    return dismiss


class ChildProcess:
    """In a session of its own, so that Ctrl-C reaches only this process, and the child's children end with it."""

    def __init__(
        self, command: Sequence[str], *, grace_s: int = 5, log_path: Path | None = None, **options: Any
    ) -> None:
        """`options` are `Popen`'s; by default its output goes to a log. It is killed `grace_s` after SIGTERM."""
        # A file, since a pipe that nobody reads would fill up and block.
        self._log = log_path.open("w+b") if log_path else tempfile.TemporaryFile()  # noqa: SIM115
        self._log_name = f"Its log, {log_path}," if log_path else "Its log"
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        try:
            self.process: Any = subprocess.Popen(command, start_new_session=True, **streams | options)
        except OSError as error:
            self._log.close()
            raise BadInput(f"{command[0]} cannot be run ({error.strerror}).") from error
        dismiss = end_with_this_process(-self.process.pid, grace_s)
        # Returns once it has ended. It is also called when this object is dropped.
        self.stop = weakref.finalize(self, _stop, self.process, self._log, grace_s, dismiss)

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def log_tail(self) -> str:
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="backslashreplace").strip()

    def wait_until_healthy(self, name: str, is_healthy: Callable[[], bool], timeout_s: float) -> None:
        """Stops it, and raises with the end of its log, if it exits or the time runs out first."""
        deadline_s = time.monotonic() + timeout_s
        try:
            while self.is_running and time.monotonic() < deadline_s:
                if is_healthy():
                    return
                time.sleep(0.5)
            status, tail = self.process.poll(), self.log_tail()
            fault = f"was not healthy after {timeout_s:g} s" if status is None else f"exited with status {status}"
            raise GroundmillError(f"{name} {fault}." + (f" {self._log_name} ends:\n{tail}" if tail else ""))
        except BaseException:
            self.stop()
            raise


def _stop(process: Any, log: IO[bytes], grace_s: int, dismiss_watcher: Callable[[], None]) -> None:
    with suppress(BrokenPipeError), log, process:  # which closes the pipes, and waits
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, ending)
                process.wait(grace_s)
        dismiss_watcher()
