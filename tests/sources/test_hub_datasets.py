"""A hub id, through the real hub client, against a hub on loopback."""

import pickle
import shutil

import pytest
from huggingface_hub import snapshot_download

from groundmill.cli.options import dataset_from
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import as_found, open_source
from groundmill.sources.files.locations import locate, open_files
from tests.support.hub_stand_in import hub_serving
from tests.support.lerobot_writer import CAMERAS, identify, write_lerobot
from tests.support.workspaces import WorkspaceDriver

DISCS = "hf://datasets/lab/discs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    write_lerobot(root / "old", 2)
    write_lerobot(root / "sets/café #1", 3, "v3.0", cameras=CAMERAS)
    return root


@pytest.fixture
def hub(folder, monkeypatch, tmp_path):
    with hub_serving(monkeypatch, tmp_path) as hub:
        hub.publish("lab/discs", folder / "sets/café #1")
        hub.publish("lab/discs", folder / "old", "v2.1")
        hub.publish("lab/discs", folder, "refs/pr/3")
        hub.publish("lab/all", folder)
        yield hub


def source_at(path):
    return open_source(DatasetSettings(name="discs", path=locate(str(path))))


def videos_sent(hub):
    return {path.rpartition("/")[2] for path, size in hub.take_sent() if size and path.endswith(".mp4")}


@pytest.mark.parametrize(
    ("typed", "inside", "name"),
    [
        ("lab/discs", "sets/café #1", "discs"),
        ("lab/discs@v2.1", "old", "discs"),
        (f"{DISCS}@v2.1/", "old", "discs"),
        (f"{DISCS}@refs/pr/3/old", "old", "old"),
        ("hf://datasets/lab/all/sets/café #1", "sets/café #1", None),
    ],
)
def test_a_revision_or_folder_reads_as_its_local_copy(hub, folder, typed, inside, name):
    local, remote = source_at(folder / inside), pickle.loads(pickle.dumps(source_at(typed)))
    assert (remote.format, remote.episodes(), remote.location) == (local.format, local.episodes(), locate(typed))
    assert list(map(remote.fingerprint, remote.episodes())) == list(map(local.fingerprint, local.episodes()))
    assert identify(remote.pictures("1", CAMERAS[0], [17])[17]) == (1, 0, 17)
    assert remote.reader.files.local("meta/info.json").read_text() == (folder / inside / "meta/info.json").read_text()
    assert name is None or dataset_from(typed).name == name


def test_the_path_that_a_folder_of_datasets_suggests_can_be_added(hub):
    hub.card = {"license": "cc-by-4.0"}
    with pytest.raises(BadInput, match=r"as in hf://datasets/lab/all/old\.$"):
        source_at("lab/all")
    source = source_at("hf://datasets/lab/all/old")
    assert as_found(source.reader.settings, source).licence == "CC-BY-4.0"


def test_one_file_can_be_named(hub):
    source = source_at(f"{DISCS}@v2.1/videos/chunk-000/{CAMERAS[0]}/episode_000001.mp4")
    assert (source.format, source.episodes()) == ("videos", ["episode_000001"])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("lab/typo", "lab/typo is neither a folder nor a hub dataset.*HF_TOKEN"),
        ("lab/discs@v9", "lab/discs has no revision 'v9'"),
        (f"{DISCS}/typo", "lab/discs has no folder or file 'typo'"),
        (f"{DISCS}/typo/deeper", "lab/discs has no folder or file 'typo/deeper'"),
        (f"{DISCS}@", r"is not hf://datasets/OWNER/NAME\[@REVISION\]"),
        ("hf://datasets/discs", r"is not hf://datasets/OWNER/NAME\[@REVISION\]"),
    ],
)
def test_a_wrong_address_names_its_wrong_part(hub, typed, message):
    with pytest.raises(BadInput, match=message):
        source_at(typed)


