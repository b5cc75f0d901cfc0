"""Object stores on the loopback address: a real S3 server, and a mock of Google's."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from tests.support.processes import wait_until
from tests.support.scripted_server import unused_port

BUCKET, KEY, SECRET, REGION = "robots", "test-key", "test-secret", "us-east-1"


@contextmanager
def seaweed_serving(weed, folder, scratch):
    """Yields the address of a server whose one bucket holds `folder`."""
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (scratch / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": unused_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "s3.port.iceberg": 0}
    options |= {"dir": scratch, "s3.config": scratch / "s3.json", "volume.max": 32, "master.volumeSizeLimitMB": 16}
    options |= {"master.peers": "none", "filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    store = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=url, allow_bucket_creation=True
    )

    def filled():
        assert server.poll() is None, (scratch / "log").read_text()[-2000:]
        try:
            store.create_dir(BUCKET)
            for path in filter(lambda each: each.is_file(), folder.rglob("*")):
                with store.open_output_stream(f"{BUCKET}/{path.relative_to(folder)}") as remote:
                    remote.write(path.read_bytes())
        except OSError:
            return False
        return True

    with (scratch / "log").open("w") as log, subprocess.Popen(command, cwd=scratch, stderr=log, stdout=log) as server:
        try:
            wait_until(filled, "the S3 server", timeout_s=90)
            yield url
        finally:
            server.kill()
            for name, port in ports.items():  # it keeps these outside its own folder
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


class GoogleMock:
    def __init__(self, port, scratch):
        self.port, self._scratch = port, scratch
        self.answer_with(200)

    def answer_with(self, status):
        (self._scratch / "status").write_text(str(status))

    def take_requests(self):
        """Each one's Range header, or a dash."""
        requests = (self._scratch / "requests").read_text().split()
        (self._scratch / "requests").write_text("")
        return requests


@contextmanager
def google_serving(folder, scratch):
    """In a process of its own, because pyarrow holds the interpreter's lock during some requests."""
    command = [sys.executable, Path(__file__).with_name("google_storage_mock.py"), folder, scratch]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield GoogleMock(int(server.stdout.readline()), scratch)
        finally:
            server.kill()


class Gateway:
    def __init__(self, port, scratch):
        self.url, self._scratch = f"http://127.0.0.1:{port}", scratch
        (scratch / "sent").touch()
        self.set_rules()

    def set_rules(self, region=REGION, prefix="", only_lists=False):
        """The bucket's region, and what the key may do."""
        (self._scratch / "rules").write_text(json.dumps({"region": region, "prefix": prefix, "only_lists": only_lists}))

    def take_sent(self):
        """Each reply's path and its size in bytes, since the last call."""
        lines = (self._scratch / "sent").read_text().splitlines()
        (self._scratch / "sent").write_text("")
        return [tuple(json.loads(line)) for line in lines]


@contextmanager
def gateway_before(s3_url, scratch):
    command = [sys.executable, Path(__file__).with_name("s3_gateway.py"), s3_url.rpartition(":")[2], scratch]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield Gateway(int(server.stdout.readline()), scratch)
        finally:
            server.kill()
