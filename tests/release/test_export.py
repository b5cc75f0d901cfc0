import itertools
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from groundmill.cli.export import ExportFormat
from groundmill.errors import BadInput, GroundmillError
from groundmill.records.labels import Coverage
from groundmill.release.audit import audit_release
from groundmill.release.export import EXPORTERS, export_release
from groundmill.release.export.chat import Trl, as_text
from tests.support.builders import box_mask, thing
from tests.support.workspaces import WorkspaceDriver
from tests.support.written_releases import format_1_release, picture, scene_of, stored_release, turn, write_release

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

LABEL = 'a <image> "mug" <b>&\u2028caf\xe9'
READABLE = 'a \u2039image\u203a "mug" <b>&\u2028caf\xe9'
IMAGES = {"f": picture("red"), "g": picture("blue", "JPEG"), "h": picture("green"), "v": picture("white")}
# Each sample's images in order, and its questions and answers.
TRAIN = {
    "two-turns": (["f"], [f"Point to {READABLE}.", "[[100, 200]]", "How many?", "1"]),
    "two-images": (["g", "f"], ["Say it.", "\u2039|im_end|\u203a \u2039video\u203a"]),
    "next-shard": (["h"], ["Any cup?", "yes"]),
}
VALIDATION = {"held-out": (["v"], ["Any fork?", "no"])}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return format_1_release(tmp_path_factory.mktemp("format-1"))


@pytest.fixture
def release(tmp_path, stored):
    objects = [
        thing(LABEL, (20, 30, 60, 90), origin="dataset"),
        replace(thing("cup", (100, 10, 180, 50)), mask=None),
        thing("cup", (200, 0, 400, 100), kept=False, drop_reason="crowd_or_ignore", kind="ignore"),
        thing("rejected", (0, 0, 9, 9), kept=False),
        replace(thing("only a point", (5, 5, 5, 5)), mask=None),
        replace(thing("in no sample", (0, 0, 9, 9)), frame_id="unseen"),
    ]
    first = scene_of("s", {key: IMAGES[key] for key in "fg"} | {"unseen": b"x"}, objects, licences=("CC-BY-NC-4.0",))
    first_turns = [
        turn("two-turns", "s", "f", "How many?", "1", number=1, family="count", form="count"),
        turn("two-images", "s", "gf", "Say it.", "<|im_end|> <video>", form="text"),
        turn("two-turns", "s", "f", f"Point to {LABEL}.", "[[100, 200]]"),
    ]
    later = [
        scene_of("t", {"h": IMAGES["h"]}),
        scene_of("u", {"v": IMAGES["v"]}, [replace(thing("cup", (1, 2, 30, 40)), frame_id="v")]),
    ]
    later_turns = [
        turn("next-shard", "t", "h", "Any cup?", "yes", form="categorical"),
        turn("held-out", "u", "v", "Any fork?", "no", split="validation", form="categorical"),
    ]
    return write_release(tmp_path / "release", stored, [(first_turns, [first]), (later_turns, later)])


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda folder, *name, **how: datasets.load_dataset(str(folder), *name, cache_dir=tmp_path / "cache", **how)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("format_name", get_args(ExportFormat))
def test_each_image_is_written_once_byte_for_byte_beside_the_card(release, tmp_path, format_name):
    assert export_release(release, format_name, tmp_path / "out") == {"train": 3, "validation": 1}
    written = [(path.name, data) for path, data in files(tmp_path / "out").items() if path.suffix in (".png", ".jpg")]
    assert sorted(written) == [(key + (".jpg" if key == "g" else ".png"), image) for key, image in IMAGES.items()]
    own, published = ((folder / "README.md").read_text() for folder in (tmp_path / "out", release))
    assert f"4 samples in the format `{format_name}`" in own
    assert own.endswith(published[published.index("## Contents") :])


