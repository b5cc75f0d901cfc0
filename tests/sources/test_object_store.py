import gc
import os
import pickle
import shutil
import socket
import time

import numpy as np
import pytest

from groundmill.errors import BadInput, GroundmillError, Unreadable
from groundmill.lake.files import Storage
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.files import object_store
from groundmill.sources.files.locations import locate, open_files
from groundmill.sources.files.remote import MIN_REQUEST_BYTES
from groundmill.util import object_stores
from tests.support.lerobot_writer import CAMERAS, identify, write_lerobot
from tests.support.object_stores import BUCKET, KEY, REGION, SECRET, gateway_before, google_serving, seaweed_serving

BIG = np.random.default_rng(0).bytes(5 * 2**20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("bucket") / BUCKET
    write_lerobot(root / "sets/café arm", episodes=3, version="v3.0", cameras=CAMERAS)
    (root / "loose/annotations").mkdir(parents=True)
    for name, content in {"big.bin": BIG, "a.txt": b"a" * 600, "annotations/b.txt": b"b" * 600}.items():
        (root / "loose" / name).write_bytes(content)
    (root / "loose/cut.mcap").write_bytes(b"\x89MCAP0\r\n")
    return root


@pytest.fixture(autouse=True)
def dead_end(monkeypatch, tmp_path):
    """Hides the developer's credentials, and aims both clients at a local port that refuses them."""
    ours = ("AWS_", "GOOGLE_", "CLOUDSDK_", "CLOUD_STORAGE_", object_stores.GCE_OPT_IN)
    for name in [name for name in os.environ if name.startswith(ours)]:
        monkeypatch.delenv(name)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        variables = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": url, "STORAGE_EMULATOR_HOST": url}
        for name, value in (variables | {"HOME": str(tmp_path), "GOOGLE_APPLICATION_CREDENTIALS": ""}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(object_store, "READING_PATIENCE_S", 1)
        yield url


@pytest.fixture(scope="module")
def s3_url(folder, tmp_path_factory):
    if not (weed := shutil.which("weed")):
        pytest.skip("no `weed` on PATH: install seaweedfs from conda-forge to test against S3")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with seaweed_serving(weed, folder, tmp_path_factory.mktemp("seaweed")) as url:
            yield url


@pytest.fixture
def s3(s3_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_url)


@pytest.fixture
def gs(folder, monkeypatch, tmp_path):
    with google_serving(folder, tmp_path) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{server.port}")
        yield server


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.slow), "gs"])
def bucket(request):
    request.getfixturevalue(request.param)
    return f"{request.param}://{BUCKET}"


def arm_in(root):
    return open_source(DatasetSettings(name="arm", path=locate(f"{root}/sets/café arm/")))


def test_a_dataset_reads_as_from_its_folder(bucket, folder):
    local, remote = arm_in(folder), arm_in(bucket)
    pickled = pickle.dumps(remote)
    assert SECRET.encode() not in pickled
    for source in (remote, pickle.loads(pickled)):
        assert source.episodes() == local.episodes() == ["0", "1", "2"]
        for episode in local.episodes():
            assert source.fingerprint(episode) == local.fingerprint(episode)
            image = source.pictures(episode, CAMERAS[1], [17])[17]
            assert identify(image) == (int(episode), 1, 17)
            assert image.tobytes() == local.pictures(episode, CAMERAS[1], [17])[17].tobytes()
    assert arm_in(bucket).signature("1") == remote.signature("1")


def test_a_named_file_or_a_whole_bucket(bucket):
    files = open_files(f"{bucket}/loose/annotations/b.txt")
    assert (files.location, files.find()) == (f"{bucket}/loose", ["annotations/b.txt"])
    assert files.read("a.txt") == b"a" * 600
    assert not files.exists("../sets/café arm/meta/info.json")
    assert open_files(bucket).read("loose/big.bin") == BIG


def test_reading_costs_only_the_ranges_asked_for(gs):
    files = open_files(f"gs://{BUCKET}/loose")
    gs.take_requests()
    assert (files.exists("a.txt"), files.exists("c.txt"), files.stat("big.bin")[0]) == (True, False, len(BIG))
    assert not gs.take_requests()
    with files.open("big.bin") as file:
        file.seek(-10, os.SEEK_END)
        assert file.read() == BIG[-10:]
        file.seek(1000)
        assert (file.read(10), file.tell()) == (BIG[1000:1010], 1010)
    ranges = [f"bytes={len(BIG) - 10}-{len(BIG) - 1}", f"bytes=1000-{999 + MIN_REQUEST_BYTES}"]
    assert [each for each in gs.take_requests() if each != "-"] == ranges


def test_downloads_are_reused_bounded_and_removed(gs, monkeypatch):
    monkeypatch.setattr(object_store, "CACHE_BYTES", 1000)
    files = open_files(f"gs://{BUCKET}/loose")
    first = files.local("a.txt")
    gs.take_requests()
    assert (files.local("a.txt").read_bytes(), gs.take_requests()) == (b"a" * 600, [])
    second = files.local("annotations/b.txt")
    assert (first.exists(), second.read_bytes()) == (False, b"b" * 600)
    del files
    gc.collect()
    assert not second.exists()


@pytest.mark.parametrize("mistake", ["x/sets", "x", "/typo"])
def test_a_wrong_bucket_or_path_is_bad_input(bucket, mistake):
    with pytest.raises(BadInput, match=bucket + mistake):
        open_files(bucket + mistake)


