import base64
import json
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageOps
from typer.testing import CliRunner

from groundmill.cli import app
from groundmill.errors import BadInput
from groundmill.imaging.perceptual_hashes import MAX_DISTANCE, HashIndex, as_array, distances, perceptual_hash
from groundmill.release.exclusion import findings
from groundmill.release.exclusion.loading import hash_benchmark, load_benchmarks
from groundmill.release.exclusion.matching import Benchmarks
from groundmill.release.exclusion.scored_on import scored_benchmarks
from groundmill.release.exclusion.window_hashes import PAIR_BYTES, WindowIndex, window_hashes
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace
from groundmill.sources import open_source
from groundmill.sources.files.locations import HUB_PREFIX
from groundmill.util.hashing import sha256_bytes
from tests.planted_copies import COPIES, cropped, encoded, frame_of, turned_with_tag
from tests.support import lerobot_writer
from tests.support.coco_sets import photo
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, index_cache):
    monkeypatch.setenv("GROUNDMILL_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


def jpeg(seed):
    return encoded(photo(seed))


def mask():
    image = Image.new("L", (192, 128))
    ImageDraw.Draw(image).circle((60, 50), 20, fill=255)
    return encoded(image)


def write(folder, contents):
    for path, content in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def add(*arguments):
    return CliRunner().invoke(app, ["add", *map(str, arguments)], catch_exceptions=False)


def hashed(path, **settings):
    return Benchmarks([hash_benchmark(DatasetSettings(**{"name": "bench", "path": str(path)} | settings)).hashes])


def match(benchmarks, content, path="00.jpg", frame_index=0):
    frame = frame_of(content, path, frame_index)
    return benchmarks.match_frame(frame, perceptual_hash(frame.decode_image()))


def seeds_matched(benchmarks):
    """By perceptual hash alone: these copies have other bytes and no telling name."""
    return [seed for seed in range(8) if match(benchmarks, encoded(photo(seed).resize((150, 100)), quality=90))]


def test_copies_of_roboafford_are_matched_and_other_images_are_not(shared_data):
    folder = shared_data / "benchmarks" / "roboafford"
    benchmarks = hashed(folder)
    assert benchmarks.checked()[0].pictures == 100
    assert "RoboAfford" not in benchmarks.not_checked()
    for number, (title, copy) in enumerate(COPIES.items()):
        with Image.open(folder / "images" / f"{3 * number:02d}.jpg") as original:
            assert match(benchmarks, copy(original)) == "bench", (number, title)
    others = [*sorted(shared_data.glob("labelled/*/images/*.jpg"))[::10], *sorted(folder.glob("masks/*"))[::50]]
    assert len(others) > 30
    assert [path for path in others if match(benchmarks, path.read_bytes(), path.name)] == []


def test_pointarena_without_images_gives_ids_and_is_not_called_checked(shared_data):
    assert "holds no image" in add(shared_data / "benchmarks" / "pointarena", "--exclude").stderr
    benchmarks = load_benchmarks(Workspace.open())
    assert "PointArena" in benchmarks.not_checked()
    assert match(benchmarks, jpeg(0), "images/2928107603_ac7f933ecb_b.png") == "pointarena"
    assert not any(match(benchmarks, jpeg(0), name) for name in ("image.jpg", "2.jpg", "maxresdefault.jpg"))


def test_the_hash_of_an_image_never_changes():
    pixels = (np.arange(64 * 64).reshape(64, 64) ** 2 % 251).astype(np.uint8)
    assert (
        perceptual_hash(Image.fromarray(pixels)).hex()
        == "caaae5754aa914753aa814f726a8dca701ff8b5701bd8b1628bdabe6008babec"
    )


@pytest.mark.parametrize("spread_bits", [20, 256])
def test_the_index_finds_what_comparing_with_every_hash_finds(spread_bits):
    random = np.random.default_rng(spread_bits)

    def flipped(bits, count):
        return bits ^ np.isin(np.arange(256), random.choice(256, count, replace=False))

    centre = random.random(256) < 0.5
    rows = np.array([flipped(centre, spread_bits // 2) for _ in range(300)])
    many = as_array(np.packbits(rows).tobytes())
    index, outcomes = HashIndex(many), set()
    one_in_each_of_twelve_chunks = [row ^ np.isin(np.arange(256), 16 * random.permutation(16)[:12]) for row in rows]
    for bits in [*(flipped(row, random.integers(16)) for row in rows), *one_in_each_of_twelve_chunks]:
        apart, one = (rows != bits).sum(axis=1), np.packbits(bits).tobytes()
        assert (distances(one, many) == apart).all()
        assert index.nearest(one) == (apart.argmin() if apart.min() <= MAX_DISTANCE else None)
        outcomes.add(index.nearest(one) is None)
    assert outcomes == {True, False}


def test_images_are_found_in_every_kind_of_file(tmp_path):
    folder = write(
        tmp_path / "bench",
        {
            "images/0.jpg": jpeg(0),
            "downloads/no-extension": jpeg(1),
            "rows.tsv": b"index\timage\n0\t" + base64.b64encode(jpeg(2)),
            "masks/0.jpg": mask(),
            "images/black.png": encoded(Image.new("RGB", (64, 64)), "PNG"),
            "images/gas_mask.jpg": encoded(photo(3).convert("L")),
        },
    )
    rows = [{"image": {"bytes": jpeg(4), "path": None}, "mask": {"bytes": mask()}, "views": [jpeg(5)], "question": "?"}]
    pq.write_table(pa.Table.from_pylist(rows), folder / "test-00000-of-00001.parquet")
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("more/6.jpg", jpeg(6))
        archive.writestr("__MACOSX/more/._6.jpg", b"litter")
    found = hash_benchmark(DatasetSettings(name="bench", path=str(folder)))
    benchmarks = Benchmarks([found.hashes])
    assert (found.hashes.pictures, found.masks_and_blanks, found.hashes.unreadable) == (7, 3, 0)
    assert seeds_matched(benchmarks) == [0, 1, 2, 3, 4, 5, 6]
    assert not match(benchmarks, mask())
    assert not match(benchmarks, (folder / "images/black.png").read_bytes())
    assert seeds_matched(hashed(folder / "more.zip")) == [6]
    assert seeds_matched(hashed(folder / "images/0.jpg")) == [0]


def test_a_parquet_file_that_looks_like_a_recording_is_read_whole(tmp_path):
    rows = [{"img": {"bytes": jpeg(n), "path": None}, "other": [jpeg(n + 3)], "step": n} for n in range(3)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
    benchmarks = hashed(tmp_path / "test.parquet")
    assert seeds_matched(benchmarks) == [0, 1, 2, 3, 4, 5]
    assert benchmarks.checked()[0].pictures == 6


def test_one_table_brings_only_the_images_that_it_names(tmp_path):
    rows = [{"img": "0.jpg"}, {"img": "/home/author/bench/images/1.jpg"}]
    folder = write(tmp_path / "bench", {"test.json": rows} | {f"images/{n}.jpg": jpeg(n) for n in range(3)})
    assert seeds_matched(hashed(folder / "test.json")) == [0, 1]


def test_a_benchmark_image_with_an_exif_tag_matches_upright_and_with_the_tag_lost(tmp_path):
    benchmarks = hashed(write(tmp_path / "bench", {"a.jpg": turned_with_tag(photo(0))}))
    assert match(benchmarks, jpeg(0))
    assert match(benchmarks, encoded(photo(0).transpose(Image.Transpose.ROTATE_90)))


def test_only_distinctive_ids_match(tmp_path):
    url, accented = "https://example.org/a/photo.jpg?size=2", "café-terrace-with-yellow-awning-after-rain.jpg"
    common = ["00.jpg", "image.jpg", "IMG_0001.JPG", "1639651370270.jpg", "put_the_yellow_banana_in_bowl_frame_01.jpg"]
    rows = [{"image": name} for name in (*common, "val2014/COCO_val2014_000000253452.jpg", accented)]
    rows += [{"image_url": url, "image_sha256": sha256_bytes(jpeg(1)).upper()}]
    lines = "\ufeff" + "\r\n".join(map(json.dumps, rows))
    benchmarks = hashed(write(tmp_path / "bench", {"rows.jsonl": lines.encode()}))
    for name in ("images/000000253452.png", unicodedata.normalize("NFD", accented), sha256_bytes(url.encode())):
        assert match(benchmarks, jpeg(0), name), name
    assert match(benchmarks, jpeg(1))
    assert [name for name in (*common, "photo.jpg", "253452.jpg") if match(benchmarks, jpeg(0), name)] == []
    assert not match(benchmarks, jpeg(0), "frames/000000253452.jpg", frame_index=253452)
    numbered = hashed(write(tmp_path / "frames", {f"{n:012d}.jpg": jpeg(n) for n in range(4)}))
    assert not match(numbered, jpeg(7), "000000000002.jpg")


def test_every_frame_of_a_video_is_hashed_and_episodes_can_be_chosen(tmp_path, workspace):
    folder = tmp_path / "videos"
    for episode, seeds in (("first", [*range(100, 170), 0, 1]), ("second", [2, 3])):
        lerobot_writer.write_video(folder / f"{episode}.mp4", map(photo, seeds))
    add(folder)
    result = add(folder, "--exclude", "--max-episodes", 1)
    assert "74 images" in result.stdout
    assert "benchmark wins" in result.stdout
    assert "does not limit" in result.stderr
    assert seeds_matched(load_benchmarks(Workspace.open())) == [0, 1, 2, 3]

    with (workspace / "groundmill.yaml").open("a") as file:
        file.write("    skip_episodes: first\n")
    benchmarks, source = load_benchmarks(Workspace.open()), open_source(Workspace.open().datasets[0])
    assert seeds_matched(benchmarks) == [2, 3]
    assert [benchmarks.match_episode(source.location, each, None) for each in source.episodes()] == [None, "videos"]
    assert benchmarks.match_episode("/elsewhere", "second", None) is None
    benchmarks.write(tmp_path)
    published = Benchmarks.read(tmp_path)
    assert [published.match_episode("", "", source.fingerprint(each)) for each in source.episodes()] == [None, "videos"]


def test_what_cannot_be_read_stops_a_release_until_it_is_mended(tmp_path):
    contents = {"good.jpg": jpeg(0), "cut.jpg": jpeg(1)[:900], "a.zip": b"PK", "a.json": b"[{", "a.7z": b"7z"}
    folder = write(tmp_path / "bench", contents)
    for _ in range(2):
        result = add(folder, "--exclude")
        assert "Unreadable images or files: 4" in result.stdout
        assert all(name in result.stderr for name in contents.keys() - {"good.jpg"})
    with pytest.raises(BadInput, match=r"(?s)Benchmark bench cannot be kept out.*cut\.jpg is damaged"):
        load_benchmarks(Workspace.open())
    write(folder, {"cut.jpg": jpeg(1)})
    for path in folder.glob("a.*"):
        path.unlink()
    assert seeds_matched(load_benchmarks(Workspace.open())) == [0, 1]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"0.jpg": jpeg(0), "rows.csv": "image\ncaf\xe9.jpg".encode("latin-1")}, r"rows\.csv .* not UTF-8"),
        ({"0.jpg": jpeg(0), "rows.json": b"[" * 99 + b"]" * 99}, r"rows\.json .* nested more than 64"),
        ({"rows.json": [{"image": "0.jpg"}]}, "holds no image, and no id"),
    ],
)
def test_a_benchmark_that_would_let_copies_pass_stops_a_release(tmp_path, workspace, contents, message):
    WorkspaceDriver(workspace, benchmarks=[{"name": "bench", "path": str(write(tmp_path / "bench", contents))}])
    with pytest.raises(BadInput, match=message):
        load_benchmarks(Workspace.open())


def test_the_benchmarks_that_models_are_scored_on_are_kept_out(workspace):
    rows = [{"id": 0, "images": ["1.jpg"]}, {"id": 1, "video": "clips/2.mp4"}]
    lines = "\n".join(map(json.dumps, rows)).encode()
    write(workspace, {"public/images/0.jpg": jpeg(0), "own/q.jsonl": lines, "own/1.jpg": jpeg(1), "own/4.jpg": jpeg(4)})
    lerobot_writer.write_video(workspace / "own/clips/2.mp4", [photo(2)])
    (workspace / "lake/benchmarks/kitchen").mkdir(parents=True)
    pq.write_table(pa.table({"image": [jpeg(3)]}), workspace / "lake/benchmarks/kitchen/images.parquet")
    listed = {"RoboAfford": "public", "question-file": "own/q.jsonl", "robot-grounding": None, "held-out": "1.5m"}
    mill = WorkspaceDriver(workspace, evaluation={"benchmarks": listed})
    benchmarks = load_benchmarks(Workspace.open())
    assert seeds_matched(benchmarks) == [0, 1, 2, 3]
    assert [each.name for each in benchmarks.checked()] == ["kitchen", "question-file", "roboafford"]

    mill.configure(evaluation={"benchmarks": {"erqa": None}})
    with pytest.raises(BadInput, match="lists erqa with no data"):
        load_benchmarks(Workspace.open())
    mill.configure(benchmarks=[{"name": "ERQA", "path": "public"}])
    assert seeds_matched(load_benchmarks(Workspace.open())) == [0]


def test_a_benchmark_with_no_folder_is_kept_out_by_its_hub_copy(workspace):
    WorkspaceDriver(
        workspace, evaluation={"benchmarks": {"avg-7": None, "where2place": "./mine", "sharerobot-trajectory": None}}
    )
    paths = {each.name: each.path for each in scored_benchmarks(Workspace.open())}
    assert (len(paths), paths["where2place"]) == (7, str(workspace / "mine"))
    assert paths["roboafford"] == f"{HUB_PREFIX}tyb197/RoboAfford-Eval"


@pytest.mark.parametrize(
    "copy",
    [
        lambda image: cropped(image, right=0.05),
        lambda image: cropped(image, 0.1, 0.1, 0.1, 0.1),
        lambda image: ImageOps.mirror(cropped(image, 0.03, 0.1, 0.07, 0)),
        lambda image: ImageOps.pad(image, (256, 256), color="white"),
        lambda image: ImageOps.pad(ImageOps.mirror(image), (400, 128), centering=(0, 0)),
        lambda image: image.transpose(Image.Transpose.ROTATE_270),
    ],
)
def test_cropped_padded_and_turned_copies_are_matched_from_the_stored_file(tmp_path, copy):
    listed = [DatasetSettings(name=f"b{n}", path=str(write(tmp_path / f"b{n}", {"a.jpg": jpeg(n)}))) for n in range(3)]
    Benchmarks([hash_benchmark(each).hashes for each in listed]).write(tmp_path)
    benchmarks = Benchmarks.read(tmp_path)
    assert [match(benchmarks, encoded(copy(photo(seed)))) for seed in range(5)] == ["b0", "b1", "b2", None, None]


def test_a_crop_is_found_among_many_other_hashes():
    index = WindowIndex(np.random.default_rng(0).bytes(20_000 * PAIR_BYTES) + b"".join(window_hashes(photo(0))))
    assert [index.match(cropped(photo(seed), 0.1, 0, 0.04, 0.08)) for seed in range(2)] == [20_000, None]


def test_a_fixed_cameras_frame_that_differs_only_near_its_edge_is_no_copy(tmp_path):
    benchmarks, other = hashed(write(tmp_path / "bench", {"a.jpg": jpeg(0)})), photo(1)
    other.paste(cropped(photo(0), top=0.11), (0, round(0.11 * other.height)))
    assert not match(benchmarks, encoded(other))


def test_the_window_hashes_of_an_image_never_change():
    pixels = (np.arange(64 * 64).reshape(64, 64) ** 2 % 251).astype(np.uint8)
    (pair,) = window_hashes(Image.fromarray(pixels))
    core = "38ff6a08c08a1241f9ff920907feac09bffdae5ca2fdbdcabae8156a141dbef8"
    whole = "4aa8e5554aa914553aa814f726a854a701ff8b5501bd8b1620bdabe4008babec"
    assert (int.from_bytes(pair) ^ int(core + whole, 16)).bit_count() <= 2  # another BLAS may round a sign otherwise


def test_adding_keeps_comments_and_a_missing_benchmark_fails(tmp_path, workspace):
    folder = write(tmp_path / "bench", {"a.jpg": jpeg(0)})
    settings = write(workspace, {"groundmill.yaml": b"# mine\nprofile: cpu  # for now\n"}) / "groundmill.yaml"
    add(folder, "--exclude", "--name", "held")
    text = settings.read_text()
    add(folder, "--exclude")
    assert settings.read_text() == text
    assert text.startswith("# mine\nprofile: cpu  # for now\n")
    assert ([each.name for each in Workspace.open().benchmarks], Workspace.open().datasets) == (["held"], [])
    for remove in ((folder / "a.jpg").unlink, folder.rmdir):
        remove()
        with pytest.raises(BadInput, match=r"Benchmark held .* (holds no file|does not exist)"):
            load_benchmarks(Workspace.open())


def test_only_changed_files_are_hashed_again(tmp_path, monkeypatch):
    folder = write(tmp_path / "bench", {f"{n}.jpg": jpeg(n) for n in range(3)})
    hashed(folder)
    opened, open_image = [], findings.open_image
    monkeypatch.setattr(findings, "open_image", lambda content, name: opened.append(name) or open_image(content, name))
    write(folder, {"1.jpg": jpeg(5)})
    assert seeds_matched(hashed(folder)) == [0, 2, 5]
    assert opened == ["1.jpg"]


def test_the_stored_file_stands_alone_and_is_the_same_wherever_the_benchmarks_lie(tmp_path):
    Benchmarks().write(tmp_path)
    assert not list(tmp_path.glob("*.parquet"))
    assert len(Benchmarks.read(tmp_path).not_checked()) == 7
    write(tmp_path / "here", {"a/0.jpg": jpeg(0), "a/point_questions.jsonl": {}, "b/1.jpg": jpeg(1)})
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    for place, names in (("here", "ab"), ("there", "ba")):
        listed = [DatasetSettings(name=name, path=str(tmp_path / place / name)) for name in names]
        Benchmarks([hash_benchmark(each).hashes for each in listed]).write(tmp_path / place)
    assert len({path.read_bytes() for path in tmp_path.glob("*here/benchmarks-00000.parquet")}) == 1
    published = Benchmarks.read(tmp_path / "there")
    assert [match(published, encoded(photo(seed), "PNG")) for seed in range(3)] == ["a", "b", None]
    assert "Where2Place" not in published.not_checked()


@pytest.mark.parametrize(
    ("path", "name", "contents", "known"),
    [
        ("x", "pixmo_count", ["0.jpg"], ["PixMo-Count"]),
        ("RoboSpatial-Home/images", "bench", ["0.jpg"], ["RoboSpatial"]),
        ("roboafford-project/other", "bench", ["0.jpg"], []),
        ("x", "bench", ["Location/question.json", "Location/image/0.jpg"], ["RefSpatial"]),
        ("x", "bench", ["a/annotations_absxy.json", "a/0.jpg", "pointarena/data.json"], ["RoboAfford"]),
        ("x", "bench", ["a/annotations_absxy.json", "b/0.jpg"], []),
    ],
)
def test_a_well_known_benchmark_counts_only_with_its_images(tmp_path, path, name, contents, known):
    folder = write(tmp_path / path, {each: jpeg(0) if Path(each).suffix == ".jpg" else [] for each in contents})
    assert list(set(Benchmarks().not_checked()) - set(hashed(folder, name=name).not_checked())) == known


def test_add_stores_the_stated_licence_unless_one_is_given(tmp_path):
    folder = write(tmp_path / "photos", {"a.jpg": jpeg(0), "README.md": b"---\nlicense: mit\n---\n"})
    for options, licence in (([], "MIT"), (["--licence", "ours: #1"], "ours: #1"), ([], "ours: #1")):
        add(folder, *options)
        assert Workspace.open().datasets[0].licence == licence
