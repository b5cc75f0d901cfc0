"""As much of Google Cloud Storage's JSON API as reading needs. Arguments: the bucket's folder, and one for notes."""

import json
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, folder = dict(parse_qsl(url.query)), FOLDER
        bucket, _, rest = url.path.partition("/b/")[2].partition("/")
        name = unquote(rest.removeprefix("o/"))
        with (SCRATCH / "requests").open("a") as log:
            print(self.headers.get("Range", "-"), file=log)
        status = int((SCRATCH / "status").read_text())
        if status != 200 or bucket != FOLDER.name:
            return self._refuse(status if bucket == FOLDER.name else 404)
        if rest == "o":
            names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
            return self._send(200, {"items": [self._about(n) for n in names if n.startswith(query.get("prefix", ""))]})
        if not (folder / name).is_file():
            return self._refuse(404)
        if query.get("alt") != "media":
            return self._send(200, self._about(name))
        content = (folder / name).read_bytes()
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = content[int(first) : int(last or len(content)) + 1]
        return self._send(206, part, {"Content-Range": f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"})

    def _about(self, name):
        size = (FOLDER / name).stat().st_size
        return {
            "bucket": FOLDER.name,
            "name": name,
            "size": str(size),
            "generation": "1",
            "updated": "2025-01-01T00:00:00Z",
        }

    def _refuse(self, status):
        self._send(status, {"error": {"code": status, "message": self.responses[status][0]}})

    def _send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    FOLDER, SCRATCH = map(Path, sys.argv[1:])
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
