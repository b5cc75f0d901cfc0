"""Downloading from a hub mirror that serves a model's files and not their listing."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
SHARDS = {"one.safetensors": b"1", "two.safetensors": b"2"}
FILES = {
    "config.json": b"{}",
    "tokenizer.json": b"{}",
    "model.safetensors.index.json": json.dumps({"weight_map": {name: name for name in SHARDS}}).encode(),
} | SHARDS
SCRIPT = """
import os
from groundmill.errors import BadInput
from groundmill.models.refs import pin
try:
    model = pin("team/model", None, download=True)
    print(model.revision, *sorted(os.listdir(model.folder())))
except BadInput as error:
    print(error)
"""


@pytest.fixture
def mirror():
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            name = self.path.rpartition("/")[2]
            body = FILES.get(name) if "/resolve/" in self.path else None
            self.send_response(400 if name == server.broken else 403 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            if body:
                self.send_header("X-Repo-Commit", COMMIT)
                self.send_header("ETag", hashlib.sha1(name.encode()).hexdigest())
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.broken = [], None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_comes_whole_or_not_at_all_and_then_from_the_cache(mirror, tmp_path):
    def download():
        mirror.asked.clear()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HOME": str(tmp_path)}
        hub |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | hub, text=True)

    for mirror.broken in ("tokenizer.json", "two.safetensors"):
        assert "could not be downloaded" in download()
    mirror.broken = None
    assert download().split() == [COMMIT, *sorted(FILES)]
    assert (download().split()[0], mirror.asked) == (COMMIT, [])
