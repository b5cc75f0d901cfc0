import io
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from groundmill.viewing.show.episode import import_rerun
from groundmill.viewing.show.sample import WIDTH_PX
from tests.support.lerobot_writer import CAMERAS, FPS, GRASP, LAYOUTS, LENGTH, RELEASE, identify
from tests.support.releases import tampered
from tests.support.written_releases import format_1_release

MAGENTA, GREEN = (255, 0, 200), (0, 230, 118)
A_POINT = "FROM qa WHERE dataset = 'scattered' AND answer_form = 'point' AND len(object_ids) = 1 ORDER BY answer_id"


def test_an_answer_is_drawn_on_its_evidence(built):
    (answer_id, sample_id, turn, (object_id,)), *_ = built.sql(
        f"SELECT answer_id, sample_id, turn, object_ids {A_POINT}"
    )
    shown = built.json("show", answer_id[:8])
    assert shown["answers"] == built.json("show", f"{sample_id}:{turn}")["answers"]
    ((answer,), scale) = shown["answers"], WIDTH_PX / 240
    assert ([each["object_id"] for each in answer["evidence"]], answer["fault"]) == ([object_id], None)
    ((x1, y1, x2, y2),) = built.sql(f"SELECT x1, y1, x2, y2 FROM objects WHERE object_id = '{object_id}'")
    image = Image.open(shown["path"])
    assert image.getpixel(((x1 + x2) / 2 * scale, (y1 + y2) / 2 * scale)) == MAGENTA
    assert image.getpixel((x1 * scale + 1, y2 * scale - 4)) == GREEN
    ((turns,),) = built.sql(f"SELECT count(*) FROM qa WHERE sample_id = '{sample_id}'")
    printed = built.run("show", sample_id).stdout
    assert (printed.count("It agrees with its evidence."), answer_id in printed) == (turns, True)


def test_a_wrong_answer_is_called_wrong(built, tmp_path):
    (sample_id, turn), *_ = built.sql(f"SELECT sample_id, turn {A_POINT}")

    def move(shard):
        shard.samples[:] = [replace(each, answer="[[0, 0]]") for each in shard.samples]

    printed = built.run("show", f"{sample_id}:{turn}", "--release", tampered(built.release, tmp_path, move)).stdout
    assert "It fails its check: a point is not well inside" in printed


def test_a_frame_says_why_a_question_was_not_asked_and_names_the_rivals(built):
    frames = built.sql("SELECT frame_id FROM frames WHERE dataset = 'discs' AND episode = '0' ORDER BY frame_index")
    ((frame_id,), *_) = frames
    shown = built.json("show", frame_id)
    cups = {each["object_id"] for each in shown["objects"] if each["label"] == "cup" and each["kept"]}
    several = [row for row in shown["unasked"] if row["reason"] == "several_match" and "cup" in row["question"]]
    assert len(cups) == 2
    assert several
    assert all({each["object_id"] for each in row["rivals"]} == cups for row in several)
    assert [(len(shown["unasked"]),)] == built.sql(f"SELECT count(*) FROM unasked WHERE frame_id = '{frame_id}'")
    assert [(len(shown["asked"]),)] == built.sql(f"SELECT count(*) FROM qa WHERE '{frame_id}' IN frame_ids")
    assert re.search(r"several_match: .* #\d cup, #\d cup", built.run("show", frame_id).stdout)
    of_one = built.run("show", min(cups), "--all").stdout
    assert (min(cups) in of_one, max(cups) in of_one, "several_match" in of_one) == (True, False, True)


def test_a_frame_has_the_lakes_labels_unless_a_release_is_named(copy):
    ((frame_id,), *_) = copy.sql("SELECT frame_ids[1] FROM qa WHERE dataset = 'discs'")
    copy.configure(decide={"min_mask_score": 0.99})
    copy.annotate_in_process()
    copy.run("reject", frame_id, "--why", "blurred", "--by", "ann")
    now, then = copy.json("show", frame_id), copy.json("show", frame_id, "--release", "mine")
    assert "poor_mask" in {each["drop_reason"] for each in now["objects"]}
    assert (any(each["kept"] for each in now["objects"]), any(each["kept"] for each in then["objects"])) == (
        False,
        True,
    )
    printed = copy.run("show", frame_id).stdout
    assert "poor_mask: the mask is empty" in printed
    assert f"Rejected by ann: frame {frame_id}. blurred" in printed
    shutil.rmtree(copy.folder / "lake/releases")
    assert "No release has considered this frame" in copy.run("show", frame_id).stdout


