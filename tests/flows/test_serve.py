"""`groundmill serve`, driven as users drive it: by Prefect's own command and UI."""

import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import answers, wait_until
from tests.support.ray_cluster import is_alive
from tests.support.serving import api, latest_artifacts, run_deployment, serving
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    mill = WorkspaceDriver(
        folder / "workspace", write_lerobot(folder / "discs"), backfill={"cron": "30 3 1 1 *", "settle_s": 0}
    )
    (mill.folder / "1.5m").touch()  # Prefect cuts a deployment's name at the dot if a file has that name
    (mill.folder / ".env").write_text("MINE=1")
    (mill.folder / "recipes").mkdir()
    (mill.folder / "recipes/counts.yaml").write_text("families: [count]")
    with serving(mill):
        yield mill
    assert not answers(f"{mill.url}/api/health")
    assert (mill.folder / ".env").read_text() == "MINE=1"


@pytest.fixture
def page(page, served):
    """Signed in, as Prefect's login form leaves it."""
    page.add_init_script(f"localStorage.setItem('prefect-password', '{served.basic_login}')")
    return page


def deployments(mill):
    return {each["name"]: each for each in api(mill, "deployments/filter")}


@pytest.mark.slow
def test_there_is_a_deployment_for_each_recipe_and_a_scheduled_backfill(served):
    found = deployments(served)
    recipes = {"0.26m", "0.52m-control", "0.52m", "0.8m", "1.1m", "1.5m", "counts"}
    assert set(found) == recipes | {"nightly-backfill", "on-release", "on-demand"}
    assert not any(each["global_concurrency_limit"] for each in found.values())  # a reboot would leave its slot taken
    assert found["1.5m"]["entrypoint"] == "groundmill.flows.build_release.build_release"
    assert [(each["schedule"]["cron"], each["active"]) for each in found["nightly-backfill"]["schedules"]] == [
        ("30 3 1 1 *", True)
    ]


@pytest.mark.slow
def test_the_server_wants_a_login_that_only_its_user_can_read(served):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{served.url}/api/admin/version")
    assert (served.folder / ".env").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_port_in_use_is_named(served):
    assert f"Port {served.port} cannot be used" in served.run_apart("serve", "--port", served.port, status=2).stderr


@pytest.mark.slow
def test_the_deployments_annotate_and_publish_and_leave_artifacts(served):
    for name, parameters in (("annotate/nightly-backfill", {}), ("build-release/1.5m", {"target_samples": 12})):
        run_deployment(served, name, **parameters)
        assert served.sql("SELECT DISTINCT status FROM episodes") == [("done",)]
    audit = served.json("audit", "1.5m")
    assert audit["passed"] and audit["samples"] in (11, 12)  # a yes and a no go together
    artifacts = latest_artifacts(served)
    assert (artifacts["annotation-progress"], artifacts["release-progress"]) == (100, 100)
    summary = artifacts["release-summary"]
    assert audit["version"] in summary and f"{audit['samples']} of 12 samples" in summary


