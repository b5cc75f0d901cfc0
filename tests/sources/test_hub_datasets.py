"""A hub id, through the real hub client, against a hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.lerobot_writer import write_lerobot
from tests.support.workspaces import WorkspaceDriver

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, root = unquote(urlsplit(self.path).path), self.server.root
        files = {each.relative_to(root).as_posix(): each for each in root.rglob("*") if each.is_file()}
        relative = path.removeprefix(f"/datasets/lab/discs/resolve/{COMMIT}/")
        status, body = 200, b""
        if path == "/api/datasets/lab/discs":
            body = json.dumps({"id": "lab/discs", "sha": COMMIT}).encode()
        elif path.startswith("/api/datasets/lab/discs/tree/"):
            body = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]).encode()
        elif relative in files:
            body = files[relative].read_bytes()
            self.server.fetched.add(relative)
        else:
            status = 404
        self.send_response(status)
        for name, value in (
            ("Content-Length", len(body)),
            ("X-Repo-Commit", COMMIT),
            ("ETag", hashlib.sha1(body).hexdigest()),
        ):
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.fetched = write_lerobot(tmp_path / "remote", 8), set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def mill_on(hub, tmp_path, **options):
    mill = WorkspaceDriver(tmp_path / "workspace", **options)
    mill.environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "cache")}
    return mill


def test_inspecting_a_hub_dataset_downloads_no_video(hub, tmp_path):
    mill = mill_on(hub, tmp_path)
    assert mill.json("inspect", "lab/discs") == mill.json("inspect", hub.root)
    assert not any(name.endswith(".mp4") for name in hub.fetched)
    assert "neither a folder nor a hub dataset" in mill.run("inspect", "lab/typo", status=2).stderr


def test_annotating_a_hub_dataset_downloads_only_the_episodes_wanted(hub, tmp_path, prefect_url):
    mill = mill_on(hub, tmp_path, prefect_url=prefect_url)
    mill.run("add", "lab/discs", "--max-episodes", 1)
    mill.run("annotate")
    assert [name[-10:] for name in hub.fetched if name.endswith(".mp4")] == ["000000.mp4"]
    assert mill.sql("SELECT dataset, count(*) FROM objects WHERE kept GROUP BY 1") == [("discs", 15)]