@pytest.mark.slow
def test_refused_credentials_say_what_to_set(s3, gs, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    gs.answer_with(401)
    for scheme, advice in (("s3", "your keys"), ("gs", "GOOGLE_APPLICATION_CREDENTIALS")):
        with pytest.raises(BadInput, match=advice):
            open_files(f"{scheme}://{BUCKET}/loose")


@pytest.fixture
def gateway(s3_url, monkeypatch, tmp_path):
    with gateway_before(s3_url, tmp_path) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("rules", [{"region": "eu-west-3"}, {"prefix": "loose/", "region": "ap-south-1"}])
def test_a_bucket_in_another_region_or_a_key_for_one_prefix_serves_datasets_and_lakes(gateway, tmp_path, rules):
    gateway.set_rules(**rules)
    assert pickle.loads(pickle.dumps(open_files(f"s3://{BUCKET}/loose"))).read("a.txt") == b"a" * 600
    assert Storage(tmp_path, f"s3://{BUCKET}/loose").read("a.txt") == b"a" * 600
    assert not Storage(tmp_path, f"s3://{BUCKET}/loose/new-lake").files("commits")


@pytest.mark.slow
def test_a_bucket_that_may_only_be_listed_or_is_not_there_is_bad_input(gateway, tmp_path):
    arm_in(f"s3://{BUCKET}")  # the cache must not hide the refusal
    with pytest.raises(BadInput, match=r"(?i)no_?such_?bucket|no such bucket"):
        Storage(tmp_path, "s3://typo/lake")
    gateway.set_rules(only_lists=True)
    with pytest.raises(BadInput, match=r"its files cannot be read.*your keys"):
        arm_in(f"s3://{BUCKET}")


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "eu-west-1"),
        ({"AWS_PROFILE": "lab"}, "ap-south-1"),
        ({"AWS_PROFILE": "keys"}, "sa-east-1"),
        ({"AWS_PROFILE": "bare"}, "us-east-1"),
        ({"AWS_PROFILE": "lab", "AWS_DEFAULT_REGION": "us-west-2"}, "us-west-2"),
    ],
)
def test_the_region_comes_from_the_users_aws_settings(monkeypatch, tmp_path, variables, region):
    """Only the options are made: no client is."""
    (tmp_path / ".aws").mkdir()
    lab = "[profile lab]\nregion=ap-south-1\nendpoint_url = http://127.0.0.1:9000\ns3 =\n  max_bandwidth = 5%\n"
    (tmp_path / ".aws/config").write_text(f"# mine\n[default]\nregion = eu-west-1\n{lab}[profile bare]\n")
    (tmp_path / ".aws/credentials").write_text("[keys]\nregion = sa-east-1\n")
    kept = {name: value for name, value in os.environ.items() if name not in ("AWS_REGION", "AWS_ENDPOINT_URL")}
    monkeypatch.setattr(os, "environ", kept | variables)
    options = object_stores.s3_options(1)
    assert options["region"] == region
    assert options.get("endpoint_override") == ("127.0.0.1:9000" if "lab" in variables.values() else None)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_an_unreachable_endpoint_is_refused_quickly(scheme):
    started = time.monotonic()
    with pytest.raises(BadInput, match="cannot be listed"):
        open_files(f"{scheme}://{BUCKET}/loose")
    assert time.monotonic() - started < 20


def test_an_outage_fails_the_run_and_not_the_episode(bucket, dead_end, monkeypatch):
    source = pickle.loads(pickle.dumps(arm_in(bucket)))
    monkeypatch.setenv("AWS_ENDPOINT_URL", dead_end)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", dead_end)
    with pytest.raises(GroundmillError, match="mp4 could not be read") as raised:
        source.fingerprint("1")
    assert type(raised.value) is GroundmillError


def test_an_outage_inside_the_video_decoder_fails_the_run(gs, capfd):
    source = arm_in(f"gs://{BUCKET}")
    gs.answer_with(403)
    for call in (lambda: source.pictures("1", CAMERAS[0], [3]), lambda: source.fingerprint("1")):
        with pytest.raises(GroundmillError, match="mp4 could not be read") as raised:
            call()
        assert type(raised.value) is GroundmillError
    assert "Traceback" not in capfd.readouterr().err


def test_a_damaged_remote_file_still_costs_one_episode(gs):
    with pytest.raises(Unreadable, match=r"cut\.mcap was never closed, and holds no whole message"):
        open_source(DatasetSettings(name="cut", path=f"gs://{BUCKET}/loose/cut.mcap")).read("cut")


@pytest.mark.parametrize(("given", "expected"), [(None, "true"), ("", "true"), ("0", "true"), ("False", "False")])
def test_aws_metadata_is_off_unless_asked_for(monkeypatch, given, expected):
    """Only the options are made: no client is."""
    for name in ("AWS_EC2_METADATA_DISABLED", "AWS_REGION", "AWS_ACCESS_KEY_ID"):
        monkeypatch.delenv(name)
    if given is not None:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", given)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/role")
    options = object_stores.s3_options(1)
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == expected
    assert (options["region"], options["anonymous"]) == ("us-east-1", expected == "true")


def test_google_is_anonymous_without_a_credentials_file(monkeypatch, tmp_path):
    """Only the options are made: no client is."""
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert object_stores.gcs_options(1)["anonymous"]
    with monkeypatch.context() as patch:
        patch.setenv(object_stores.GCE_OPT_IN, "true")
        assert not object_stores.gcs_options(1)["anonymous"]
    login = tmp_path / ".config/gcloud/application_default_credentials.json"
    login.parent.mkdir(parents=True)
    login.write_text("{}")
    assert not object_stores.gcs_options(1)["anonymous"]
    login.unlink()
    with pytest.raises(BadInput, match="which does not exist"):
        object_stores.gcs_options(1)