@pytest.mark.slow
def test_the_schedule_fires_and_a_cancel_in_the_ui_leaves_no_process_and_loses_nothing(served, page):
    served.annotate_in_process()
    served.take_log()
    write_lerobot(served.folder.parent / "discs", 3)
    served.configure(executor="ray")
    (hang := Path(f"{served.log_path}.hang")).touch()
    nightly = deployments(served)["nightly-backfill"]["id"]
    (schedule,) = api(served, f"deployments/{nightly}/schedules", [{"schedule": {"cron": "* * * * *"}, "active": True}])
    api(served, f"deployments/{nightly}", {"description": "Changed, so that the scheduler looks at it now."}, "PATCH")
    wait_until(lambda: served.log_path.exists() and "detect" in served.log_path.read_text(), "the schedule to fire")
    api(served, f"deployments/{nightly}/schedules/{schedule['id']}", method="DELETE")
    (run,) = api(served, "flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}})
    assert run["auto_scheduled"] and served.take_log() == ["load Detector", "detect 2"]

    ray = [each for each in psutil.Process(served.pid).children(recursive=True) if "ray" in each.name()]
    page.goto(f"{served.url}/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Cancel").first.click(timeout=90_000)
    page.get_by_role("button", name="Confirm").click()
    wait_until(lambda: api(served, f"flow_runs/{run['id']}", method="GET")["state_type"] == "CANCELLED", "the cancel")
    assert ray
    wait_until(lambda: not any(map(is_alive, ray)), "Ray to end", timeout_s=90)

    hang.unlink()
    served.configure(executor="inline")
    run = api(served, f"deployments/{nightly}/create_flow_run")
    wait_until(lambda: api(served, f"flow_runs/{run['id']}", method="GET")["state_type"] == "COMPLETED", "the next run")
    assert [line for line in served.take_log() if line.startswith("detect")] == ["detect 2"]
    undisturbed = WorkspaceDriver(served.folder.parent / "undisturbed", served.folder.parent / "discs")
    undisturbed.annotate_in_process()
    assert served.sql("FROM objects ORDER BY ALL") == undisturbed.sql("FROM objects ORDER BY ALL")


@pytest.fixture
def deployed(tmp_path, prefect_url):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"), prefect_url=prefect_url)
    mill.configure(backfill={"cron": "30 3 * * *"})
    mill.url = prefect_url.removesuffix("/api")
    assert "no work pool 'team'" in mill.run("deploy", "--work-pool", "team", status=2).stderr
    api(mill, "work_pools/", {"name": "team", "type": "process"})
    try:
        assert "build-release/1.5m" in mill.run("deploy", "--work-pool", "team").stdout.split()
        yield mill
    finally:  # other tests share this server, and would hand their training to it
        for each in api(mill, "deployments/filter"):
            api(mill, f"deployments/{each['id']}", method="DELETE")
        api(mill, "work_pools/team", method="DELETE")


def test_deploy_registers_on_a_work_pool_with_the_backfill_on_its_schedule(deployed):
    found = deployments(deployed)
    assert {each["work_pool_name"] for each in found.values()} == {"team"}
    (schedule,) = found["nightly-backfill"]["schedules"]
    assert (schedule["schedule"]["cron"], schedule["active"]) == ("30 3 * * *", True)
    assert found["nightly-backfill"]["parameters"] == {"workspace": str(deployed.folder), "backfill": True}


@pytest.mark.slow
def test_the_work_pools_worker_then_runs_a_flow(deployed, tmp_path):
    deployed.annotate_in_process()
    api(deployed, f"deployments/{deployments(deployed)['1.5m']['id']}/create_flow_run")
    worker = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "team", "--run-once"]
    subprocess.run(worker, cwd=tmp_path, env=os.environ | deployed.environment, check=True, timeout=400)
    assert deployed.sql("SELECT DISTINCT release FROM qa") == [("1.5m",)]


@pytest.mark.slow
def test_a_release_triggers_one_training_run_for_each_version(served, tmp_path):
    served.annotate_in_process()
    served.configure(training={"model": save_tiny_vlm("idefics3", tmp_path).name, "max_steps": 1})
    served.environment["PREFECT_API_URL"] = f"{served.url}/api"
    for _ in range(2):
        assert "of fine-tune/on-release" in served.run_apart("release", "counts", "--no-annotate", "--gpus", 0).stderr

    def runs():
        on_release = deployments(served)["on-release"]["id"]
        return [each for each in api(served, "flow_runs/filter") if each["deployment_id"] == on_release]

    wait_until(lambda: runs()[0]["state_type"] in ("COMPLETED", "FAILED", "CRASHED"), "the training run")
    ((release, version, steps),), (run,) = served.sql("SELECT release, version, steps FROM trainings"), runs()
    assert (run["state_type"], release, steps) == ("COMPLETED", "counts", 1)
    assert (run["parameters"]["release"], run["parameters"]["gpus"]) == (f"counts@{version}", 0)


@pytest.mark.slow
def test_the_run_form_in_the_ui_has_the_typed_parameters(served, page):
    deployment = deployments(served)["1.5m"]
    properties = deployment["parameter_openapi_schema"]["properties"]
    assert properties["annotate"]["type"] == "boolean"
    assert properties["profile"]["anyOf"][0]["enum"] == ["cpu", "gpu"]
    page.goto(f"{served.url}/deployments/deployment/{deployment['id']}/run")
    for name in ("recipe", "annotate", "target_samples"):
        page.get_by_text(properties[name]["description"]).first.wait_for(timeout=90_000)
