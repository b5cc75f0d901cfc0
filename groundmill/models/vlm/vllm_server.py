"""A vLLM server as a child of this process, on loopback. It cannot outlive its parent."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2

from groundmill.errors import GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.settings.operating import VllmSettings

HOST = "127.0.0.1"
MEMORY_SHARE = 0.9  # of the actor's share of its GPU
MAX_TOKENS = 16_384  # a 4K frame and a list of its objects. The model's own limit would not fit in memory.
# Standard input is a pipe from the parent, which closes however the parent dies. The watcher then ends the whole group.
_ON_A_LEASH = 'exec 3<&0; (trap "" TERM; read _ <&3; kill -TERM 0; sleep 5; kill -KILL 0) & exec "$@" </dev/null 3<&-'
_QUIET = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": HOST,
    "GLOO_SOCKET_IFNAME": "lo",
}
# vLLM asks NVIDIA's server whether it is there, and FlashInfer fetches kernels from it. A `file:` address fails that
# check without a connection, and vLLM then does without those kernels.
_KERNEL_SERVER = "FLASHINFER_CUBINS_REPOSITORY"
NO_KERNEL_DOWNLOADS = {_KERNEL_SERVER: "file:///nonexistent/", "FLASHINFER_NO_DOWNLOAD": "1"}


def vllm_command(settings: VllmSettings, model: ModelRef, port: int, gpu_share: float) -> list[str]:
    options = {
        "--served-model-name": model.name,
        "--host": HOST,
        "--port": port,
        "--gpu-memory-utilization": round(MEMORY_SHARE * (gpu_share or 1), 3),
        "--max-model-len": MAX_TOKENS,
        "--limit-mm-per-prompt": json.dumps({"image": 1, "video": 0}),
    }
    flags = (str(part) for option in options.items() for part in option)
    return [settings.command, "serve", model.folder(), *flags, *settings.arguments]


class Replica:
    """Making one returns once the server is healthy."""

    def __init__(self, settings: VllmSettings, model: ModelRef, gpu_share: float) -> None:
        with socket.create_server((HOST, 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://{HOST}:{port}/v1"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `stop`)
        # Our packages must not shadow those of its own environment, it is no member of our Ray, and it needs no key.
        ours = ("PYTHONPATH", "PYTHONHOME", "RAY_", "VLLM_API_KEY")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        if not environment.get(_KERNEL_SERVER):  # naming a server is asking for its kernels
            environment |= NO_KERNEL_DOWNLOADS
        if "/" in settings.command:  # it compiles kernels with its environment's own tools
            environment["PATH"] = f"{Path(settings.command).parent}:{os.environ.get('PATH', os.defpath)}"
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_A_LEASH, "sh", *vllm_command(settings, model, port, gpu_share)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=environment | _QUIET,
            start_new_session=True,
        )
        try:
            self._wait_until_healthy(f"http://{HOST}:{port}/health", settings.start_timeout_s)
        except BaseException:
            self.stop()
            raise

    def _wait_until_healthy(self, url: str, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        with httpx2.Client(trust_env=False) as client:
            while self._process.poll() is None and time.monotonic() < deadline_s:
                with suppress(httpx2.TransportError):
                    if client.get(url).status_code == 200:
                        return
                time.sleep(0.5)
        status = self._process.poll()
        fault = f"was not healthy after {timeout_s:g} s" if status is None else f"exited with status {status}"
        size = os.fstat(self._log.fileno()).st_size
        last_lines = os.pread(self._log.fileno(), 3000, max(0, size - 3000)).decode(errors="backslashreplace")
        raise GroundmillError(f"vLLM {fault}. Its log ends:\n{last_lines.strip()}")

    @property
    def has_died(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        """Returns once its GPU is free."""
        assert self._process.stdin
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()
