"""The client and `eval` against a real OpenAI-compatible server on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from groundmill.errors import BadInput
from groundmill.evaluation.harness.options import Protocol
from groundmill.models.refs import pin
from groundmill.models.vlm import TOP_TOKENS, Request
from groundmill.models.vlm.client import ServerPool, check_server
from tests.support.evaluations import evaluate
from tests.support.scripted_server import unused_port
from tests.support.workspaces import WorkspaceDriver

_UNSPLIT = {"do_image_splitting": False, "size": {"longest_edge": 512}}


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    """`transformers serve` on SmolVLM, with image splitting off so that a request takes seconds."""
    folder = tmp_path_factory.mktemp("smolvlm")
    for path in Path(pin("HuggingFaceTB/SmolVLM-256M-Instruct", None, download=True).folder()).iterdir():
        if path.name == "preprocessor_config.json":
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | _UNSPLIT))
        else:
            (folder / path.name).symlink_to(path.resolve())
    port, log_path = unused_port(), tmp_path_factory.mktemp("served") / "server.log"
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


@pytest.mark.slow
def test_against_a_real_server(real_server):
    model_name, url = real_server
    red = (Image.new("RGB", (48, 32), (255, 0, 0)),)
    prompts = [
        Request(red, "What colour is this image? Answer in one word.", 12, top_tokens=TOP_TOKENS),
        Request(red, "Describe this image in detail.", 2, top_tokens=TOP_TOKENS, json_schema={"type": "string"}),
    ]
    whole, cut = ServerPool(model_name, [url], 2, None).respond(prompts)
    assert whole.finished
    assert "red" in whole.text.lower()
    assert not cut.finished
    with pytest.raises(BadInput, match="does not serve"):
        check_server("Qwen/Qwen3.5-9B", [url], None)


@pytest.mark.slow
def test_smolvlm_replies_the_same_in_process_and_behind_a_server(tmp_path, real_server, shared_data):
    name, url = real_server
    mill, benchmarks = WorkspaceDriver(tmp_path / "workspace"), {"roboafford": shared_data / "benchmarks/roboafford"}
    for model in ({"name": name}, {"name": f"openai:{name}", "url": url}):
        evaluate(
            mill.folder, benchmarks, model=model, protocol=Protocol(temperature=0, limit=3, max_tokens=24), batch_size=1
        )
    pairs = mill.sql("SELECT list(reply) FROM replies GROUP BY question_id")
    assert [len(replies) for (replies,) in pairs] == [2, 2, 2]
    assert all(ours and ours == theirs for ((ours, theirs),) in pairs)
