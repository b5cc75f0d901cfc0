"""A real OpenAI-compatible server on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from groundmill.errors import BadInput
from groundmill.models.refs import pin
from groundmill.models.vlm.client import check_server
from tests.support.scripted_server import unused_port

_UNSPLIT = {"do_image_splitting": False, "size": {"longest_edge": 512}}


@pytest.fixture
def real_server(tmp_path):
    """`transformers serve` on SmolVLM, with image splitting off so that a request takes seconds."""
    folder = tmp_path / "smolvlm"
    folder.mkdir()
    for path in Path(pin("HuggingFaceTB/SmolVLM-256M-Instruct", None, download=True).folder()).iterdir():
        if path.name == "preprocessor_config.json":
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | _UNSPLIT))
        else:
            (folder / path.name).symlink_to(path.resolve())
    port, log_path = unused_port(), tmp_path / "server.log"
    url = f"http://127.0.0.1:{port}/v1"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(folder)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    offline = dict.fromkeys(["HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"], "1")
    with log_path.open("w") as log:
        process = subprocess.Popen(command, env=os.environ | offline, stdout=log, stderr=log)
    try:
        deadline_s = time.monotonic() + 240
        while True:
            try:
                check_server(str(folder), [url], None)
                break
            except BadInput as error:
                assert process.poll() is None and time.monotonic() < deadline_s, f"{error}\n{log_path.read_text()}"
                time.sleep(1)
        yield str(folder), url
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
