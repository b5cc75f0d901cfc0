"""Stands before an S3 server, counts what that sends, and refuses what AWS would under the rules in a file.

Arguments: the server's port, and a folder for notes.
"""

import json
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        rules, url = json.loads((SCRATCH / "rules").read_text()), urlsplit(self.path)
        key, query = unquote(url.path).lstrip("/").partition("/")[2], parse_qs(url.query)
        region = {"x-amz-bucket-region": rules["region"]}
        if f"/{rules['region']}/s3/" not in self.headers["Authorization"]:
            return self._send(301, {**region, "Content-Length": 0})
        if not (key or query.get("prefix", [""])[0]).startswith(rules["prefix"]) or (key and rules["only_lists"]):
            return self._send(403, {**region, "Content-Length": 0})
        behind = HTTPConnection("127.0.0.1", PORT)
        behind.request(self.command, self.path, headers=dict(self.headers))
        reply = behind.getresponse()
        body, headers = reply.read(), {k: v for k, v in reply.getheaders() if k != "Transfer-Encoding"}
        behind.close()
        return self._send(reply.status, {"Content-Length": len(body)} | headers, body)

    do_HEAD = do_GET

    def _send(self, status, headers, body=b""):
        with (SCRATCH / "sent").open("a") as log:
            print(json.dumps([unquote(urlsplit(self.path).path), len(body)]), file=log)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    PORT, SCRATCH = int(sys.argv[1]), Path(sys.argv[2])
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
