"""Files that are nested too deeply, too large or not UTF-8 are refused by name, in every reader."""

import io
import json
import tracemalloc

import pytest

from groundmill.errors import BadInput, Unreadable
from groundmill.review.answers import read_annotators
from groundmill.util import text_files
from groundmill.util.text_files import JsonStream
from tests.support.labelled_sets import opened, write_image
from tests.support.lerobot_writer import write_lerobot

pytestmark = pytest.mark.usefixtures("index_cache")

# Deep enough to end Python's own parser.
DEEP = "[" * 6000 + "]" * 6000
TURNS = '{"image": "1.jpg", "conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]}'
IMAGES = '"images": [{"id": 1, "file_name": "1.jpg"}]'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("instances.json", DEEP),
        ("instances.json", f'{{"info": {DEEP}, {IMAGES}}}'),
        ("labels.json", f'{{{IMAGES}, "annotations": [{DEEP}]}}'),
        ("talk.json", f"[{TURNS}, {DEEP}]"),
        ("talk.jsonl", f"{TURNS}\n{DEEP}\n"),
    ],
    ids=lambda value: value[:14],
)
def test_a_deeply_nested_label_file_is_refused_in_little_memory(tmp_path, name, content):
    write_image(tmp_path / "1.jpg")
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match=f"{name} is nested more than 64 levels"):
        opened(tmp_path)
    tracemalloc.start()  # now that the readers are imported
    try:
        with pytest.raises(BadInput):
            opened(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["info.json", "episodes.jsonl", "modality.json"])
def test_deeply_nested_metadata_is_refused(tmp_path, name):
    root = write_lerobot(tmp_path / "discs", 1)
    (root / "meta" / name).write_text(DEEP)
    with pytest.raises(BadInput, match=f"{name}.* nested more than 64 levels"):
        opened(root)


def test_one_episodes_deep_file_costs_only_that_episode(tmp_path):
    (tmp_path / "bad.json").write_text(DEEP)
    (tmp_path / "good.json").write_text('{"action": [[0], [1]]}')
    source = opened(tmp_path, layout={"episodes": "*.json", "signals": ["action"]})
    assert source.read("good").length == 2
    with pytest.raises(Unreadable, match=r"bad\.json is nested more than 64 levels"):
        source.read("bad")


@pytest.mark.parametrize("buffer_bytes", [1, 2, 3, 7, 4096])
def test_brackets_in_strings_are_not_nesting_wherever_a_read_ends(buffer_bytes, monkeypatch):
    monkeypatch.setattr(text_files, "READ_CHARACTERS", buffer_bytes)
    records = [{"counts": '\\"[' * 70 + "\\"}, {"counts": "\\\\" + "{" * 70}, json.loads("[" * 63 + "]" * 63)]

    def streamed(content):
        return list(JsonStream(io.BytesIO(json.dumps(content).encode()), "a").rows(lists_are_rows=False))

    assert streamed(records) == records
    with pytest.raises(BadInput, match="nested more than 64"):
        streamed([*records, [records[-1]]])


def test_a_streamed_file_may_be_of_any_size_but_a_record_may_not(monkeypatch):
    monkeypatch.setattr(text_files, "READ_CHARACTERS", 9)

    def streamed(records):
        content = json.dumps({"other": [{"b": 1}] * 99, "wanted": records})
        return list(JsonStream(io.BytesIO(content.encode()), "a", max_record_bytes=100).member("wanted"))

    assert streamed([{"a": 1}] * 99) == [{"a": 1}] * 99
    with pytest.raises(BadInput, match="A record of a is over the limit"):
        streamed([{"a": [[1]] * 99}])


def test_a_reviewers_file_in_another_encoding_is_refused_and_not_changed(tmp_path):
    (path := tmp_path / "verdicts/a/user_state.json").parent.mkdir(parents=True)
    state = '{"user_id": "José", "instance_id_to_label_to_value": {}}'
    path.write_bytes(state.encode("cp1252"))
    with pytest.raises(BadInput, match=r"user_state\.json is not UTF-8"):
        read_annotators(tmp_path)
    path.write_bytes(state.encode("utf-8-sig"))
    assert [each.name for each in read_annotators(tmp_path)] == ["José"]
