"""The APC reader, on the published sample scene."""

import shutil

import numpy as np
import pytest

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from tests.support.labelled_sets import imported, opened
from tests.support.reader_checks import camera_points


@pytest.fixture
def two_views(shared_data, tmp_path):
    unwanted = shutil.ignore_patterns("frame-00001*", "frame-00000[1-35-9]*")
    scene = tmp_path / "shelf/scene-0000"
    shutil.copytree(shared_data / "labelled/apc-shelf-multiview", scene, ignore=unwanted, copy_function=shutil.copyfile)
    return scene


def test_a_track_is_in_one_place_from_every_view(shared_data):
    labels = imported(opened(shared_data / "labelled/apc-shelf-multiview"))
    frames, objects = {each.frame_id: each for each in labels.frames}, {each.object_id: each for each in labels.objects}
    assert len({each.camera for each in labels.frames}) == 15 and {each.frame_index for each in labels.frames} == {0}
    places_m = {}
    for row in (row for row in labels.tracks if objects[row.object_id].kept):
        frame = frames[row.frame_id]
        seen_m = np.median(camera_points(frame, masks.decode(objects[row.object_id].mask)), axis=0)
        in_world = np.linalg.solve(np.reshape(frame.world_to_camera, (4, 4)), [*seen_m, 1])
        places_m.setdefault(row.track_id, []).append(in_world[:3])
    assert [len(each) for _, each in sorted(places_m.items())] == [9, 15, 10, 15]  # a book seen edge on is rejected
    for each in places_m.values():
        assert np.linalg.norm(each - np.median(each, axis=0), axis=1).max() < 0.06
    assert not labels.coverage


def test_two_of_one_product_are_not_one_thing(two_views):
    source, info = opened(two_views.parent.parent), two_views / "cam.info.txt"
    assert source.episodes() == ["shelf/scene-0000/cam.info"]
    assert any(each.kept for each in imported(source).objects)
    info.write_text(info.read_text().replace('["', '["kleenex_tissue_box","'), "utf-8-sig", newline="\r\n")
    assert [each.kept for each in imported(source).objects] == [False] * 8


def test_a_view_without_a_pose_is_named(two_views):
    info = two_views / "cam.info.txt"
    info.write_text(info.read_text().replace("frame-000004", "frame-0000040"))
    with pytest.raises(Unreadable, match=r"cam\.info\.txt is damaged.*frame-000004"):
        imported(opened(two_views))
