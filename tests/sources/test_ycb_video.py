import numpy as np
import pytest
from scipy.io import loadmat, savemat

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.sources.labelled.ycb_video import YcbVideoDataset
from tests.support.reader_checks import camera_points, complete, depth_m, imported, opened, save

FIRST, SECOND = "data/0 é/000001-color", "data/0 é/000002-color"


def write_meta(path, numbers):
    meta = {"cls_indexes": np.array(numbers)[:, None], "factor_depth": 10000, "intrinsic_matrix": np.eye(3)}
    savemat(path, meta, appendmat=False)


@pytest.fixture
def video(tmp_path):
    """Two frames with a mug and a can."""
    folder = tmp_path / "data/0 é"
    values = np.zeros((30, 40), np.uint8)
    values[2:10, 4:14], values[15:25, 20:30] = 3, 1
    for frame in ("000001", "000002"):
        save(folder / f"{frame}-color.PNG", np.full((30, 40, 3), 90, np.uint8))
        save(folder / f"{frame}-label.png", values, palette=True)
        save(folder / f"{frame}-depth.png", np.full((30, 40), 7500, np.uint16))
        write_meta(folder / f"{frame}-meta.MAT", [3, 1])
        (folder / f"{frame}-box.txt").write_text("025_mug 4 2 14 12.5\n002_can 20 15 30 25\n\n", encoding="utf-8-sig")
    (tmp_path / "image_sets").mkdir()
    (tmp_path / "image_sets/classes.txt").write_text("002_can\r\n011_banana\r\n025_mug\r\n", encoding="utf-8-sig")
    return folder


def read(video, episode=FIRST):
    return imported(opened(YcbVideoDataset, video.parent.parent), episode)


def test_an_untidy_video_gives_visible_boxes_and_claims_no_absence(video):
    labels = read(video)
    assert [(each.label, each.box) for each in labels.objects] == [
        ("025_mug", (4, 2, 14, 10)),
        ("002_can", (20, 15, 30, 25)),
    ]
    assert complete(labels) == ["002_can", "025_mug"]
    assert (depth_m(labels.frames[0]) == 0.75).all()
    assert labels.frames[0].world_to_camera is None


def test_one_video_alone_is_named_from_boxes_that_fit_its_masks(video):
    (video / "000002-box.txt").write_text("002_can 20 15 30 25\n025_mug 4 2 14 12.5\n")
    source = opened(YcbVideoDataset, video)
    names = [[each.label for each in imported(source, episode).objects] for episode in source.episodes()]
    assert names == [["025_mug", "002_can"], [None, None]]


def test_a_missing_label_image_leaves_the_boxes_and_then_a_reason(video):
    (video / "000001-label.png").unlink()
    (video / "000001-depth.png").unlink()
    assert [(each.box, each.mask) for each in read(video).objects] == [
        ((4, 2, 14, 12.5), None),
        ((20, 15, 30, 25), None),
    ]
    (video / "000001-box.txt").unlink()
    labels = read(video)
    assert [each.kept for each in labels.objects] == [False, False]
    assert "000001-label.png is missing" in labels.objects[0].note
    assert labels.coverage == []


def test_two_objects_under_one_label_value_are_not_one_object(video):
    write_meta(video / "000001-meta.MAT", [3, 1, 3])
    labels = read(video)
    assert [each.kept for each in labels.objects] == [False, True, False]
    assert complete(labels) == ["002_can"]


def test_another_sets_class_list_is_refused(video):
    (video.parent.parent / "image_sets/classes.txt").write_text("background\n002_can\n011_banana\n025_mug\n")
    with pytest.raises(Unreadable, match=r"box\.txt has 002_can, but by classes\.txt"):
        read(video)


@pytest.mark.parametrize("name", ["color.PNG", "label.png", "depth.png", "meta.MAT", "box.txt"])
def test_a_damaged_file_costs_one_image(video, name):
    (video / f"000001-{name}").write_bytes(b"damaged")
    with pytest.raises(Unreadable, match=f"000001-{name} is damaged"):
        read(video)
    assert len(read(video, SECOND).objects) == 2


@pytest.mark.parametrize("name", ["color.PNG", "meta.MAT"])
def test_a_frame_that_lacks_a_needed_file_is_still_listed(video, name):
    (video / f"000001-{name}").unlink()
    assert opened(YcbVideoDataset, video.parent.parent).episodes() == [FIRST, SECOND]
    with pytest.raises(Unreadable, match=f"000001-{name.lower()} is missing"):
        read(video)


def test_real_masks_depth_and_calibration_agree_with_the_stated_poses(shared_data):
    root = shared_data / "labelled/ycb-video"
    source = opened(YcbVideoDataset, root)
    centres_in_world = []
    for episode in source.episodes():
        labels = imported(source, episode)
        (frame,) = labels.frames
        assert [each.label for each in labels.objects] == ["009_gelatin_box", "025_mug", "061_foam_brick"]
        meta = loadmat(root / episode.replace("color", "meta.mat"))
        centres_m = meta["poses"][:, 3].T
        for thing, centre_m, centre_px in zip(labels.objects, centres_m, meta["center"], strict=True):
            projected = np.reshape(frame.intrinsics, (3, 3)) @ centre_m / centre_m[2]
            assert projected[:2] == pytest.approx(centre_px, abs=0.5)
            assert masks.contains(masks.decode(thing.mask), centre_px)
            surface_m = np.median(camera_points(frame, masks.decode(thing.mask)), axis=0)
            assert np.linalg.norm(surface_m - centre_m) < 0.04
        centres_in_world.append(np.linalg.inv(np.reshape(frame.world_to_camera, (4, 4))) @ np.c_[centres_m, [1] * 3].T)
    # The objects lie still. With the matrix read the other way round they would move by 0.9 mm.
    first, second = centres_in_world
    assert np.abs(first - second).max() < 0.00005
