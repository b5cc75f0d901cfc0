"""The `groundmill` command, in this process: a new interpreter spends seconds on imports."""

import logging
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from unittest import mock

from groundmill.cli import main

# The starts of variables that only a new process heeds.
READ_ON_IMPORT = ("HF_", "PYTHON", "RAY_")


def run_in_process(arguments, folder, environment):
    """Through the real `main`. A flow needs PREFECT_API_URL, since a temporary server would outlive the command."""
    from prefect.context import root_settings_context

    for handler in logging.getLogger().handlers:  # the command silences it by a variable, before Prefect is imported
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(2))
        stack.enter_context(chdir(folder))
        stack.enter_context(mock.patch.dict(os.environ, environment, PREFECT_SERVER_EPHEMERAL_ENABLED="false"))
        stack.enter_context(mock.patch.object(sys, "argv", ["groundmill", *map(str, arguments)]))
        with root_settings_context(), redirect_stdout(stdout), redirect_stderr(stderr):
            try:
                status = main() or 0
            except SystemExit as error:
                status = error.code
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())