@pytest.mark.parametrize("format_name", ["llama-factory", "ms-swift"])
def test_rows_alternate_and_have_one_placeholder_for_each_image(release, tmp_path, format_name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_release(release, format_name, Path("out"))
    for split, expected in (("train", TRAIN), ("validation", VALIDATION)):
        rows = json_lines(tmp_path / f"out/{split}.jsonl")
        assert [row["sample_id"] for row in rows] == list(expected)
        for row, (frame_ids, texts) in zip(rows, expected.values(), strict=True):
            assert [each["role"] for each in row["messages"]] == ["user", "assistant"] * (len(texts) // 2)
            assert [each["content"] for each in row["messages"]] == ["<image>" * len(frame_ids) + texts[0], *texts[1:]]
            assert {Path(path).is_absolute() for path in row["images"]} == {format_name == "ms-swift"}
            assert [(tmp_path / "out" / path).read_bytes() for path in row["images"]] == [IMAGES[f] for f in frame_ids]


def test_qwen_vl_rows(release, tmp_path):
    export_release(release, "qwen-vl", tmp_path / "out")
    first, second, _ = json_lines(tmp_path / "out/train.jsonl")
    texts = [f"<image>\nPoint to {READABLE}.", '[{"point_2d": [100, 200]}]', "How many?", "1"]
    assert first == {
        "sample_id": "two-turns",
        "family": ["category", "count"],
        "dataset": "data",
        "episode": "s",
        "image": ["images/00000/f.png"],
        "conversations": [{"from": who, "value": text} for who, text in zip(["human", "gpt"] * 2, texts, strict=True)],
    }
    assert second["image"] == ["images/00000/g.jpg", "images/00000/f.png"]
    assert second["conversations"][0]["value"] == "<image>\n<image>\nSay it."


def test_llava_keeps_samples_of_several_images_apart(release, tmp_path):
    export_release(release, "llava", tmp_path / "out")
    lists = {path.stem: json.loads(path.read_text()) for path in (tmp_path / "out").glob("[!.]*.json")}
    assert {name: {row["id"]: row["image"] for row in rows} for name, rows in lists.items()} == {
        "train": {"two-turns": "images/00000/f.png", "next-shard": "images/00001/h.png"},
        "train-multi-image": {"two-images": ["images/00000/g.jpg", "images/00000/f.png"]},
        "validation": {"held-out": "images/00001/v.png"},
    }
    assert lists["train"][0]["conversations"][1] == {"from": "gpt", "value": "[[0.100, 0.350]]"}


@pytest.mark.parametrize(
    ("where", "expected", "images"),
    [
        ("family = 'count' AND answer_id IS NOT NULL", [("two-turns", ["count"], "s", "<image>How many?")], ["f"]),
        ("dataset = 'data' AND episode IN ('t')", [("next-shard", ["category"], "t", "<image>Any cup?")], ["h"]),
    ],
)
def test_where_keeps_the_questions_that_match_and_only_their_images(release, tmp_path, where, expected, images):
    assert export_release(release, "llama-factory", tmp_path / "out", where=where) == {"train": 1}
    rows = json_lines(tmp_path / "out/train.jsonl")
    assert [(r["sample_id"], r["family"], r["episode"], r["messages"][0]["content"]) for r in rows] == expected
    assert [path.stem for path in (tmp_path / "out").rglob("*.png")] == images
    assert where in (tmp_path / "out/README.md").read_text().replace("\\", "")


def test_where_never_cuts_a_datasets_own_conversation(stored, tmp_path):
    said = [("a", 0, "What is it?"), ("a", 1, "And its colour?"), ("b", 0, "What colour is the cup?")]
    turns = [turn(key, "s", "f", text, "red", number, form="text") for key, number, text in said]
    release = write_release(tmp_path / "release", stored, [(turns, [scene_of("s", {"f": IMAGES["f"]})])])
    export_release(release, "ms-swift", tmp_path / "out", where="question LIKE '%colour%'")
    assert [row["sample_id"] for row in json_lines(tmp_path / "out/train.jsonl")] == ["b"]


@pytest.mark.parametrize(
    ("format_name", "options", "message"),
    [
        ("trl", {"where": "family = count"}, "single quotes, and the columns are .*episode"),
        ("trl", {"where": "family ="}, "not a SQL condition"),
        ("trl", {"where": ""}, "not a SQL condition"),
        ("trl", {"where": "episode = 3"}, "not a SQL condition"),
        ("trl", {"where": "family = 'cuont'"}, "No question of mine@.* matches"),
        ("trl", {"convention": "qwen"}, "Choose from: .*json_1000"),
        ("coco", {"convention": "xy_unit"}, "always in pixels"),
        ("qwen-vl", {"max_pixels": 10**6}, "only with --convention .*json_pixel_28"),
    ],
)
def test_bad_options_leave_an_earlier_export(release, tmp_path, format_name, options, message):
    export_release(release, "coco", out := tmp_path / "out")
    before = files(out)
    with pytest.raises(BadInput, match=message):
        export_release(release, format_name, out, **options)
    assert files(out) == before


def test_datasets_opens_a_releases_own_folder(release, load_dataset):
    assert {split: set(rows["sample_id"]) for split, rows in load_dataset(release).items()} == {"train": set(TRAIN)}
    assert list(load_dataset(release, "validation", split="validation")["question"]) == ["Any fork?"]
    images = {row["frame_id"]: row["image"] for row in load_dataset(release, "images", split="images")}
    assert (images.keys(), images["f"].getpixel((0, 0))) == (IMAGES.keys(), (255, 0, 0))
    assert list(load_dataset(release, "scenes", split="scenes")["episode"]) == ["s", "t", "u"]


@pytest.mark.parametrize("format_version", [1, 2])
def test_datasets_opens_an_earlier_release_when_told_its_files(tmp_path, load_dataset, format_version):
    folder = stored_release(tmp_path, format_version)
    rows = load_dataset(folder, data_files="samples-*.parquet", filters=[("split", "==", "train")], split="train")
    assert len(rows) == json.loads((folder / "manifest.json").read_text())["counts"]["by_split"]["train"]


@pytest.mark.parametrize(
    "token",
    "<image> <video> <audio> <bbox> <ref-object> <cot-process> <|im_end|> <|image_pad|> <think> </s> <img> "
    "<end_of_utterance> <IMG_CONTEXT> <\uff5cUser\uff5c> {{idx}} {{ROUND0}}".split(),
)
def test_a_token_stays_readable_text(token):
    for text in (token, f"<{token}>", f"x{token}{token}"):
        assert token not in as_text(text)
        assert token.strip("<>{}") in as_text(text)


def test_other_text_is_left_alone():
    text = 'if a < b > c, x<3,y>2 -> <b>"it\'s"</b> &amp; [[1, 2]] {{x}} \\1'
    assert as_text(text) == text


def test_datasets_opens_a_trl_export_after_it_has_moved(release, tmp_path, load_dataset):
    export_release(release, "trl", tmp_path / "out")
    loaded = load_dataset((tmp_path / "out").rename(tmp_path / "moved"))
    assert set(loaded) == {"train", "validation"}
    for split, expected in (("train", TRAIN), ("validation", VALIDATION)):
        assert set(loaded[split].column_names) == {"sample_id", "family", "dataset", "episode", "messages", "images"}
        for row, (frame_ids, texts) in zip(loaded[split], expected.values(), strict=True):
            parts = [part for message in row["messages"] for part in message["content"]]
            assert [part["type"] for part in parts] == ["image"] * len(frame_ids) + ["text"] * len(texts)
            assert [part["text"] for part in parts[len(frame_ids) :]] == texts
            assert all(isinstance(image, Image.Image) for image in row["images"])
            assert [Path(image.filename).read_bytes() for image in row["images"]] == [IMAGES[f] for f in frame_ids]


def test_pycocotools_reads_masks_crowds_and_licences(release, tmp_path, capsys):
    export_release(release, "coco", tmp_path / "out")
    assert "only a point, or have no name: 1." in capsys.readouterr().err
    coco, held_out = (COCO(tmp_path / f"out/{split}/labels.json") for split in ("train", "validation"))
    annotations = list(coco.anns.values())
    assert [(coco.cats[a["category_id"]]["name"], a["bbox"], a["iscrowd"], a["box_only"]) for a in annotations] == [
        (LABEL, [20, 30, 40, 60], 0, False),
        ("cup", [100, 10, 80, 40], 0, True),
        ("cup", [200, 0, 200, 100], 1, False),
    ]
    for each in annotations:
        x, y, width, height = map(int, each["bbox"])
        assert np.array_equal(coco.annToMask(each), box_mask((x, y, x + width, y + height)))
        assert (each["area"], coco.imgs[each["image_id"]]["file_name"]) == (width * height, "f.png")
    licences = {each["id"]: each["name"] for each in coco.dataset["licenses"]}
    assert {image["file_name"]: licences[image["license"]] for image in coco.imgs.values()} == {
        "f.png": "CC-BY-NC-4.0",
        "g.jpg": "CC-BY-NC-4.0",
        "h.png": "not stated",
    }
    assert held_out.cats == coco.cats
    assert (len(held_out.anns), held_out.imgs.keys() & coco.imgs.keys()) == (1, set())

    results = [{key: a[key] for key in ("image_id", "category_id", "bbox")} | {"score": 1} for a in annotations[:2]]
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
    questions = json_lines(tmp_path / "out/train/questions.jsonl")
    assert [questions[0][key] for key in ("question", "dataset", "episode")] == [f"Point to {LABEL}.", "data", "s"]
    assert [coco.imgs[number]["file_name"] for number in questions[2]["image_ids"]] == ["g.jpg", "f.png"]


def test_a_coco_export_says_which_names_are_complete_and_which_are_absent(stored, tmp_path):
    objects = [thing(name, (20 * n, 0, 20 * n + 9, 9)) for n, name in enumerate(["cup", "bowl", "fork", "spoon"])]
    objects += [thing("fork", (0, 50, 9, 59), kept=False), replace(thing("spoon", (5, 5, 5, 5)), mask=None)]
    coverage = (Coverage("f", ("cup", "fork", "spoon"), "complete", 1), Coverage("f", ("banana", "kite"), "absent", 1))
    first = replace(scene_of("s", {"f": IMAGES["f"]}, objects), coverage=coverage)
    later = scene_of("t", {"h": IMAGES["h"]}, [replace(thing("banana", (1, 2, 30, 40)), frame_id="h")])
    shards = [([turn("a", "s", "f", "?", "1")], [first]), ([turn("b", "t", "h", "?", "1")], [later])]
    export_release(write_release(tmp_path / "release", stored, shards), "coco", tmp_path / "out")
    coco = COCO(tmp_path / "out/train/labels.json")
    said = [
        [
            {coco.cats[each]["name"] for each in image[key]}
            for key in ("not_exhaustive_category_ids", "neg_category_ids")
        ]
        for image in coco.imgs.values()
    ]
    assert said == [[{"bowl", "fork", "spoon"}, {"banana"}], [{"banana"}, set()]]


def test_a_release_of_format_1_with_no_validation_samples(stored, tmp_path, load_dataset):
    for format_name in EXPORTERS:
        assert export_release(stored, format_name, tmp_path / format_name) == {"train": 12}
        assert "c49e6f6beee2" in (tmp_path / format_name / "README.md").read_text()
    assert load_dataset(tmp_path / "trl").num_rows == {"train": 12}
    assert len(COCO(tmp_path / "coco/train/labels.json").imgs) == 2
    listed = json.loads((tmp_path / "llama-factory/dataset_info.json").read_text())
    assert {name: entry["file_name"] for name, entry in listed.items()} == {"groundmill_train": "train.jsonl"}


def test_an_empty_release(stored, tmp_path):
    empty = write_release(tmp_path / "release", stored, [], empty_because="Nothing was annotated.")
    for format_name in EXPORTERS:
        assert export_release(empty, format_name, tmp_path / format_name) == {}
        assert "Nothing was annotated." in (tmp_path / format_name / "README.md").read_text()
    assert COCO(tmp_path / "coco/train/labels.json").imgs == {}


def test_an_earlier_export_is_replaced_whole(release, stored, tmp_path):
    export_release(stored, "coco", tmp_path / "out")
    (tmp_path / "out/.groundmill-draft-killed/new").mkdir(parents=True)
    for folder in ("out", "fresh"):
        export_release(release, "llama-factory", tmp_path / folder)
    assert files(tmp_path / "out") == files(tmp_path / "fresh")


def test_an_export_killed_at_any_rename_can_be_run_again(release, stored, tmp_path, monkeypatch):
    export_release(stored, "llama-factory", out := tmp_path / "out")
    rename, numbers = Path.rename, itertools.count()

    def keep_what_a_kill_would_leave(source, target):
        rename(source, target)
        shutil.copytree(out, tmp_path / f"killed-{next(numbers)}")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", keep_what_a_kill_would_leave)
        export_release(release, "llama-factory", out)
    killed = sorted(tmp_path.glob("killed-*"))
    assert len(killed) > 10
    for folder in killed:
        mine = shutil.copytree(folder, tmp_path / f"mine-{folder.name}")
        export_release(release, "llama-factory", folder)
        assert files(folder) == files(out)
        (mine / "images").mkdir(exist_ok=True)
        (mine / "images/notes.txt").write_text("mine")
        with pytest.raises(BadInput, match="Give a new or empty folder"):
            export_release(release, "llama-factory", mine)
        assert (mine / "images/notes.txt").read_text() == "mine"


def test_what_macos_leaves_in_a_release_or_an_export_is_overlooked(stored, tmp_path):
    copy = shutil.copytree(stored, tmp_path / "copy")
    export_release(copy, "trl", tmp_path / "out")
    for path in (*copy.iterdir(), *(tmp_path / "out").rglob("*")):
        for name in (f"._{path.name}", ".DS_Store"):
            path.with_name(name).write_bytes(b"\0\5\26\7")
    assert audit_release(copy).passed
    assert export_release(copy, "coco", tmp_path / "out") == {"train": 12}


def test_a_deeply_nested_manifest_is_refused(release, tmp_path):
    (release / "manifest.json").write_text("[" * 100_000 + "]" * 100_000)
    with pytest.raises(GroundmillError, match="missing or damaged"):
        export_release(release, "trl", tmp_path / "out")


def edit_in_place(path):
    path.write_bytes(path.read_bytes().replace(b"yes", b"no!"))
    os.utime(path, (path.stat().st_mtime + 5,) * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out: (out / "images/00000/notes.txt").touch(), "added or changed"),
        (lambda out: edit_in_place(out / "train.jsonl"), "added or changed"),
        (lambda out: (out / ".groundmill-export.json").unlink(), "not an earlier export"),
    ],
)
def test_a_users_files_are_never_replaced(release, tmp_path, change, message):
    export_release(release, "ms-swift", out := tmp_path / "out")
    change(out)
    before = files(out)
    with pytest.raises(BadInput, match=message):
        export_release(release, "ms-swift", out)
    assert files(out) == before


