"""Each public benchmark, from a small folder in each of its layouts, and from real data where there is some."""

import csv
import io
import json
import pickle
import shutil
import unicodedata
from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from PIL import ExifTags, Image

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.public import loading
from groundmill.evaluation.benchmarks.public.loading import load_public
from groundmill.imaging.masks import deepest_point
from groundmill.release.benchmark_names import AVG_7, PUBLIC
from groundmill.scoring.conventions import CONVENTIONS, format_instruction, write_point
from groundmill.sources.files.base import FolderFiles
from groundmill.util.hashing import sha256_bytes
from tests.support.public_benchmarks import (
    ARENA,
    FLAGEVAL,
    OFF,
    ON,
    POINTING,
    ROBOSPATIAL,
    SHAREROBOT,
    SIZE,
    WHERE2PLACE,
    YES_NO,
    encoded,
    mask,
    picture,
    split,
    write,
    zipped,
)


def reply_at(point, benchmark, size=SIZE):
    if "official prompt and parser" not in benchmark.rule:
        return write_point(point, benchmark.convention, size)
    if benchmark.name == "pointarena":
        return json.dumps([{"point": point}])
    return f"[({point[0] / size[0]:.3f}, {point[1] / size[1]:.3f})]"


@pytest.mark.parametrize(("name", "rule", "question_id", "subset", "files"), POINTING)
def test_pointing_in_every_layout_and_convention(tmp_path, name, rule, question_id, subset, files):
    folder = write(tmp_path, files)
    own = load_public(name, folder, None, rule)
    for convention in (None, *CONVENTIONS):
        # Its questions are sent to workers.
        benchmark = pickle.loads(pickle.dumps(load_public(name, folder, convention, rule)))
        question = benchmark.questions[0]
        assert (question.question_id, question.subset) == (question_id, subset)
        if convention in (None, own.convention):
            assert question.prompt == own.questions[0].prompt
            assert "list of tuples" in question.prompt or "width=160px, height=80px" in question.prompt
        else:
            form = "point" if name in ("refspatial", "pointarena") else "points"
            assert question.prompt == f"Find it. {format_instruction(form, convention, SIZE)}"
            assert "not by the official parser" in benchmark.rule
        hit, miss = (benchmark.score(question, reply_at(point, benchmark)) for point in (ON, OFF))
        assert hit.metrics == pytest.approx({"score": 1, "hit_rate": 1, "missed": 0}, abs=0.01)
        assert hit.points[0] == pytest.approx(ON, abs=1.5)
        expected = {"score": 0, "hit_rate": 0, "missed": 0, "miss_distance": np.hypot(64 / 160, 28 / 80)}
        assert miss.parsed and miss.metrics == pytest.approx(expected, abs=0.02)
        silent = benchmark.score(question, "I cannot tell.")
        assert not silent.parsed and silent.metrics == {"score": 0, "hit_rate": 0, "missed": 1}
    assert Image.open(io.BytesIO(question.media[0].images()[0])).size == SIZE
    region = benchmark.illustrate(question).mask
    assert region.shape == SIZE[::-1] and region[ON[::-1]] and not region[OFF[::-1]]


def test_robospatial_names_its_rule_and_keeps_it_in_a_declared_convention(tmp_path):
    folder = write(tmp_path, ROBOSPATIAL)
    for rule, second_point_earns in (("polygon", 0), ("mask", 1)):
        benchmark = load_public("robospatial", folder, "xy_pixel", rule)
        context, fits, _ = benchmark.questions
        assert benchmark.rule.startswith(f"{rule} rule")
        assert benchmark.score(context, str([OFF, ON])).metrics["score"] == second_point_earns
        assert (fits.question_id, fits.subset, fits.prompt) == ("1", "compatibility", YES_NO["question"])
        assert [benchmark.score(fits, reply).metrics for reply in ("No.", "Yes")] == [{"score": 1}, {"score": 0}]
        assert not benchmark.score(fits, "Perhaps").parsed


def test_pointarena_counts_and_steers(tmp_path):
    folder = write(tmp_path, ARENA)
    benchmark = load_public("pointarena", folder, "yx_1000")
    spatial, counting, steerable = benchmark.questions
    on, off = [250, 750], [750, 250]
    scores = [benchmark.score(counting, str(points)).metrics["score"] for points in ([on, on], [on], [on, off])]
    assert scores == [1, 0, 0]
    assert benchmark.score(spatial, str([on, off])).metrics["score"] == 1
    assert "point at [[750, 250]]" in steerable.prompt
    assert "pixel coordinates: [40.0, 60.0]" in load_public("pointarena", folder, None).questions[2].prompt
    (tmp_path / "pixmo_metadata.csv").unlink()
    assert "1 steerable questions are asked without" in load_public("pointarena", folder, None).notes[0]


