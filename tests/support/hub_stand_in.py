"""As much of the Hugging Face hub as its client needs to read datasets. It counts what it sends."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from huggingface_hub import constants

PAGE = 300
LARGE_SUFFIXES = (".mp4", ".parquet", ".hdf5")  # kept apart from git, and served from another address


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions, self.commits, self.gated, self.sent = {}, {}, set(), []
        self.knows_ranges, self.token, self.card = True, "hf_granted", None

    def publish(self, repository, folder, revision="main"):
        paths = sorted(each for each in folder.rglob("*") if each.is_file())
        files = {p.relative_to(folder).as_posix(): (p, hashlib.sha256(p.read_bytes()).hexdigest()) for p in paths}
        commit = hashlib.sha1(repr((self.url, files)).encode()).hexdigest()
        self.revisions[repository, revision], self.commits[commit] = commit, files

    def take_sent(self):
        """Each reply's path and its size in bytes, since the last call."""
        sent, self.sent = self.sent, []
        return sent


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        route = r"/(api/datasets|datasets|cdn)/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"
        if not (parts := re.fullmatch(route, url.path)):
            return self._send(404)
        area, repository, action, revision, path = (unquote(each or "") for each in parts.groups())
        if (repository, "main") not in hub.revisions:
            return self._send(401, headers={"X-Error-Code": "RepoNotFound"})
        if (commit := hub.revisions.get((repository, revision or "main"), revision)) not in hub.commits:
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "tree":
            return self._list(commit, path, int(parse_qs(url.query).get("cursor", [0])[0]))
        if action != "resolve":
            return self._send(200, json.dumps({"id": repository, "sha": commit, "cardData": hub.card}).encode())
        if area != "cdn" and repository in hub.gated and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self._send(401, headers={"X-Error-Code": "GatedRepo"})
        file, sha256 = hub.commits[commit][path]
        about = {"X-Repo-Commit": commit, "ETag": sha256 if path.endswith(LARGE_SUFFIXES) else sha256[:40]}
        if area != "cdn" and path.endswith(LARGE_SUFFIXES):
            moved = f"{hub.url}/cdn/{repository}/resolve/{commit}/{quote(path)}"
            return self._send(302, headers=about | {"Location": moved, "X-Linked-Size": file.stat().st_size})
        if not (hub.knows_ranges and self.headers["Range"]):
            return self._send(200, file.read_bytes(), about)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with file.open("rb") as opened:
            opened.seek(first)
            span = {"Content-Range": f"bytes {first}-{last}/{file.stat().st_size}"}
            return self._send(206, opened.read(last + 1 - first), about | span)

    do_HEAD = do_GET

    def _list(self, commit, folder, cursor):
        files = [each for each in self.server.commits[commit].items() if not folder or each[0].startswith(f"{folder}/")]
        if not files:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
        entries = []
        for path, (file, sha256) in files[cursor : cursor + PAGE]:
            size = file.stat().st_size
            large = {"lfs": {"oid": sha256, "size": size, "pointerSize": 130}} if path.endswith(LARGE_SUFFIXES) else {}
            entries.append({"type": "file", "path": path, "size": size, "oid": sha256[:40], **large})
        more = {"Link": f'<{self.server.url}{urlsplit(self.path).path}?cursor={cursor + PAGE}>; rel="next"'}
        return self._send(200, json.dumps(entries).encode(), more if files[cursor + PAGE :] else {})

    def _send(self, status, body=b"", headers=None):
        self.server.sent.append((unquote(urlsplit(self.path).path), len(body) * (self.command == "GET")))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def hub_serving(monkeypatch, scratch):
    """Aims the real client at it, in this process and in new ones, with empty caches and no token."""
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        places = {"HF_HUB_CACHE": str(scratch / "hub-cache"), "HF_TOKEN_PATH": str(scratch / "no-token")}
        for name, value in (places | {"ENDPOINT": hub.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}).items():
            monkeypatch.setattr(constants, name, value)
        for name, value in (places | {"HF_ENDPOINT": hub.url, "XDG_CACHE_HOME": str(scratch / "cache")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield hub
        hub.shutdown()