def test_other_places_that_are_refused(release, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "busy").mkdir()
    refusals = {"file": "is a file", "file/in": "is a file", "release/in": "never changes", "busy": "Another export"}
    with FileLock(tmp_path / "busy/.groundmill-export.lock"):
        for out, message in refusals.items():
            with pytest.raises(BadInput, match=message):
                export_release(release, "trl", tmp_path / out)


def test_a_failure_leaves_what_was_there(release, tmp_path, monkeypatch):
    export_release(release, "coco", tmp_path / "earlier")
    before = files(tmp_path)

    def full_disk(self, splits):
        raise OSError("No space left on device")

    monkeypatch.setattr(Trl, "finish", full_disk)
    for out in ("earlier", "new/deep"):
        with pytest.raises(OSError, match="No space"):
            export_release(release, "trl", tmp_path / out)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: shutil.copy(at / "images-00000.parquet", at / "images-00001.parquet"), "00001.parquet has no"),
        (lambda at: shutil.copy(at / "samples-00000.parquet", at / "samples-00002.parquet"), "00002.parquet has no"),
        (lambda at: (at / "samples-00001.parquet").unlink(), "samples-00001.parquet is missing"),
        (lambda at: (m := at / "manifest.json").write_text(m.read_text().replace('"seed": 0', '"seed": 1')), "manif"),
    ],
)
def test_a_damaged_release_is_refused(release, tmp_path, damage, message):
    damage(release)
    with pytest.raises(GroundmillError, match=f"is damaged: .*{message}"):
        export_release(release, "trl", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_frame_id_cannot_leave_the_folder(stored, tmp_path):
    shard = ([turn("a", "s", ["../x"], "?", "1")], [scene_of("s", {"../x": IMAGES["f"]})])
    with pytest.raises(GroundmillError, match="not a split or a frame id"):
        export_release(write_release(tmp_path / "release", stored, [shard]), "trl", tmp_path / "out")


def test_the_command_finds_a_release_by_name(stored):
    mill = WorkspaceDriver(stored.parents[3])
    assert "12 train" in mill.run("export", "1.5m@c49e6f6beee2", "--format", "coco", "--out", "out").stdout
    assert len(list((mill.folder / "out/train/data").iterdir())) == 2
    options = ("--convention", "json_pixel_28", "--max-pixels", 50176, "--where", "answer_form = 'box'")
    mill.run("export", "1.5m", "--format", "qwen-vl", "--out", "out", *options)
    assert all("bbox_2d" in row["conversations"][1]["value"] for row in json_lines(mill.folder / "out/train.jsonl"))
    assert "no manifest.json" in mill.run("export", "./out", "--format", "trl", "--out", "x", status=2).stderr