def test_sharerobot(tmp_path):
    folder = write(tmp_path, SHAREROBOT)
    for convention, half_box, path in (
        (None, "[104, 8, 120, 32]", "[[40, 60], [120, 28]]"),
        ("yx_1000", "At [100, 650, 400, 750].", "[[750, 250], [350, 750]]"),
    ):
        boxes = load_public("sharerobot-affordance", folder, convention)
        (question,) = boxes.questions
        assert question.question_id == "a" and question.prompt.startswith("Hold.")
        metrics = boxes.score(question, half_box).metrics
        assert (metrics["score"], metrics["iou_0.5"], metrics["iou_0.75"]) == (0.5, 1, 0)
        assert not (score := boxes.score(question, "7")).parsed and score.metrics["score"] == 0
        paths = load_public("sharerobot-trajectory", f"{folder}/trajectory", convention)
        assert paths.is_error and paths.illustrate(paths.questions[0]).path == [OFF, ON]
        expected = {"dfd": 0.1, "hausdorff": 0.1, "rmse": 0.1 / 2**0.5, "missed": 0}
        assert paths.score(paths.questions[0], path).metrics == pytest.approx(expected)


def test_pixmo_count_with_its_images(tmp_path):
    rows = [
        {
            "id": f"h{n}",
            "image": picture(n * 50),
            "question": "How many cups?\n<image>",
            "answer": f"There are {n} cups.",
        }
        for n in range(5)
    ]
    benchmark = load_public("pixmo-count", write(tmp_path, {split("test"): rows, split("validation"): rows}), "xy_1000")
    assert (benchmark.max_tokens, benchmark.convention) == (1024, "none")
    assert [question.media[0].images()[0] for question in benchmark.questions] == [row["image"] for row in rows]
    last = benchmark.questions[-1]
    assert (last.question_id, last.prompt) == ("h4", "How many cups? Answer with a number.")
    assert [benchmark.score(last, reply).metrics["score"] for reply in ("Four.", "3")] == [1, 0]


def test_pixmo_count_takes_downloads_by_checksum_and_says_what_is_missing(tmp_path):
    urls, images = [f"https://example.invalid/{n}" for n in range(4)], [picture(n * 50) for n in range(4)]
    rows = [
        {"image_url": url, "image_sha256": sha256_bytes(content), "label": "cups", "count": 2}
        for url, content in zip(urls, images, strict=True)
    ]
    with pytest.raises(BadInput, match="never fetched"):
        load_public("pixmo-count", write(tmp_path, {split("test"): rows}), None)
    by_url = [f"images/{sha256_bytes(url.encode())}" for url in urls]
    downloads = {by_url[0]: images[0], by_url[1]: picture(255), "any name.jpg": images[3]}
    benchmark = load_public("pixmo-count", write(tmp_path, downloads), None)
    assert [(each.question_id, each.media[0].images()[0]) for each in benchmark.questions] == [
        ("0", images[0]),
        ("3", images[3]),
    ]
    assert "2 of 4" in benchmark.notes[0] and "1, 2" in benchmark.notes[0] and "n = 2" in benchmark.notes[1]


def test_a_turned_image_is_shown_as_its_mask_was_drawn(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for stored_size in (SIZE, SIZE[::-1]):
        turned = encoded(Image.new("RGB", stored_size), "JPEG", exif=exif)
        benchmark = load_public("where2place", write(tmp_path, WHERE2PLACE | {"images/a.jpg": turned}), None)
        shown = Image.open(io.BytesIO(benchmark.questions[0].media[0].images()[0]))
        assert shown.size == SIZE and not shown.getexif()


def test_a_mask_of_another_size_is_stretched_and_noted(tmp_path):
    larger = encoded(Image.new("RGB", (320, 160)))
    benchmark = load_public("where2place", write(tmp_path, WHERE2PLACE | {"images/a.jpg": larger}), "xy_pixel")
    assert benchmark.score(benchmark.questions[0], "[[240, 40]]").metrics["hit_rate"] == 1
    assert "masks/00.jpg" in benchmark.notes[-1]


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("where2place", {}, "no point_questions.jsonl"),
        ("where2place", {k: v for k, v in WHERE2PLACE.items() if "masks" not in k}, "masks/00.jpg is missing"),
        ("where2place", WHERE2PLACE | {"images/a.jpg": picture()[:-40]}, "images/a.jpg is damaged"),
        ("where2place", WHERE2PLACE | {"masks/00.jpg": mask()[:-30]}, "masks/00.jpg is damaged"),
        ("where2place", WHERE2PLACE | {"point_questions.jsonl": b'{"a'}, "point_questions.jsonl is damaged"),
        ("where2place", WHERE2PLACE | {"point_questions.jsonl": b"{}"}, "row 0 of point_questions.jsonl has no text"),
        ("where2place", {split("test"): b"a pointer"}, "00001.parquet is damaged"),
        ("where2place", {split("test"): [FLAGEVAL] * 2}, "several questions have the id 7"),
        ("where2place", {"data/test-00000-of-00002.parquet": [FLAGEVAL]}, "one of 2 files"),
        ("roboafford", {"annotations_normxy.json": [{"img": "../a.jpg"}]}, "outside the dataset"),
        ("roboafford", {"annotations_normxy.json": []}, "holds no question"),
        ("robospatial", dict(list(ROBOSPATIAL.items())[:2]), "split configuration"),
        ("refspatial", {}, "Location/question.json"),
        ("pointarena", ARENA | {"selected_masks.zip": b"PK"}, "selected_masks.zip is damaged"),
        ("pointarena", {"data.json": ARENA["data.json"]}, "é_mask.png is not in selected_masks.zip"),
        ("sharerobot-affordance", {"test.json": SHAREROBOT["trajectory/test.json"]}, "not a box in pixels"),
        ("pointbench", {}, "Choose from: where2place"),
    ],
)
def test_bad_data_is_named_on_loading(tmp_path, name, files, message):
    with pytest.raises(BadInput, match=message):
        load_public(name, write(tmp_path, files), None)


