import pytest

from groundmill.errors import BadInput
from groundmill.util import text_files
from groundmill.util.text_files import MAX_NESTING, parse_json, read_text


def test_text_is_read_as_written_with_or_without_a_byte_order_mark(tmp_path):
    for encoding in ("utf-8", "utf-8-sig"):
        (tmp_path / "names.txt").write_bytes("café\r\n杯子".encode(encoding))
        assert read_text(tmp_path / "names.txt") == "café\r\n杯子"


def test_another_encoding_is_refused_with_the_file_and_line(tmp_path):
    (tmp_path / "names.txt").write_bytes("cup\ncafé".encode("cp1252"))
    with pytest.raises(BadInput, match=r"names.txt is not UTF-8 text \(line 2\)"):
        read_text(tmp_path / "names.txt")


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_is_read_up_to_the_limit_of_nesting(opening, closing):
    assert parse_json(opening * MAX_NESTING + '"[[{{"' + closing * MAX_NESTING, "a.json")
    for depth in (MAX_NESTING + 1, 100_000):
        with pytest.raises(BadInput, match=r"a\.json is nested more than 64 levels"):
            parse_json(opening * depth + "1" + closing * depth, "a.json")


def test_what_is_past_the_limit_of_size_is_not_read(tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(text_files.MAX_TEXT_BYTES + 1)
    with pytest.raises(BadInput, match=r"huge\.json is over the limit of 256 MB"):
        read_text(tmp_path / "huge.json")
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 4)
    with pytest.raises(BadInput, match="over the limit"):
        parse_json(b"[1, 2]", "a.json")


def test_broken_json_is_named_and_can_be_caught_as_a_value_error():
    with pytest.raises(ValueError, match=r"a\.json is not valid JSON: .* line 1 column 5"):
        parse_json(b"[1, }", "a.json")
