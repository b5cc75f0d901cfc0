"""Ray: the cluster at RAY_ADDRESS, or an embedded one that talks only to this machine."""

import getpass
import logging
import math
import os
import secrets
import shutil
import site
import socket
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock, Timeout

import groundmill
from groundmill.errors import BadInput, OutOfTime, one_line
from groundmill.models.refs import ModelRef
from groundmill.settings.workspace import Workspace
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.sizing import Node
from groundmill.tasks.planning.waves import Budget
from groundmill.util.progress import log

STORE_BYTES_PER_CORE = 64 * 2**20  # for a release's batches; what does not fit spills to disk
MAX_STORE_BYTES = 2 * 2**30  # the most that Ray takes on macOS
_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}
# One for the process, because Ray remembers the first that it reads.
_AUTH_TOKEN = secrets.token_hex(32)


@contextmanager
def wait_for_lock(lock_path: Path, who_has_it: str, budget: Budget | None = None, purpose: str = "") -> Iterator[None]:
    """Leaves a note of who this is, and of its `purpose`, for any job that has to wait."""
    lock, note = FileLock(lock_path), lock_path.with_suffix(".holder")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with suppress(OSError):
            who_has_it += f" It is {note.read_text('utf-8')}."
        log(f"{who_has_it} Waiting for it to finish.")
        try:
            lock.acquire(timeout=max(0, budget.left_s) if budget and math.isfinite(budget.left_s) else -1)
        except Timeout:
            raise OutOfTime(who_has_it) from None
    try:
        with suppress(OSError):
            note.unlink(missing_ok=True)
            with note.open("x", encoding="utf-8", errors="backslashreplace") as file:  # never through another's link
                file.write(", ".join(filter(None, [_this_job(), purpose])))
        yield
    finally:
        with suppress(OSError):
            note.unlink()
        lock.release()


@contextmanager
def _with_variables(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _this_job() -> str:
    context = sys.modules.get("prefect.context")  # not imported for this, since `audit` runs without Prefect
    run = context and context.FlowRunContext.get()
    name = f"the {run.flow.name} run {run.flow_run.name!r}, " if run and run.flow and run.flow_run else ""
    return f"{name}process {os.getpid()} on {socket.gethostname()}, since {time.strftime('%Y-%m-%d %H:%M')}"


class Cluster(ExitStack):
    """Starts on first use, so that a run with nothing to do starts no Ray. Leaving it stops Ray."""

    def __init__(
        self, modules: Sequence[str] = (), budget: Budget | None = None, *, runs_models: bool = True, purpose: str = ""
    ) -> None:
        super().__init__()
        self._modules, self._budget, self._runs_models, self._purpose = modules, budget, runs_models, purpose
        self._has_model: set[tuple[ModelRef, str]] = set()  # with a node's id

    @classmethod
    def of(
        cls, workspace: Workspace, budget: Budget | None = None, *, runs_models: bool = True, models: Iterable[str] = ()
    ) -> Self:
        names = ", ".join(dict.fromkeys(models))
        purpose = f"in the workspace {workspace.folder}" + (f", with {names}" if names else "")
        modules = [workspace.resolve(each) for each in workspace.settings.cluster.modules]
        return cls(modules, budget, runs_models=runs_models, purpose=purpose)

    def start(self) -> None:
        import ray

        if ray.is_initialized():
            return
        # Ray reports a dead worker on standard output, which is kept for results.
        self.enter_context(redirect_stdout(sys.stderr))
        if address := cluster_address():
            code = {"py_modules": [self._own_code(), *self._modules]}
            try:
                ray.init(address=address, runtime_env=code, **_QUIET)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                problem = f"The Ray cluster at RAY_ADDRESS={address} cannot be joined: {one_line(error)}"
                raise BadInput(problem) from error
        else:
            # Two embedded Rays would each believe that they have every GPU.
            if self._runs_models:
                lock = Path(tempfile.gettempdir(), f"groundmill-ray-{getpass.getuser()}.lock")
                busy = "Another groundmill job is using this machine's models."
                self.enter_context(wait_for_lock(lock, busy, self._budget, self._purpose))
            with _with_variables(self._private_home()):
                ray.init(address="local", object_store_memory=self._store_bytes(), include_dashboard=False, **_QUIET)
        self.callback(ray.shutdown)

    def _store_bytes(self) -> int | None:
        """Ray's allocator wanders over all the store that it has, and pages that it has touched stay in memory."""
        return None if self._runs_models else min(STORE_BYTES_PER_CORE * max(os.cpu_count() or 1, 2), MAX_STORE_BYTES)

    def nodes_for(self, models: Iterable[ModelRef]) -> list[Node]:
        """Those that have the models' weights, once they have been sent."""
        from groundmill.tasks.executors.nodes import cluster_nodes, send_model

        nodes = cluster_nodes()
        for model in models if cluster_address() else ():
            unasked = [node for node in nodes if node.cpus and (model, node.node_id) not in self._has_model]
            self._has_model |= {(model, node.node_id) for node in send_model(model, unasked)}
            nodes = [node for node in nodes if not node.cpus or (model, node.node_id) in self._has_model]
        return nodes

    def _own_code(self) -> str:
        """Nodes run the driver's groundmill, whichever they have installed. A copy, with its links followed."""
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="groundmill-code-"))
        # Nodes run nothing of deploy/, and people keep their secrets there.
        unneeded = shutil.ignore_patterns("__pycache__", "demo_data", "deploy", ".*", "*.env")
        return str(shutil.copytree(Path(groundmill.__file__).parent, Path(scratch, "groundmill"), ignore=unneeded))

    def _private_home(self) -> dict[str, str]:
        """Unless it finds this file in HOME, Ray's head asks cloud metadata addresses which provider it is on."""
        from huggingface_hub import constants

        home = self.enter_context(tempfile.TemporaryDirectory(prefix="groundmill-ray-home-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir(mode=0o700)
        token = Path(home, ".ray", "auth_token")
        token.touch(mode=0o600)
        token.write_text(_AUTH_TOKEN)
        # Workers inherit that HOME, so tell them where the real one keeps what they need.
        caches = {"HF_HOME": constants.HF_HOME, "XDG_CACHE_HOME": str(platformdirs.user_cache_path())}
        return {"HOME": home, "PYTHONUSERBASE": site.getuserbase(), **caches}
