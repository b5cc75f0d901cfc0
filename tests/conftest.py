import os
import shutil
import tempfile
from dataclasses import replace

import pytest
from huggingface_hub import constants

import groundmill.tasks  # noqa: F401  (telemetry off, before anything imports Ray or Prefect)
from groundmill.models.vlm import client
from tests.support.processes import REPOSITORY, prefect_server
from tests.support.workspaces import WorkspaceDriver

SHARED_DATA = REPOSITORY.parent / "shared" / "data"


def pytest_collection_modifyitems(items):
    """Slow files first, so that the quick ones fill the gaps between parallel workers."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """No test may reach the developer's own workspace, Prefect server or Ray cluster."""
    with pytest.MonkeyPatch.context() as patch:
        # The lock on the embedded Ray is in TMPDIR. Ray's own sockets need a short path.
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
        patch.setenv("RAY_TMPDIR", "/tmp")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", constants.HF_HOME)
        for name in ("GROUNDMILL_WORKSPACE", "PREFECT_API_URL", "PREFECT_PROFILE", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("PYTHONPATH", str(REPOSITORY))  # so that actors can import the stand-ins
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real recordings and labelled images are not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    """One real server for many tests: a temporary one for each command would double their time."""
    with prefect_server(tmp_path_factory.mktemp("server")) as url:
        yield url
        from prefect.logging.handlers import APILogWorker

        APILogWorker.drain_all()  # or the logs of the last flow in this process would find the server gone


@pytest.fixture
def s3_lake(tmp_path_factory, monkeypatch):
    """The URL of a new lake on a real S3 server, at which the AWS variables point."""
    from tests.support.object_stores import BUCKET, KEY, REGION, SECRET, seaweed_serving

    if not (weed := shutil.which("weed")):
        pytest.skip("no `weed` on PATH: install seaweedfs from conda-forge to test against S3")
    with seaweed_serving(weed, tmp_path_factory.mktemp("empty"), tmp_path_factory.mktemp("seaweed")) as url:
        variables = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "REGION": REGION}
        for name, value in (variables | {"ENDPOINT_URL": url, "ENDPOINT_URL_S3": url}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
        yield f"s3://{BUCKET}/team/lake"


@pytest.fixture
def page():
    """A page in a real browser that can resolve no host name."""
    from playwright.sync_api import sync_playwright

    browser_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser_path is None:
        pytest.skip("no Chromium on PATH")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=[*offline, "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
        )
        yield browser.new_page()
        browser.close()


@pytest.fixture
def index_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder)
    return folder


@pytest.fixture
def mill(tmp_path, monkeypatch):
    """An empty workspace, in which a failed request is sent again at once. Files that need datasets have their own."""
    monkeypatch.setattr(client, "PATIENCE", replace(client.PATIENCE, back_off_s=0))
    return WorkspaceDriver(tmp_path / "workspace")
