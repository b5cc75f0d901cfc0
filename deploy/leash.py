"""Ending a child process when this one ends, even by `kill -9`."""

import atexit
import subprocess

# Standard input is a pipe from this process, which closes however it dies.
_WATCH = 'read _; kill -TERM "$1"; for _ in $(seq 20); do kill -0 "$1" || exit; sleep 1; done; kill -KILL "$1"'


def end_with_this_process(child: subprocess.Popen[bytes]) -> None:
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCH, "sh", str(child.pid)]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)

    def release() -> None:
        if child.poll() is not None:  # its id may be another process's by now
            watcher.kill()

    atexit.register(release)  # which also keeps the pipe open
