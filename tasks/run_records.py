"""Keeping Prefect's list of runs true after an outage. It cannot tell a run that died from one that is busy."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from groundmill.settings.workspace import private_folder
from groundmill.util.progress import log

_DIED = "Its process ended without a word: it was killed, or the machine went down. What it committed is kept."


def _this_run() -> Any:
    return (context := FlowRunContext.get()) and context.flow_run


def _between_records(workspace_folder: Path) -> FileLock:
    """Or a record could be seen after it is made and before it is locked."""
    return FileLock(private_folder(workspace_folder) / "runs.lock")


@contextmanager
def recorded_run(workspace_folder: Path) -> Iterator[None]:
    """Keeps a file locked for as long as the current flow run lives."""
    if not (run := _this_run()):
        yield
        return
    mark_dead_runs(workspace_folder)
    path = private_folder(workspace_folder) / f"{run.id}.run"
    with _between_records(workspace_folder):
        fcntl.flock(record := path.open("a+"), fcntl.LOCK_SH)
    with record:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def mark_dead_runs(workspace_folder: Path) -> None:
    with _between_records(workspace_folder):
        for path in private_folder(workspace_folder).glob("[!.]*.run"):
            # Alive, just ended, or known to another server.
            with suppress(BlockingIOError, FileNotFoundError, ObjectNotFound), path.open("r+") as record:
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if path.exists():
                    _mark_crashed(UUID(path.stem))
                    path.unlink()


def _mark_crashed(run_id: UUID) -> None:
    with get_client(sync_client=True) as client:
        if (run := client.read_flow_run(run_id)).state and not run.state.is_final():
            client.set_flow_run_state(run_id, Crashed(message=_DIED), force=True)
            log(f"The run {run.name!r} died, and is marked as crashed.")


def is_superseded() -> bool:
    """Whether this is a scheduled run, and a later one is due too. Prefect starts every night that it missed."""
    if not ((run := _this_run()) and run.auto_scheduled):
        return False
    due = {
        "deployment_id": {"any_": [run.deployment_id]},
        "expected_start_time": {"after_": run.expected_start_time, "before_": datetime.now(UTC)},
        "state": {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}},
    }
    with get_client(sync_client=True) as client:
        others = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(due))
    alike = (each for each in others if each.parameters == run.parameters)
    return any(each.expected_start_time > run.expected_start_time for each in alike)
