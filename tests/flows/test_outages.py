"""Kills, reboots, restarts of the Prefect server, other jobs and full disks."""

import errno
import getpass
import os
import signal
import sys
import tempfile
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Crashed, Scheduled

from groundmill import cli
from groundmill.deploy.deployments import deployments_of
from groundmill.deploy.login import published
from groundmill.errors import OutOfTime
from groundmill.settings.training import TrainingSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks import artifacts, run_records
from groundmill.tasks.cluster import Cluster, wait_for_lock
from groundmill.tasks.planning.waves import Budget
from groundmill.tasks.release import ON_RELEASE, trigger_training
from tests.support.coco_sets import write_coco
from tests.support.processes import wait_until
from tests.support.ray_cluster import is_alive
from tests.support.scripted_server import unused_port
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture
def mill(tmp_path):
    return WorkspaceDriver(tmp_path / "workspace", write_coco(tmp_path / "set"), backfill={"settle_s": 0})


def waiting_run(mill, log):
    """A real run that has got as far as waiting for its turn, for as long as the test holds that."""
    with log.open("w") as output:
        process = mill.start("annotate", stderr=output)
    wait_until(lambda: "Waiting" in log.read_text() or process.poll() is not None, "the run to wait")
    assert process.poll() is None, log.read_text()
    return process


def turn_of(mill):
    (mill.folder / "lake").mkdir()
    return wait_for_lock(mill.folder / "lake/.annotating.lock", "")


@pytest.mark.slow
def test_the_temporary_server_has_a_login_and_ends_with_a_killed_run(mill, tmp_path):
    left_by_a_killed_serve = published(mill.folder, f"http://127.0.0.1:{unused_port()}/api", "a:b")
    with left_by_a_killed_serve, turn_of(mill), waiting_run(mill, tmp_path / "log") as process:
        try:
            assert "ERROR" not in (tmp_path / "log").read_text()
            children = psutil.Process(process.pid).children(recursive=True)
            (command,) = [each.cmdline() for each in children if "uvicorn" in each.cmdline()]
            with pytest.raises(urllib.error.HTTPError, match="401"):
                urllib.request.urlopen(f"http://127.0.0.1:{command[command.index('--port') + 1]}/api/admin/version")
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)), "the server to end", timeout_s=60)


@pytest.mark.slow
def test_the_next_run_marks_a_killed_one_as_crashed_and_waits_for_no_models_that_it_does_not_need(
    mill, tmp_path, prefect_url
):
    mill.environment["PREFECT_API_URL"] = prefect_url
    with turn_of(mill), waiting_run(mill, tmp_path / "log") as process:
        process.send_signal(signal.SIGKILL)
    (record,) = (mill.folder / ".groundmill").glob("*.run")
    mill.configure(executor="ray")
    with wait_for_lock(Path(os.environ["TMPDIR"], f"groundmill-ray-{getpass.getuser()}.lock"), ""):
        said = mill.run("annotate", "--backfill", "--max-hours", 0.05).stderr  # a wait would use up all that time
    assert "Episodes: 2 done." in said and mill.sql("SELECT status FROM episodes") == [("done",)] * 2
    with temporary_settings({PREFECT_API_URL: prefect_url}), get_client(sync_client=True) as client:
        assert client.read_flow_run(record.stem).state.is_crashed()


def test_registering_again_frees_a_slot_and_of_the_nights_missed_only_the_last_runs(mill, prefect_url, monkeypatch):
    with temporary_settings({PREFECT_API_URL: prefect_url}), get_client(sync_client=True) as client:
        earlier, today = (deployments_of(Workspace.open(mill.folder))[0] for _ in range(2))
        earlier.concurrency_limit = 1
        nightly = earlier.apply()
        try:
            assert client.read_deployment(nightly).global_concurrency_limit
            assert not client.read_deployment(today.apply()).global_concurrency_limit
            nights = [
                client.create_flow_run_from_deployment(
                    nightly, state=Scheduled(scheduled_time=datetime.now(UTC) + timedelta(days))
                )
                for days in (-2, -1, 1)
            ]
            for night in nights:
                night.auto_scheduled = True
            superseded = []
            for night in nights[:2]:
                monkeypatch.setattr(run_records, "_this_run", lambda night=night: night)
                superseded.append(run_records.is_superseded())
            assert superseded == [True, False]
        finally:
            client.delete_deployment(nightly)


def test_publishing_a_version_whose_training_crashed_says_how_to_go_on(mill, prefect_url, capsys):
    workspace, release = Workspace.open(mill.folder), mill.folder / "lake/releases/small/crashed-version"
    with temporary_settings({PREFECT_API_URL: prefect_url}), get_client(sync_client=True) as client:
        deployment = next(each for each in deployments_of(workspace) if each.name == "on-release").apply()
        try:
            trigger_training(ON_RELEASE, release, workspace, TrainingSettings())
            assert "groundmill train" not in capsys.readouterr().err
            (run,) = (each for each in client.read_flow_runs() if each.deployment_id == deployment)
            client.set_flow_run_state(run.id, Crashed(), force=True)
            trigger_training(ON_RELEASE, release, workspace, TrainingSettings())
            assert "groundmill train small@crashed-version" in capsys.readouterr().err
        finally:
            client.delete_deployment(deployment)


def test_a_server_that_is_down_does_not_end_a_run(monkeypatch):
    attempts = []

    def refused(*arguments):
        attempts.append(arguments)
        raise ConnectionRefusedError

    monkeypatch.setattr(artifacts, "UPDATE_EVERY_S", 0)
    monkeypatch.setattr(artifacts, "create_progress_artifact", lambda *_, **__: "id")
    monkeypatch.setattr(artifacts, "update_progress_artifact", refused)
    progress = artifacts.ProgressArtifact("key", "Annotating", 2)
    progress.advance(1, "3 frames/s"), progress.advance(1, "4 frames/s")
    assert attempts == [("id", 50, "Annotating: 3 frames/s")]


def test_a_job_that_waits_says_for_which(mill, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("ray.init", lambda **_: None)
    monkeypatch.setattr("ray.shutdown", lambda: None)
    with Cluster.of(Workspace.open(mill.folder), models=["lab/detector"]) as first:
        first.start()
        with pytest.raises(OutOfTime), Cluster(budget=Budget(1e-6)) as second:
            second.start()
    said = capsys.readouterr().err
    assert f"process {os.getpid()} " in said and f"in the workspace {mill.folder}, with lab/detector" in said


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "Error writing bytes to file. Detail: [errno 28] No space left on device"),
        RuntimeError("Error while serializing: I/O error: No space left on device (os error 28)"),
    ],
)
def test_a_full_disk_is_named_whichever_library_met_it(mill, monkeypatch, capsys, error):
    def write(**_):
        raise error

    monkeypatch.setattr(cli, "app", write)
    monkeypatch.setattr(sys, "argv", ["groundmill", "release", "1.5m"])
    monkeypatch.chdir(mill.folder)
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert f"{mill.folder}/lake has " in capsys.readouterr().err
