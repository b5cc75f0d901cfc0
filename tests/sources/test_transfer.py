"""How much of a remote dataset each command fetches, counted by the server. Run with `-s` to see the figures."""

import functools
import shutil

import pytest

from tests.support.hub_stand_in import hub_serving
from tests.support.large_datasets import EPISODES, WRITERS
from tests.support.object_stores import BUCKET, KEY, REGION, SECRET, gateway_before, seaweed_serving
from tests.support.workspaces import WorkspaceDriver

MAX_SHARE = 0.05


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    @functools.cache
    def written(kind):
        WRITERS[kind](folder := root / kind / "set")
        return folder

    root = tmp_path_factory.mktemp("large")
    yield written
    shutil.rmtree(root)


@pytest.fixture
def folder(dataset, kind):
    return dataset(kind)


@pytest.fixture
def hub(folder, monkeypatch, tmp_path):
    with hub_serving(monkeypatch, tmp_path) as server:
        server.publish("lab/set", folder)
        yield "hf://datasets/lab/set", server


@pytest.fixture
def s3(folder, monkeypatch, tmp_path):
    if not (weed := shutil.which("weed")):
        pytest.skip("no `weed` on PATH: install seaweedfs from conda-forge to test against S3")
    (scratch := tmp_path / "seaweed").mkdir()
    with seaweed_serving(weed, folder.parent, scratch) as url, gateway_before(url, tmp_path) as server:
        variables = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": "", "REGION": REGION}
        for name, value in (variables | {"ENDPOINT_URL_S3": server.url}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield f"s3://{BUCKET}/set", server
    shutil.rmtree(scratch)


CASES = [(store, kind, "inline") for store in ("hub", "s3") for kind in WRITERS] + [("hub", "lerobot_v3", "ray")]
QUICK = ("hub", "lerobot_v3", "inline")


@pytest.mark.parametrize(
    ("store", "kind", "executor"), [pytest.param(*each, marks=[pytest.mark.slow] * (each != QUICK)) for each in CASES]
)
def test_a_pilot_and_inspect_fetch_a_twentieth_at_most(request, store, kind, executor, folder, tmp_path, prefect_url):
    url, server = request.getfixturevalue(store)
    total_bytes = sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())
    listed = [{"name": "set", "path": url}]
    mill = WorkspaceDriver(tmp_path / "workspace", prefect_url=prefect_url, executor=executor, datasets=listed)

    def share_fetched_by(*command):
        shutil.rmtree(tmp_path / "cache/groundmill/remote", ignore_errors=True)
        server.take_sent()
        mill.run(*command)
        sizes = [size for _, size in server.take_sent()]
        share = sum(sizes) / total_bytes
        print(f"\n{store} {kind} {total_bytes / 1e6:.0f} MB, {command[0]}: {share:.2%} in {len(sizes)} requests")
        return share

    assert 5 / EPISODES * 0.9 < share_fetched_by("annotate", "--sample", 5) < MAX_SHARE
    assert dict(mill.sql("SELECT status, count(*) FROM episodes GROUP BY 1")) == {"done": 5, "pending": EPISODES - 5}
    assert share_fetched_by("inspect", url) < MAX_SHARE
    assert share_fetched_by("status") < 4 / EPISODES