def test_a_release_of_the_first_format_is_shown(mill, tmp_path):
    format_1_release(mill.folder)
    ((sample_id, frame_id), *_) = mill.sql("SELECT sample_id, frame_ids[-1] FROM qa ORDER BY ALL")
    assert [each["fault"] for each in mill.json("show", sample_id)["answers"]][:1] == [None]
    assert mill.json("show", frame_id)["asked"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0123456789"], "No sample, answer, object or frame"),
        (["discs"], "is not an id"),
        (["discs/99"], "That dataset's first is discs/0."),
        (["other/0"], "any of the lake's datasets: scattered, discs."),
        (["discs/0", "--out", "groundmill.yaml"], "--out must be a .rrd file."),
        (["discs/0", "--release", "none"], "There is no release named"),
    ],
)
def test_bad_input_gets_one_message(built, arguments, message):
    assert message in built.run("show", *arguments, status=2).stderr


@mock.patch.dict(os.environ)
def read_back(path):
    """By entity and component, each row's time in seconds and its values, through Rerun's own reader."""
    import_rerun()
    from rerun.chunk import RrdReader

    reader, rows = RrdReader(path), defaultdict(lambda: defaultdict(list))
    assert reader.blueprints()
    for chunk in (chunk for chunk in reader.stream() if not chunk.is_static):
        batch = chunk.to_record_batch()
        times_s = (batch["time"].cast("int64").to_numpy() / 1e9).round(3).tolist()
        for name in batch.column_names:
            values = batch[name].to_pylist() if ":" in name or name == "object_id" else [None] * len(batch)
            rows[chunk.entity_path.replace("\\", "")][name] += [
                e for e in zip(times_s, values, strict=True) if e[1] is not None
            ]
    return rows


def test_an_episode_has_its_video_tracks_gripper_and_questions_on_one_timeline(built):
    shown = built.json("show", "discs/0")
    rows = read_back(shown["path"])
    for number, camera in enumerate(CAMERAS):
        video = sorted(rows[f"/video/{camera}"]["EncodedImage:blob"])
        seen = [(at_s, identify(Image.open(io.BytesIO(bytes(blob))))) for at_s, (blob,) in video]
        assert seen == [(index / FPS, (0, number, index)) for index in range(LENGTH)]
    tracks = {
        path.rpartition("/")[2]: own
        for path, own in rows.items()
        if re.fullmatch(f"/keyframes/{CAMERAS[0]}/tracks/[^/]+", path)
    }
    assert sorted(tracks) == ["banana 1", "cup 1", "cup 2"]
    for name, x, y in LAYOUTS[0]:
        own = (rows["Boxes2D:centers"] for track, rows in tracks.items() if track.startswith(name))
        assert any(np.allclose([at for _, (at,) in centres], (x, y), atol=2) for centres in own)
    keyframes = built.sql(f"SELECT round(timestamp_s, 3) FROM frames WHERE episode = '0' AND camera = '{CAMERAS[0]}'")
    assert sorted((at_s,) for at_s, _ in tracks["banana 1"]["Boxes2D:centers"]) == sorted(keyframes)
    (curve,) = (dict(own["Scalars:scalars"]) for path, own in rows.items() if path.startswith("/grippers/"))
    assert [curve[index / FPS][0] > 0.5 for index in (0, GRASP + 3, RELEASE + 3)] == [True, False, True]
    logged = {(at_s, text[-25:-1]) for own in rows.values() for at_s, (text,) in own.get("TextLog:text", ())}
    asked = built.sql(
        "SELECT round(timestamp_s, 3), answer_id FROM qa JOIN frames ON frame_id = frame_ids[-1] "
        "WHERE qa.dataset = 'discs' AND episode = '0'"
    )
    assert len(asked) == shown["questions"] > 0
    assert logged >= set(asked)


def test_an_episode_whose_dataset_is_gone_keeps_its_keyframes(copy):
    ((frame_id,), *_) = copy.sql("SELECT frame_id FROM frames WHERE dataset = 'discs' AND episode = '1'")
    copy.configure(datasets=[{"name": "discs", "path": str(copy.folder / "gone")}])
    finished = copy.run("show", frame_id, "--episode", "--json")
    assert "only keyframes" in finished.stderr
    paths = read_back(json.loads(finished.stdout)["path"]).keys()
    assert {path.split("/")[1] for path in paths} == {"keyframes", "log"}
    assert f"/keyframes/{CAMERAS[0]}/tracks/bowl 1" in paths


def test_without_rerun_it_says_what_to_install(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    assert "pip install '.[rerun]'" in built.run("show", "discs/0", status=2).stderr
