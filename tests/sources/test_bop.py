import json
import pickle

import numpy as np
import pytest

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.sources.labelled.bop import BopDataset
from groundmill.sources.labelled.egohos import EgoHosDataset
from groundmill.sources.labelled.pascal_part import PascalPartDataset
from groundmill.sources.labelled.visor import VisorDataset
from groundmill.sources.labelled.ycb_video import YcbVideoDataset
from tests.support.reader_checks import camera_points, complete, depth_m, imported, opened, recognised, save


def write_scene(scene, folder="rgb"):
    """Two images of 40 x 30, each with two of object 5 and one of object 7."""
    boxes_xywh = [(2, 3, 10, 5), (20, 3, 4, 6), (5, 15, 20, 10)]
    camera = {
        "cam_K": [50, 0, 20, 0, 60, 15, 0, 0, 1],
        "depth_scale": 0.1,
        "cam_R_w2c": [0, -1, 0, 1, 0, 0, 0, 0, 1],
        "cam_t_w2c": [100, -200, 1500],
    }
    for number in (0, 1):
        save(scene / folder / f"{number:06d}.JPG", np.full((30, 40), 90, np.uint8))
        save(scene / "depth" / f"{number:06d}.png", np.full((30, 40), 12340, np.uint16))
        for position, (x, y, width, height) in enumerate(boxes_xywh):
            mask = np.zeros((30, 40), np.uint8)
            mask[y : y + height, x : x + width] = 1
            save(scene / "mask_visib" / f"{number:06d}_{position:06d}.PNG", mask, palette=True)
    for name, entry in {
        "scene_camera": camera,
        "scene_gt": [{"obj_id": 5}, {"obj_id": "5"}, {"obj_id": 7}],
        "scene_gt_info": [{"bbox_visib": box} for box in boxes_xywh],
    }.items():
        (scene / f"{name}.json").write_text(json.dumps({"0": entry, "000001": entry}), encoding="utf-8-sig")


@pytest.fixture
def scene(tmp_path):
    write_scene(tmp_path)
    return tmp_path


def test_an_untidy_tree_gives_masks_and_geometry_in_metres(tmp_path):
    write_scene(tmp_path / "test [é]" / "000002", "gray")
    write_scene(tmp_path / "val" / "000001")
    source = opened(BopDataset, tmp_path)
    assert source.episodes() == [
        f"{folder}/00000{n}" for folder in ("test [é]/000002/gray", "val/000001/rgb") for n in (0, 1)
    ]
    labels = imported(source, source.episodes()[1])
    assert [(each.label, each.box, masks.area_px(each.mask)) for each in labels.objects] == [
        ("obj_000005", (2, 3, 12, 8), 50),
        ("obj_000005", (20, 3, 24, 9), 24),
        ("obj_000007", (5, 15, 25, 25), 200),
    ]
    assert complete(labels) == ["obj_000005", "obj_000007"]
    (frame,) = labels.frames
    assert frame.intrinsics == (50, 0, 20, 0, 60, 15, 0, 0, 1)
    assert frame.world_to_camera == (0, -1, 0, 0.1, 1, 0, 0, -0.2, 0, 0, 1, 1.5, 0, 0, 0, 1)
    assert (depth_m(frame) == 1.234).all()


def test_a_missing_mask_leaves_the_box_and_then_a_reason(scene):
    source = opened(BopDataset, scene)
    before = source.signature("rgb/000000")
    (scene / "mask_visib/000000_000001.PNG").unlink()
    assert source.signature("rgb/000000") != before
    second = imported(source, "rgb/000000").objects[1]
    assert (second.kept, second.mask, second.box) == (True, None, (20, 3, 24, 9))

    (scene / "scene_gt_info.json").unlink()
    labels = imported(source, "rgb/000000")
    assert "mask_visib/000000_000001.png is missing" in labels.objects[1].note
    assert complete(labels) == ["obj_000007"]


@pytest.mark.parametrize(
    "infos", [[{"bbox_visib": [-1] * 4}] * 3, [{"bbox_visib": [1, 1, 5, 5]}] * 2], ids=["hidden", "one too few"]
)
def test_a_box_that_is_not_the_objects_is_not_used(scene, infos):
    (scene / "mask_visib/000000_000000.PNG").unlink()
    (scene / "scene_gt_info.json").write_text(json.dumps({"0": infos}))
    assert [each.kept for each in imported(opened(BopDataset, scene), "rgb/000000").objects] == [False, True, True]


