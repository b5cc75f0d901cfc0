import io

import pytest

from groundmill.sources.files.mp4_header import stated_duration_s
from tests.support.lerobot_writer import FPS, picture, write_video


@pytest.mark.parametrize(
    ("name", "options", "is_stated"),
    [
        ("a.mp4", {}, True),
        ("a.mov", {}, True),
        ("a.mp4", {"movflags": "faststart"}, True),
        ("a.mp4", {"movflags": "frag_keyframe"}, False),  # its header tells of the first fragment only
        ("a.mkv", {}, False),
        ("a.avi", {}, False),
    ],
)
def test_a_header_gives_the_whole_duration_or_none(tmp_path, name, options, is_stated):
    write_video(path := tmp_path / name, [picture(0, 0, frame) for frame in range(25)], **options)
    assert stated_duration_s(io.BytesIO(path.read_bytes())) == (25 / FPS if is_stated else None)
    assert [stated_duration_s(io.BytesIO(path.read_bytes()[:cut])) for cut in (0, 10, 100)] == [None] * 3
