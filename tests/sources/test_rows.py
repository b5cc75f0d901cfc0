"""A table that one command reads, every command reads the same."""

import io
import json
import math

import pytest

from groundmill.errors import BadText
from groundmill.release.exclusion.files import read_file
from groundmill.sources.files.base import FolderFiles
from groundmill.sources.files.rows import read_rows
from groundmill.sources.labelled import label_files
from groundmill.util import text_files
from tests.support.labelled_sets import opened

ROWS = [{"image": "café.jpg", "action": 1}, {"image": "b.jpg", "action": 2}]


def rows_in(content, name, **options):
    return list(read_rows(io.BytesIO(content), name, **options))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "image;action\r\ncafé.jpg;1\r\nb.jpg;2\r\n"),
        ("t.csv", "image, action\rcafé.jpg, 1\r\rb.jpg, 2"),
        ("t.jsonl", '{"image": "café.jpg", "action": 1, "x": NaN}\n\ufeff{"image": "b.jpg", "action": 2}\n'),
        ("t.jsonl", json.dumps(ROWS, indent=1)),
        ("t.json", json.dumps(ROWS)),
    ],
)
def test_labels_layouts_and_benchmarks_agree(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    files = FolderFiles(tmp_path)
    assert [row["image"] for row in label_files.rows(files, name)] == ["café.jpg", "b.jpg"]
    assert read_file(files, name).paths == ["b.jpg", "café.jpg"]
    reader = opened(tmp_path, layout={"episodes": name.replace("t.", "*."), "signals": ["action"]}).reader
    assert reader.read("t").signals["action"].tolist() == [[1], [2]]


@pytest.mark.parametrize("characters", range(1, 24))
def test_values_are_whole_wherever_a_read_ends(characters, monkeypatch):
    monkeypatch.setattr(text_files, "READ_CHARACTERS", characters)
    values = [1.5e300, "x" * 200, -12345.678e-9, {"a": "],[\U0001f600"}, -math.inf, False, None, [], 7]
    assert rows_in(json.dumps(values).encode(), "t.json") == values


def test_half_of_an_emoji_becomes_text_that_can_be_stored():
    assert rows_in(rb'["\ud83d\ude00", "cut \ud83d"]', "t.json") == ["\U0001f600", "cut ?"]


def test_a_line_that_is_a_list_of_numbers_is_one_row():
    assert rows_in(b"[1, 2]\n[3, 4]\n", "t.jsonl") == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"a\nb\ncaf\xe9", r"t\.csv is not UTF-8 text \(line 3\)"),
        ("t.json", b'[\n{},\n"caf\xe9"]', r"t\.json is not UTF-8 text \(line 3\)"),
        ("t.json", "[{}]".encode("utf-16"), r"t\.json is not UTF-8 text \(line 1\)"),
        ("t.jsonl", b'{}\n{"a": }\n{}', r"t\.jsonl is damaged or cut short.*line 2"),
        ("t.json", b"[{}, {}", r"t\.json is damaged or cut short"),
        ("t.parquet", b"PAR1", r"t\.parquet is damaged or cut short"),
        ("t.json", b'["' + b"x" * 200_000 + b'"]', r"t\.json is over the limit"),
        ("t.csv", b"x" * 200, r"t\.csv is over the limit"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_named(name, content, message):
    with pytest.raises(BadText, match=message):
        rows_in(content, name, max_row_bytes=100)
