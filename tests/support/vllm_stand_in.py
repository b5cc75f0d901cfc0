"""Takes `vllm serve`'s arguments, and runs `transformers serve` in its place, with a child as vLLM's engine is."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("verb", "folder", "--served-model-name", "--host", "--port"):
    parser.add_argument(name)
given, _ = parser.parse_known_args()
engine = subprocess.Popen(["sleep", "600"])
with Path(os.environ["STAND_IN_LOG"]).open("a") as log:
    print("vllm", os.getpid(), engine.pid, file=log)
os.chdir(tempfile.mkdtemp())
if not (name := Path(given.served_model_name)).is_absolute():  # it serves a model only under its folder's name
    name.parent.mkdir(exist_ok=True)
    name.symlink_to(given.folder)
command = ["-m", "transformers.cli.transformers", "serve", name, "--host", given.host, "--port", given.port]
os.execv(sys.executable, [sys.executable, *command, "--device", "cpu", "--dtype", "float32"])
