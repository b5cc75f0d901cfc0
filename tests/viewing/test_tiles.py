"""What `browse` does on its own side of FiftyOne."""

import io
import json
import socket
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.lake.rejections import rejections_in_force
from groundmill.records.geometry import to_answer_scale
from groundmill.release.export.where import matching
from groundmill.release.shards import read_shard
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.queries import Query
from groundmill.settings.workspace import Workspace
from groundmill.viewing.browse import app, filling
from groundmill.viewing.browse.choosing import Draw
from groundmill.viewing.browse.tags import TagFollower
from groundmill.viewing.browse.tiles import TILES_FILE, Tiles
from groundmill.viewing.published import Answer, Release
from tests.support import builders, written_releases
from tests.support.releases import build


def lake_of(mill):
    return Lake.of(Workspace.open(mill.folder))


def written(tiles):
    tiles.write()
    return [json.loads(line) for line in (tiles.folder / TILES_FILE).read_text().splitlines()]


@pytest.fixture
def new_tiles(tmp_path_factory):
    return lambda *rejections: Tiles(tmp_path_factory.mktemp("tiles"), rejections)


@pytest.fixture
def answer_ids(new_tiles):
    def drawn(release, where=None, limit=1000, seed=0):
        count = filling.add_answers(tiles := new_tiles(), Release(release), Draw(where, limit, seed))
        return count, [each["fields"]["answer_id"] for each in written(tiles)]

    return drawn


def test_a_draw_is_seeded_and_reaches_every_shard(copy, answer_ids, monkeypatch):
    monkeypatch.setattr("groundmill.release.shards.SCENES_PER_SHARD", 2)
    sharded = build(copy, "mine")
    assert len(Release(sharded).shard_numbers) > 3
    count, first = answer_ids(sharded, limit=12)
    assert ([(count,)], len(set(first))) == (copy.sql("SELECT count(*) FROM qa"), 12)
    assert first == answer_ids(copy.release, limit=12)[1]
    assert first[:5] == answer_ids(sharded, limit=5)[1] != answer_ids(sharded, limit=5, seed=1)[1]


def test_where_means_what_it_means_to_export_and_knows_cameras_and_names(built, answer_ids):
    shard, where = read_shard(built.release, 0), "family = 'count' AND episode LIKE '%3'"
    exported = matching(shard.samples, {each.scene_id: each.episode for each in shard.scenes}, where)
    assert answer_ids(built.release, where)[0] == len(exported) > 0
    for where, truth in {
        "camera LIKE '%front'": "frame_ids[-1] IN (SELECT frame_id FROM frames WHERE camera LIKE '%front')",
        "'bowl' IN names AND turn = 0": """turn = 0 AND (query LIKE '%"bowl"%'
            OR list_has_any(object_ids, (SELECT list(object_id) FROM objects WHERE label = 'bowl')))""",
    }.items():
        expected = [each for (each,) in built.sql(f"SELECT answer_id FROM qa WHERE {truth} ORDER BY ALL")]
        assert sorted(answer_ids(built.release, where)[1]) == expected != []


@pytest.mark.parametrize("where", ["family = count", "turn = 'x'", "true; DROP TABLE samples", "(", "count(*) > 1"])
def test_a_bad_condition_names_the_columns(built, answer_ids, where):
    with pytest.raises(BadInput, match=r"the columns are sample_id, .*camera, names"):
        answer_ids(built.release, where)


def test_frames_have_kept_and_dropped_boxes_with_scores_and_reasons(copy, new_tiles):
    copy.configure(datasets=[each | {"block": ["bottle"]} for each in copy.settings["datasets"]])
    copy.annotate_in_process()
    where = "dataset = 'discs' AND 'blocked' IN drop_reasons AND 'bowl' IN names"
    tiles = new_tiles()
    assert filling.add_frames(tiles, lake_of(copy), Draw(where, 2, 0)) > len(tiles) == 2
    labels = written(tiles)[0]["labels"]
    (bowl,), bottle = labels["kept"], next(each for each in labels["dropped"] if each["drop_reason"] == "blocked")
    assert (bowl["label"], bottle["label"], "block" in bottle["why"]) == ("bowl", "bottle", True)
    assert [(bowl["confidence"],)] == copy.sql(
        f"SELECT round(score, 3) FROM objects WHERE object_id = '{bowl['object_id']}'"
    )
    assert np.asarray(Image.open(bowl["mask_path"]), bool).mean() == pytest.approx(np.pi / 4, abs=0.06)


def picture_with(size, box, colour, exif=b""):
    image, encoded = Image.new("RGB", size, "grey"), io.BytesIO()
    image.paste(colour, box)
    image.save(encoded, "JPEG", exif=exif, quality=95)
    return replace(builders.frame(colour, image=image), image=encoded.getvalue())


def colour_at(tile, x, y):
    image = Image.open(tile["filepath"])
    assert (list(image.size), dict(image.getexif())) == (tile["size"], {})
    return tuple(round(level / 255) for level in image.getpixel((x * image.width, y * image.height)))


