"""A held-out episode's copies stay out of training, however they were encoded, and its look-alikes stay in."""

import io
from collections import Counter
from dataclasses import replace

import av
import pytest
from PIL import Image, ImageDraw

from groundmill.errors import GroundmillError
from groundmill.imaging.perceptual_hashes import MAX_DISTANCE, as_array, distances, perceptual_hash
from groundmill.records.labels import Scene
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.release.select.duplicates import HeldOutImage, HeldOutImages
from groundmill.release.select.episodes import Admission
from groundmill.release.shards import read_shard
from tests.planted_copies import encoded, through_video
from tests.support.builders import frame
from tests.support.coco_sets import photo, write_cups
from tests.support.lerobot_writer import CAMERAS, LENGTH, picture, write_lerobot, write_video
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

HELD = {"validation_datasets": ["held"], "validation_share": 0}


def trained_on(folder):
    shard = read_shard(folder, 0)
    trained = {turn.scene_id for turn in shard.samples if turn.split == "train"}
    return {scene.episode for scene in shard.scenes if scene.scene_id in trained}


def scenes_of(dataset, images):
    return [
        replace(Scene("", dataset, "0", (frame(image=each),), (), ()), phashes=(perceptual_hash(each),))
        for each in images
    ]


def held_out(images):
    return HeldOutImages(HeldOutImage.of("held", "9", n, encoded(each, quality=92)) for n, each in enumerate(images))


@pytest.fixture
def stills(tmp_path):
    held = write_cups(tmp_path / "held", {"a.jpg": photo(0)})
    other = write_cups(tmp_path / "other", {"copy.jpg": photo(0).resize((150, 120)), "own.jpg": photo(1)})
    (mill := WorkspaceDriver(tmp_path / "workspace", held, other)).annotate_in_process()
    return mill


def test_the_same_episode_in_another_format_is_not_trained_on(tmp_path):
    for episode in (0, 1):
        write_video(tmp_path / f"videos/{episode}.mp4", (picture(episode, 0, index) for index in range(LENGTH)))
    held = write_lerobot(tmp_path / "held", 1, cameras=CAMERAS[:1], storage="image")
    listed = [
        {"name": path.name, "path": str(path), "instruction": "put the bottle by the cup"}
        for path in (held, tmp_path / "videos")
    ]
    (mill := WorkspaceDriver(tmp_path / "workspace", datasets=listed)).annotate_in_process()
    folder = build(mill, **HELD)
    assert trained_on(folder) == {"1"}
    assert "copy_of_held_out" in {drop.reason for drop in read_manifest(folder).funnel.scenes.drops}


def test_a_resized_image_is_not_trained_on_and_the_audit_would_see_it(stills, monkeypatch):
    assert trained_on(build(stills, **HELD)) == {"own"}
    for method in ("why_left_out", "why_scene_left_out"):
        monkeypatch.setattr(Admission, method, lambda *_: None)
    with pytest.raises(GroundmillError, match="a copy of its image is in the validation split"):
        build(stills, **HELD)


def test_the_validation_split_that_models_are_scored_on_is_not_trained_on(stills):
    stills.configure(evaluation={"benchmarks": {"held-out": "first"}})
    assert build(stills, "first", **HELD) == build(stills, "first", **HELD)
    assert trained_on(build(stills, "second", validation_share=0)) == {"own"}


def test_release_warns_of_the_licences_that_it_took(stills, capsys):
    stills.configure(datasets=[each | {"licence": "CC-BY-NC-4.0"} for each in stills.settings["datasets"]])
    build(stills, validation_share=0)
    assert "non-commercial use only. Images: 1 from held, 2 from other." in capsys.readouterr().err


def test_a_scene_that_is_reset_exactly_costs_that_scene_and_not_its_episode(tmp_path):
    for name, seeds in (("held", (0, 1, 2)), ("other", (0, 3, 4))):
        moments = [photo(seed).point(3 * [level // 4 + 90 + len(name) for level in range(256)]) for seed in seeds]
        for number, each in zip(seeds, moments, strict=True):
            each.paste(picture(0, 0, number).crop((0, 0, 192, 16)))
            each.paste(picture(0, 0, 0).crop((80, 35, 110, 65)), (80, 35))
        write_video(tmp_path / f"{name}/{name}.mp4", [each for each in moments for _ in range(9)])
    listed = [{"name": name, "path": str(tmp_path / name), "instruction": "take the cup"} for name in ("held", "other")]
    (mill := WorkspaceDriver(tmp_path / "workspace", datasets=listed)).annotate_in_process()
    folder = build(mill, **HELD)
    assert trained_on(folder) == {"other"}
    assert [(drop.reason, drop.count) for drop in read_manifest(folder).funnel.scenes.drops] == [
        ("copy_of_held_out", 1)
    ]


def test_how_many_shared_instants_make_a_copy():
    images = held_out(map(photo, range(5)))
    same_ends = [photo(seed) for seed in (0, 10, 11, 12, 4)]
    assert not images.has_original_of(scenes_of("held", same_ends))
    assert images.has_original_of(scenes_of("held", [*same_ends, photo(2)]))
    assert images.has_original_of(scenes_of("converted", same_ends))
    assert not images.has_original_of(scenes_of("converted", [photo(0)] * 3))


def test_one_small_thing_that_has_moved_makes_another_image():
    one, other = photo(0).resize((640, 480)), photo(0).resize((640, 480))
    ImageDraw.Draw(other).circle((300, 200), 12, fill="white")
    assert distances(perceptual_hash(one), as_array(perceptual_hash(other))) <= MAX_DISTANCE
    assert not held_out([one]).has_original_of(scenes_of("other", [other]))


def test_real_episodes_match_their_re_encoded_selves_and_not_others_of_the_same_camera(shared_data):
    starts = []
    for path in sorted(shared_data.glob("robot/lerobot-v21-cr5-banana/videos/*/*/*.mp4")):
        with av.open(str(path)) as video:
            starts.append(next(video.decode(video=0)).to_image())
    images = held_out(starts)
    copies = [Image.open(io.BytesIO(through_video(each.resize((256, 256)), 30))) for each in starts]
    found = [[each.frame_index for each in images.shown_in(scene)] for scene in scenes_of("other", copies)]
    assert found == [[0], [1], [2], [3]]


def test_roboflows_copies_of_an_image_are_on_one_side_and_earlier_releases_still_pass(tmp_path, monkeypatch):
    copies = {f"cup{n // 3}_jpg.rf.{n:032x}.jpg": photo(n) for n in range(12)}
    (mill := WorkspaceDriver(tmp_path / "workspace", write_cups(tmp_path / "cups", copies))).annotate_in_process()

    def copies_trained_on():
        folder = build(mill, validation_share=0.5)
        assert audit_release(folder).passed
        return set(Counter(episode.partition(".")[0] for episode in trained_on(folder)).values())

    assert copies_trained_on() == {3}
    with monkeypatch.context() as earlier:
        for module in ("recipe", "build"):
            earlier.setattr(f"groundmill.release.{module}.original_of", lambda episode: episode)
        folder = build(mill, validation_share=0.5)
    assert set(Counter(episode.partition(".")[0] for episode in trained_on(folder)).values()) != {3}
    assert audit_release(folder).passed
