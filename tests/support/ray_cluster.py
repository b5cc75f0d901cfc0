"""A real Ray cluster of a head and a second node, with token authentication, that talks only to loopback."""

import os
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.processes import wait_until
from tests.support.scripted_server import unused_port

OWN_MOUNTS = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
# `ray start --address` wants clusters turned on, and Ray would then trade 127.0.0.1 for the machine's outward address.
# So they are on for this command alone, which is told its address, and stay off for the processes that it starts.
_RAY_ON_LOOPBACK = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
ray_constants.ENABLE_RAY_CLUSTER = True
main()
"""


def can_hide_folders():
    with suppress(FileNotFoundError):
        return (
            subprocess.run([*OWN_MOUNTS, "mount", "-t", "tmpfs", "none", "/mnt"], capture_output=True).returncode == 0
        )
    return False


def _hiding(folders, scratch):
    """A command prefix under which they are empty. The environment stays, even if it lies in one of them."""
    (kept := scratch / "environment").mkdir(exist_ok=True)
    steps = [["mount", "--bind", sys.prefix, kept], *(["mount", "-t", "tmpfs", "none", each] for each in folders)]
    steps += [["mkdir", "-p", sys.prefix], ["mount", "--bind", kept, sys.prefix]]
    return [*OWN_MOUNTS, "sh", "-c", " && ".join([*(shlex.join(map(str, each)) for each in steps), 'exec "$@"']), "sh"]


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_tree(pid):
    processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, processes)), "the processes to die")


class RayCluster:
    def __init__(self, scratch, environment):
        self.scratch, self.address = scratch, f"127.0.0.1:{unused_port()}"
        self.head = self.node = None
        # What a driver needs to join it.
        self.variables = {
            "RAY_ADDRESS": self.address,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self.variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        quick = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}
        own = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "HF_HOME", "XDG_CACHE_HOME")
        }
        self._environment = own | self.variables | quick | {"HF_HUB_OFFLINE": "1"} | environment

    def start(self, name, *options, hidden=()):
        """Without that file in its HOME, Ray asks cloud metadata addresses which provider it is on."""
        (home := self.scratch / name).mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        command = [sys.executable, "-c", _RAY_ON_LOOPBACK, "start", "--block", *options, "--node-ip-address=127.0.0.1"]
        command += ["--object-store-memory=200000000", "--min-worker-port=0", "--max-worker-port=0"]
        command += [f"--{port}-port={unused_port()}" for port in ("dashboard-agent-listen", "metrics-export")]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [*(_hiding(hidden, self.scratch) if hidden else ()), *command],
                cwd=home,
                env=self._environment | {"HOME": str(home), "PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: "block forever" in (home / "log").read_text() or process.poll() is not None, name)
        assert process.poll() is None, (home / "log").read_text()
        return process

    def start_node(self, *options, hidden=()):
        self.node = self.start("node", f"--address={self.address}", *options, hidden=hidden)

    def kill_node(self):
        kill_tree(self.node.pid)
        self.node.wait()

    def actors(self):
        found = []
        for process in (each for node in (self.head, self.node) for each in psutil.Process(node.pid).children(True)):
            with suppress(psutil.Error, IndexError):
                found += (
                    [process] if process.cmdline()[0].startswith("ray::") and "Worker" in process.cmdline()[0] else []
                )
        return found


@contextmanager
def ray_head(cpus, **environment):
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        cluster = RayCluster(Path(scratch), environment)
        port = cluster.address.partition(":")[2]
        try:
            options = ["--head", f"--port={port}", f"--num-cpus={cpus}", "--num-gpus=0", f"--temp-dir={scratch}/ray"]
            cluster.head = cluster.start("head", *options, "--include-dashboard=false")
            yield cluster
        finally:
            for process in filter(None, (cluster.node, cluster.head)):
                if process.poll() is None:
                    kill_tree(process.pid)
                process.wait()
