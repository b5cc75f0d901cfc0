import io

import pytest
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.training.data.samples import stream_samples
from groundmill.training.job import StreamPosition
from tests.support.labelled_sets import imported, opened, write_image, write_json
from tests.support.lerobot_writer import identify, picture, write_video
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.usefixtures("index_cache")


def record(image, *texts):
    turns = [{"from": ("human", "gpt")[number % 2], "value": text} for number, text in enumerate(texts)]
    return {"conversations": turns} | ({"image": image} if image else {})


def dataset(folder, *records):
    write_json(folder / "mix.json", records, "utf-8-sig")
    write_image(folder / "images/a.png")
    write_image(folder / "images/b.png", colour="blue")
    return opened(folder)


def turns(labels):
    return [(each.conversation, each.question, each.answer) for each in labels.conversations]


def test_records_on_one_image_make_one_episode_without_placeholders(tmp_path):
    source = dataset(
        tmp_path,
        record(None, "Hello?", "Hello."),
        record("a.png", "<image>\nWhat?", "A wall.", "How many?", 0),
        record("./a.png", "Is <image> red?\n<image>", "Yes"),
    )
    assert (source.format, source.episodes()) == ("llava", ["a"])
    assert turns(imported(source)) == [(0, "What?", "A wall."), (0, "How many?", "0"), (1, "Is red?", "Yes")]
    assert "Records of text alone, left out: 1." in source.reader.notes


def test_several_images_keep_their_order_and_all_must_be_there(tmp_path):
    source = dataset(
        tmp_path, *(record(pair, "<image><image>Which?", "1") for pair in (["b.png", "a.png"], ["a", "c"]))
    )
    labels = imported(source, "b + a")
    assert [frame.source_path for frame in labels.frames] == ["images/b.png", "images/a.png"]
    assert labels.conversations[0].frame_ids == tuple(frame.frame_id for frame in labels.frames)
    with pytest.raises(Unreadable, match="c is missing"):
        imported(source, "a + c")


def test_a_conversation_ends_at_its_first_broken_exchange(tmp_path):
    source = dataset(tmp_path, record("a.png", "One?", "1", "Two?", None, "And so?", "3"), record("b.png", "Why?"))
    assert (source.episodes(), turns(imported(source))) == (["a"], [(0, "One?", "1")])
    assert sum("cut short" in note or "no answered question" in note for note in source.reader.notes) == 2


@pytest.mark.parametrize("path", ["llava-format", "llava-format/demo", "llava-format/demo/single_images.json"])
def test_real_records(shared_data, path):
    source = opened(shared_data / "labelled" / path)
    assert source.episodes() == ["demo/images/10095", "demo/images/10149"]
    assert turns(imported(source)) == [
        (0, "Is the value of Favorable 38 in 2015?", "Yes"),
        (1, "How many values are below 40 in Unfavorable graph?", "6"),
    ]


def test_a_video_is_eight_frames_in_order_and_reaches_training_so(tmp_path):
    write_video(tmp_path / "set/clips/a.mp4", [picture(0, 0, frame) for frame in range(40)])
    source = dataset(tmp_path / "set", record(None, "<video>\nWhat moves?", "Nothing.") | {"video": "clips/a.mp4"})
    assert turns(imported(source)) == [(0, "What moves?", "Nothing.")]
    (mill := WorkspaceDriver(tmp_path / "workspace", tmp_path / "set")).annotate_in_process()
    ((sample, _),) = stream_samples([build(mill, families=["vqa"], validation_share=0)], 0, 1, StreamPosition())
    assert [identify(Image.open(io.BytesIO(each)))[2] for each in sample.images] == list(range(2, 40, 5))


def test_a_record_whose_video_cannot_be_shown_is_left_out(tmp_path):
    both, frames = (
        record("a.png", "<video>Why?", "So.") | {"video": "a.mp4"},
        record(None, "Why?", "So.") | {"video": "frames"},
    )
    source = dataset(tmp_path, both, frames, record("b.png", "What?", "Blue."))
    assert source.episodes() == ["b"] and any("no file, left out: 2" in note for note in source.reader.notes)