def test_unknown_choices(tmp_path):
    for arguments, message in ((("xy", None), "convention"), ((None, "hull"), "polygon, mask")):
        with pytest.raises(BadInput, match=message):
            load_public("robospatial", str(tmp_path), *arguments)
    assert len(AVG_7) == 7 and set(PUBLIC) - set(AVG_7) == {"sharerobot-trajectory"}


def test_no_location_means_the_hub(tmp_path, monkeypatch):
    write(tmp_path, WHERE2PLACE)
    monkeypatch.setattr(loading, "open_files", {"hf://datasets/wentao-yuan/where2place": FolderFiles(tmp_path)}.get)
    assert [question.question_id for question in load_public("where2place", None, None).questions] == ["7"]


def test_real_roboafford(shared_data):
    folder = shared_data / "benchmarks/roboafford"
    rows = json.loads((folder / "annotations_normxy.json").read_text())
    own = load_public("roboafford", str(folder), None)
    assert [question.prompt for question in own.questions] == [row["question"] for row in rows]
    subsets = Counter(question.subset for question in own.questions)
    assert subsets == {"object affordance": 124, "object reference": 114, "spatial affordance": 100}
    assert len({question.group for question in own.questions}) == 100 and not own.notes
    masks = (np.asarray(Image.open(folder / "masks" / row["mask"]).convert("L")) > 127 for row in rows)
    points = [deepest_point(each)[0] for each in masks]
    declared = load_public("roboafford", str(folder), "xy_1000")
    for benchmark in (own, *(replace(declared, convention=each) for each in list(CONVENTIONS)[1:])):
        replies = {str(row): reply_at(point, benchmark, (640, 480)) for row, point in enumerate(points)}
        assert fmean(score.metrics["score"] for score in benchmark.score_all(replies, {}).values()) >= 0.99


def test_real_pointarena_rows(shared_data, tmp_path):
    """Its images are not there, so each name gets a stand-in."""
    for name in ("data.json", "pixmo_metadata.csv"):
        shutil.copy(shared_data / "benchmarks/pointarena" / name, tmp_path)
    rows, image, region = json.loads((tmp_path / "data.json").read_bytes()), picture(), mask()
    images = {unicodedata.normalize("NFD", f"{row['category']}/{row['image_filename']}"): image for row in rows}
    masks = {row["mask_filename"]: region for row in rows}
    folder = write(tmp_path, {"selected_images.zip": zipped(images), "selected_masks.zip": zipped(masks)})
    benchmark = load_public("pointarena", folder, None)
    subsets = Counter(question.subset for question in benchmark.questions)
    assert subsets == {"affordable": 198, "spatial": 195, "reasoning": 193, "steerable": 200, "counting": 196}
    assert not benchmark.notes
    with (tmp_path / "pixmo_metadata.csv").open(encoding="utf-8") as file:
        references = {row["image_filename"]: row["points"] for row in csv.DictReader(file)}
    for row, question in zip(rows, benchmark.questions, strict=True):
        assert question.prompt.startswith(row["user_input"].strip())
        if row["category"] == "steerable":
            given = json.loads(references[row["image_filename"]])[0]
            assert f"[{given['x'] * 1.6:.1f}, {given['y'] * 0.8:.1f}]" in question.prompt
        elif row["category"] == "counting":
            assert benchmark.score(question, json.dumps([{"point": ON}] * row["count"])).metrics["score"] == 1