def test_a_new_commit_changes_only_the_signatures_of_what_it_changed(hub, folder, tmp_path):
    before = source_at(f"{DISCS}@v2.1")
    videos = shutil.copytree(folder / "old", tmp_path / "new") / "videos/chunk-000" / CAMERAS[0]
    shutil.copy(videos / "episode_000000.mp4", videos / "episode_000001.mp4")
    hub.publish("lab/discs", tmp_path / "new", "v2.1")
    after = source_at(f"{DISCS}@v2.1")
    assert [before.signature(each) == after.signature(each) for each in "01"] == [True, False]
    assert not videos_sent(hub)
    assert [identify(each.pictures("1", CAMERAS[0], [3])[3])[0] for each in (before, after)] == [1, 0]


def test_what_the_hubs_own_cache_holds_is_not_fetched_again(hub, folder):
    snapshot_download("lab/discs", repo_type="dataset", revision="v2.1", max_workers=1)
    hub.take_sent()
    assert source_at(f"{DISCS}@v2.1").fingerprint("1") == source_at(folder / "old").fingerprint("1")
    assert not [path for path, size in hub.take_sent() if size and "/resolve/" in path]


def test_a_mirror_that_knows_no_ranges_sends_each_file_once(hub, tmp_path):
    (tmp_path / "big").mkdir()
    (tmp_path / "big/a.bin").write_bytes(content := bytes(range(256)) * 4096)
    hub.publish("lab/big", tmp_path / "big")
    hub.knows_ranges, files = False, open_files("hf://datasets/lab/big")
    hub.take_sent()
    for position in (500_001, 7):
        with files.open("a.bin") as file:
            file.seek(position)
            assert file.read(5) == content[position : position + 5]
    assert sum(size for _, size in hub.take_sent()) == len(content)


def test_a_gated_dataset_is_bad_input_until_the_token_is_set(hub, tmp_path, monkeypatch):
    mill, opened = WorkspaceDriver(tmp_path / "workspace"), source_at(DISCS)
    hub.gated.add("lab/discs")
    assert "HF_TOKEN" in mill.run("inspect", "lab/discs", status=2).stderr  # though its rows are in the cache
    with pytest.raises(GroundmillError, match=r"mp4 could not be read.*HF_TOKEN") as raised:
        opened.fingerprint("1")
    assert type(raised.value) is GroundmillError  # and so no fault of the episode's
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert hub.token.encode() not in pickle.dumps(source := source_at(DISCS))
    assert source.fingerprint("1")


def test_inspecting_a_hub_dataset_reads_the_videos_of_two_episodes(hub, tmp_path):
    hub.publish("lab/four", root := write_lerobot(tmp_path / "four", 4))
    mill = WorkspaceDriver(tmp_path / "workspace")
    remote, local = (mill.json("inspect", path)["episodes"] for path in ("lab/four", root))
    assert [each["keyframes"] for each in remote] == [each["keyframes"] for each in local]
    # They show whether its cameras move, and which way its gripper closes.
    assert videos_sent(hub) == {"episode_000000.mp4", "episode_000001.mp4"}


def test_a_backfill_fetches_only_what_is_new_and_goes_on_past_a_gated_dataset(hub, tmp_path, prefect_url):
    mill = WorkspaceDriver(tmp_path / "workspace", prefect_url=prefect_url, backfill={"settle_s": 0})
    old = {"name": "old", "path": "hf://datasets/lab/all/old"}
    mill.configure(datasets=[old | {"max_episodes": 1}, {"name": "gated", "path": DISCS, "max_episodes": 1}])
    mill.run("annotate")
    assert videos_sent(hub) == {"episode_000000.mp4", "file-000.mp4"}
    shutil.rmtree(tmp_path / "cache/groundmill/remote")
    mill.run("annotate", "--backfill")
    assert not videos_sent(hub)

    hub.gated.add("lab/discs")
    mill.configure(datasets=[{"name": "gated", "path": DISCS}, old])
    assert "HF_TOKEN" in mill.run("annotate", "--backfill", status=1).stderr
    assert videos_sent(hub) == {"episode_000001.mp4"}
    done = mill.sql("SELECT dataset, episode FROM episodes WHERE status = 'done' ORDER BY ALL")
    assert done == [("gated", "0"), ("old", "0"), ("old", "1")]
