"""With this folder on PYTHONPATH, every Python process notes its CPU time in models and in stages, in $CPU_CLOCK_FILE.

Time in a model is time in a torch module's call. Resizing images, and loading weights, are not.
"""

import os
import sys
import time
from importlib.machinery import PathFinder
from pathlib import Path

# By module: what it is called in the file, the class and the method to time, and what to name each call.
CLOCKS = {
    "torch.nn.modules.module": ("model", "Module", "__call__", lambda module: type(module).__name__),
    "groundmill.tasks.executors.stage_worker": ("stage", "StageWorker", "run", lambda worker: worker.name),
}


def add_clock(module, kind, class_name, method_name, name_of):
    owner, is_running = getattr(module, class_name), False
    method = getattr(owner, method_name)

    def clocked(self, *arguments, **options):
        nonlocal is_running
        if is_running:
            return method(self, *arguments, **options)
        is_running, started_s = True, time.process_time()
        try:
            return method(self, *arguments, **options)
        finally:
            is_running, seconds = False, time.process_time() - started_s
            with Path(os.environ["CPU_CLOCK_FILE"]).open("a", encoding="utf-8") as file:  # at once: actors get killed
                file.write(f"{kind}\t{name_of(self)}\t{seconds}\n")

    setattr(owner, method_name, clocked)


class ClockAfterImport:
    """Importing them here would add torch's import to processes that never need it."""

    def find_spec(self, name, path, target=None):
        if name not in CLOCKS:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_clock(module):
            execute(module)
            add_clock(module, *CLOCKS[name])

        spec.loader.exec_module = execute_and_clock
        return spec


sys.meta_path.insert(0, ClockAfterImport())
