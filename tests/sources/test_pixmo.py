import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groundmill.errors import BadInput, Unreadable
from groundmill.sources import why_no_images
from groundmill.util.hashing import sha256_bytes, sha256_file
from tests.support.labelled_sets import coverage, imported, opened, write_image

pytestmark = pytest.mark.usefixtures("index_cache")

URL = "https://pictures.invalid/table.jpg"
URL_HASH = sha256_bytes(URL.encode())


def row(label, *percents, **more):
    points = [{"x": x, "y": y} for x, y in percents]
    return {"image_url": URL, "label": label, "points": points, "count": len(points)} | more


def dataset(folder, rows, suffix="jsonl"):
    write_image(folder / "pixmo_images" / URL_HASH, (30, 40), orientation=6)
    path = folder / f"train.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif suffix == "csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([rows[0].keys(), *(each.values() for each in rows)])
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return opened(folder)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_listed_points_are_in_percent_of_the_upright_image(tmp_path, suffix):
    labels = imported(dataset(tmp_path, [row("cups", (25, 50), (100, 10)), row("dog")], suffix))
    assert [(each.label, each.point) for each in labels.objects] == [("cups", (10, 15)), ("cups", (40, 3))]
    assert coverage(labels) == {"complete": {"cups"}, "absent": {"dog"}}
    assert [(each.text, len(each.object_ids)) for each in labels.expressions] == [("cups", 2), ("dog", 0)]


def test_pixmo_count_is_in_pixels_and_a_bare_count_is_no_absence(tmp_path):
    rows = [row("cups", points={"x": [25, 5], "y": [20, 6]}, count=2), row("forks", points=None, count=3)]
    labels = imported(dataset(tmp_path, rows, "parquet"))
    assert [each.point for each in labels.objects] == [(25, 20), (5, 6)]
    assert coverage(labels) == {"complete": {"cups"}}
    assert [(turn.question, turn.answer) for turn in labels.conversations] == [
        ("How many forks are there in the image?", "3")
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [row("cups", (25, 50), count=None)],
        [row("cups", (25, 50), count=2)],
        [row("cups", (25, 50)), row("Cups", (25, 50), (50, 50))],
        [row("cups", points="[{", count=0)],
        [row("cups", count=None)],
    ],
)
def test_doubtful_rows_are_not_complete(tmp_path, rows):
    labels = imported(dataset(tmp_path, rows))
    assert not (labels.coverage or labels.expressions or labels.conversations)


def test_two_people_pointing_at_one_object_make_one_object(tmp_path):
    labels = imported(dataset(tmp_path, [row("cup", (25, 50)), row("cup", (26, 51))]))
    assert (len(labels.objects), coverage(labels)) == (1, {"complete": {"cup"}})


@pytest.mark.parametrize(("point", "unit"), [((320, 50), "pixels"), ((0.3, 0.5), "fractions")])
def test_points_in_another_unit_are_refused(tmp_path, point, unit):
    with pytest.raises(BadInput, match=f"train.jsonl should be in percent.*{unit}"):
        dataset(tmp_path, [row("cup", point)])


def test_an_image_is_checked_against_its_hash(tmp_path):
    with pytest.raises(Unreadable, match="not the image that was labelled"):
        imported(dataset(tmp_path, [row("cup", (25, 50), image_sha256="0" * 64)]))
    sha256 = sha256_file(tmp_path / "pixmo_images" / URL_HASH)
    assert imported(dataset(tmp_path, [row("cup", (25, 50), image_sha256=sha256)])).objects[0].kept


def test_real_rows_say_what_is_missing_and_are_read_once_it_is_there(shared_data, tmp_path):
    folder = shared_data / "labelled/pixmo-points-rows"
    assert "main_lab1.jpeg is missing, as is every image that pixmo_metadata.csv" in why_no_images(opened(folder))
    (tmp_path / "rows.csv").symlink_to(folder / "pixmo_metadata.csv")
    write_image(tmp_path / "images/main_lab1.jpeg", (200, 100))
    (floor,) = imported(opened(tmp_path)).objects
    assert (floor.label, floor.point) == ("Background white floor", pytest.approx((159.74, 71.57), abs=0.01))