def test_missing_depth_or_ground_truth_leaves_the_image(scene):
    (scene / "depth/000000.png").unlink()
    (scene / "scene_gt.json").unlink()
    labels = imported(opened(BopDataset, scene), "rgb/000000")
    assert (labels.frames[0].depth_png_mm, labels.objects, labels.coverage) == (None, [], [])


@pytest.mark.parametrize("path", ["rgb/000000.JPG", "depth/000000.png", "mask_visib/000000_000002.PNG"])
def test_a_damaged_image_costs_only_itself(scene, path):
    (scene / path).write_bytes(b"damaged")
    source = opened(BopDataset, scene)
    with pytest.raises(Unreadable, match=f"{path} is damaged"):
        imported(source, "rgb/000000")
    assert len(imported(source, "rgb/000001").objects) == 3


@pytest.mark.parametrize("text", ['{"0": [', "[]", '{"0": [{}]}', '{"0": 3}'])
def test_a_damaged_table_costs_only_its_scene(tmp_path, text):
    write_scene(tmp_path / "1")
    write_scene(tmp_path / "2")
    (tmp_path / "1/scene_gt.json").write_text(text)
    source = opened(BopDataset, tmp_path)
    assert len(source.episodes()) == 4
    with pytest.raises(Unreadable, match=r"1/scene_gt\.json is damaged"):
        imported(source, "1/rgb/000000")
    assert len(imported(source, "2/rgb/000000").objects) == 3


def test_reading_adds_nothing_to_what_is_pickled(scene):
    source = opened(BopDataset, scene)
    before = len(pickle.dumps(source))
    imported(source, source.episodes()[0])
    assert len(pickle.dumps(source)) == before


def test_a_coco_file_named_in_a_scene_is_left_to_its_own_reader(scene):
    (scene / "scene_gt_coco.json").write_text("{}")
    assert not recognised(BopDataset, scene / "scene_gt_coco.json")
    assert recognised(BopDataset, scene / "scene_gt.json")


def test_the_real_scene_without_masks_keeps_its_image_and_says_why(shared_data):
    source = opened(BopDataset, shared_data / "labelled/bop-format/real-no-masks")
    assert len(source.episodes()) == 75
    assert list(filter(source.reader.is_present, source.episodes())) == ["rgb/000010"]
    with pytest.raises(Unreadable, match=r"listed but absent: rgb/000000\.png"):
        imported(source, "rgb/000000")
    labels = imported(source, "rgb/000010")
    assert [(each.label, each.drop_reason) for each in labels.objects] == [("obj_000019", "unusable_annotation")]
    assert labels.coverage == []


@pytest.mark.parametrize(
    ("name", "number"),
    [("real-no-masks", 10), ("rendered-complete", 0), ("rendered-complete", 100), ("rendered-complete", 900)],
)
def test_real_depth_and_intrinsics_agree_with_the_stated_pose(shared_data, name, number):
    root = shared_data / "labelled/bop-format"
    labels = imported(opened(BopDataset, root), f"{name}/rgb/{number:06d}")
    (frame,), (thing,) = labels.frames, labels.objects
    centre_m = np.array(json.loads((root / name / "scene_gt.json").read_text())[str(number)][0]["cam_t_m2c"]) / 1000
    x, y, _ = np.reshape(frame.intrinsics, (3, 3)) @ centre_m / centre_m[2]
    if thing.mask:
        assert thing.box[0] < x < thing.box[2] and thing.box[1] < y < thing.box[3]
        points = camera_points(frame, masks.decode(thing.mask))
        assert np.linalg.norm(points.mean(axis=0) - centre_m) < 0.08  # the model is 0.4 m long
    else:
        # A basket, so its centre is in the air: the ray goes on to the far wall, and the near wall is just below.
        depth = depth_m(frame)
        assert 0 < depth[round(y), round(x)] - centre_m[2] < 0.1
        assert 0 < centre_m[2] - depth[round(y) + 40, round(x)] < 0.1


def test_each_reader_claims_only_its_own_real_set(shared_data):
    readers = BopDataset, YcbVideoDataset, PascalPartDataset, EgoHosDataset, VisorDataset
    folders = [path for path in shared_data.glob("*/*") if path.is_dir()]
    claims = {(reader.format, folder.name) for reader in readers for folder in folders if recognised(reader, folder)}
    assert claims == {("bop", "bop-format"), ("ycb-video", "ycb-video"), ("pascal-part", "pascal-part")}