@pytest.mark.parametrize("is_choice", [False, True])
def test_marks_land_on_their_objects_in_two_images_of_different_sizes(new_tiles, is_choice):
    (turned := Image.Exif())[ExifTags.Base.Orientation] = 6
    red_box, blue_box = (20, 120, 60, 160), (60, 10, 80, 30)
    first, second = picture_with((400, 200), red_box, "red", turned), picture_with((90, 120), blue_box, "blue")
    marks = [
        {"box": to_answer_scale(box, frame.size), "image": number}
        for number, (box, frame) in enumerate(((red_box, first), (blue_box, second)))
    ]
    options = [{"text": "nothing"}, {"mark": marks[1]}] if is_choice else None
    query = Query(ask="point", mark=marks[0], options=options).to_json()
    text = "B" if is_choice else json.dumps([to_answer_scale((70, 20), second.size)])
    turn = written_releases.turn("s", "s", ["red", "blue"], "Where has it gone?", text, query=query)
    view = SceneView(replace(builders.scene(), frames=(first, second)), (first, second))
    (tiles := new_tiles()).add_answer(0, Answer(turn, view, [first.image, second.image], Truth(), None), [turn], "r@1")
    (tile,) = written(tiles)

    def inside(field):
        ((x, y, width, height),) = (each["bounding_box"] for each in tile["labels"][field])
        return {colour_at(tile, x + share * width, y + share * height) for share in (0.15, 0.85)}

    assert inside("given") == {(1, 0, 0)}
    if is_choice:
        assert (inside("answer_box"), tile["labels"]["answer_box"][0]["label"]) == ({(0, 0, 1)}, "B")
    else:
        assert colour_at(tile, *tile["labels"]["answer_points"][0]["points"][0]) == (0, 0, 1)


def test_tags_reject_and_their_removal_undoes_it(copy, new_tiles):
    lake, draw = lake_of(copy), Draw("len(object_ids) = 1 AND answer_form = 'point'", 1, 0)
    filling.add_answers(tiles := new_tiles(), Release(copy.release), draw)
    (tile,) = written(tiles)
    ids = {kind: tile["fields"][f"{kind}_id"] for kind in ("answer", "sample", "frame")}
    on_box = ids | {"object": tile["labels"]["evidence"][0]["object_id"]}
    follower = TagFollower(lake, tiles.found, "ann", [])

    def after(tile_tags, box_tags=()):
        said = "\n".join(follower.follow([{"ids": ids, "tags": tile_tags}, {"ids": on_box, "tags": box_tags}]))
        return {(each.kind, each.rejected_id, each.reason) for each in rejections_in_force(lake)}, said

    standing, said = after(["good", "rejected", "reject object"])
    assert (standing, said.count("rejects nothing there")) == (set(), 2)
    assert after([], ["Reject: a bowl: not a cup"])[0] == {("answer", ids["answer"], "a bowl: not a cup")}
    assert after(["reject"])[1] == ""
    everything = {(kind, own, "") for kind, own in on_box.items() if kind != "answer"}
    assert after(["reject sample", "reject-frame"], ["reject object"])[0] == everything

    # The same rows as the command's, and the next browse starts with their tags.
    by_tag = copy.json("reject", "--list")
    filling.add_answers(again := new_tiles(*rejections_in_force(lake)), Release(copy.release), draw)
    (tile,) = written(again)
    assert (tile["tags"], tile["labels"]["evidence"][0]["tags"]) == (
        ["reject sample", "reject frame"],
        ["reject object"],
    )
    copy.run("reject", "--undo", ids["frame"])
    assert after([])[0] == set()
    by_command = copy.json("reject", *(own for _, own, _ in everything), "--by", "ann")
    assert sorted(json.dumps(e | {"rejected_at": 0}) for e in by_tag) == sorted(
        json.dumps(e | {"rejected_at": 0}) for e in by_command
    )


def test_an_augmented_copy_is_shown_and_a_tag_on_its_box_rejects_the_sources_object(copy, new_tiles):
    release, lake = build(copy, "mine", augment={"copies": 1}), lake_of(copy)
    ((answer_id,), *_) = copy.sql(
        "SELECT answer_id FROM qa WHERE answer_form = 'point' AND len(object_ids) = 1 "
        "AND frame_ids[1] NOT IN (SELECT frame_id FROM frames) ORDER BY ALL"
    )
    filling.add_answers(tiles := new_tiles(), Release(release), Draw(f"answer_id = '{answer_id}'", 1, 0))
    (tile,) = written(tiles)
    source_id, object_id = tile["fields"]["copy_of"], tile["labels"]["evidence"][0]["object_id"]
    for own_id in (answer_id, tile["fields"]["frame_id"]):
        assert f"augmented copy of frame {source_id}" in copy.run("show", own_id).stdout
    list(TagFollower(lake, tiles.found, "ann", []).follow([{"ids": {"object": object_id}, "tags": ["reject"]}]))
    (stored,) = rejections_in_force(lake)
    in_lake = copy.sql(f"SELECT frame_id, x1, y1, x2, y2 FROM objects WHERE object_id = '{object_id}'")
    assert [(*stored.frame_ids, *stored.box)] == in_lake


def test_what_is_missing_or_wrong_is_said_before_anything_starts(built, tmp_path, monkeypatch):
    def refusal(*arguments):
        return built.run("browse", *arguments, status=2).stderr

    monkeypatch.setenv(app.ENVIRONMENT_VARIABLE, str(tmp_path))
    assert "make fiftyone" in refusal()
    for path in ("lib/python3.11/site-packages/fiftyone/__init__.py", "bin/python"):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "FiftyOne needs MongoDB" in refusal()
    (tmp_path / "bin/mongod").touch(0o755)
    with socket.create_server((app.HOST, 0)) as taken:
        assert "cannot be used (Address already in use)" in refusal("--port", taken.getsockname()[1])
    assert "There are no answers in mine@" in refusal("mine", "--where", "family = 'none'")
    assert "the columns are frame_id" in refusal("--where", "family = 'count'")
