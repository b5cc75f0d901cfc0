"""A vLLM server as a child of this process, on loopback. It cannot outlive its parent."""

import json
import os
import shutil
import socket
import time
from pathlib import Path

import httpx2
import platformdirs

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef
from groundmill.settings.schema import VllmSettings
from groundmill.util.child_process import ChildProcess

HOST = "127.0.0.1"
MEMORY_SHARE = 0.9  # of the actor's share of its GPU
MAX_TOKENS = 16_384  # a 4K frame and a list of its objects. The model's own limit would not fit in memory.
MAX_REQUESTS = 256  # at once. With vLLM's own limit, a hybrid model may find too few cache blocks to start.
LOGS_KEPT = 64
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


def find_vllm(settings: VllmSettings) -> Path:
    """With links followed, to its own environment."""
    if not (found := shutil.which(settings.command)):
        raise BadInput(
            f"The program {settings.command} was not found. Set `vllm.command` to the path of vLLM, or give "
            "`stages.vocabulary` and `stages.verify` the `urls` of a server that you run yourself."
        )
    return Path(found).resolve()


def vllm_command(settings: VllmSettings, model: ModelRef, port: int, gpu_share: float) -> list[str]:
    options = {
        "--served-model-name": model.name,
        "--host": HOST,
        "--port": port,
        "--gpu-memory-utilization": round(MEMORY_SHARE * (gpu_share or 1), 3),
        "--max-model-len": MAX_TOKENS,
        "--max-num-seqs": MAX_REQUESTS,
        "--limit-mm-per-prompt": json.dumps({"image": 1, "video": 0}),
    }
    flags = (str(part) for option in options.items() for part in option)
    return [settings.command, "serve", model.folder(), *flags, *settings.arguments]


class Replica(ChildProcess):
    """Making one returns once the server is healthy, and `stop` once its GPU is free."""

    def __init__(self, settings: VllmSettings, model: ModelRef, gpu_share: float) -> None:
        with socket.create_server((HOST, 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://{HOST}:{port}/v1"
        # Our packages must not shadow those of its own environment, it is no member of our Ray, and it needs no key.
        ours = ("PYTHONPATH", "PYTHONHOME", "RAY_", "VLLM_API_KEY")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        if not environment.get(_KERNEL_SERVER):  # naming a server is asking for its kernels
            environment |= NO_KERNEL_DOWNLOADS
        # It compiles kernels with its environment's own tools.
        environment["PATH"] = f"{find_vllm(settings).parent}:{os.environ.get('PATH', os.defpath)}"
        # Left alone, compiled kernels would go to HOME, which the embedded Ray makes anew for each run.
        cache = platformdirs.user_cache_path("groundmill")
        kernels = {"TRITON_CACHE_DIR": str(cache / "triton"), "FLASHINFER_WORKSPACE_BASE": str(cache / "flashinfer")}
        kernels["VLLM_USE_FLASHINFER_SAMPLER"] = "0"  # it needs nvcc to start, and greedy requests never use it
        command, log_path = vllm_command(settings, model, port, gpu_share), _new_log(cache / "logs", port)
        super().__init__(command, log_path=log_path, env=kernels | environment | _QUIET)
        self.wait_until_healthy("vLLM", lambda: _is_healthy(port), settings.start_timeout_s)


def _new_log(folder: Path, port: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob("vllm-*.log"))[:-LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return folder / f"vllm-{time.strftime('%Y%m%d-%H%M%S')}-{port}.log"


def _is_healthy(port: int) -> bool:
    try:
        return httpx2.get(f"http://{HOST}:{port}/health", trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False
