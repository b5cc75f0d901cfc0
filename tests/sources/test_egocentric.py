"""There is no real sample of VISOR or EgoHOS: these follow the datasets' own descriptions and tools."""

import json
import pickle

import numpy as np
import pytest

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.sources.labelled.egohos import EgoHosDataset
from groundmill.sources.labelled.visor import VisorDataset
from tests.support.reader_checks import complete, imported, opened, recognised, save

SPARSE, DENSE = "sparse/annotations/train/P01_01", "dense/train/P01_01_interpolations"


def square(x, y, side=100):
    """Corners are pixels of the mask."""
    return [[x, y], [x + side - 1, y], [x + side - 1, y + side - 1], [x, y + side - 1]]


def entity(name, *segments, **fields):
    return {"id": name, "name": name, "segments": segments, "exhaustive": "y"} | fields


def frame_name(number):
    return f"P01_01_frame_{number:010d}"


def write_video(root, *frames, prefix=SPARSE, size=(192, 108)):
    """Each frame is its number and its entities."""
    entries = []
    for number, entities in frames:
        name = frame_name(number) + (".png" if prefix == DENSE else ".jpg")
        image = {"name": name, "image_path": f"P01_01/{name}", "video": "P01_01"}
        entries.append({"image": image | ({"interpolation": "1"} if prefix == DENSE else {}), "annotations": entities})
        save(root / f"frames é/P01/P01_01/{frame_name(number)}.JPG", np.full(size[::-1], 90, np.uint8))
    path = root / f"{prefix}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"info": {}, "video_annotations": entries}), encoding="utf-8-sig")
    return path


def visor_frame(root, *entities, prefix=SPARSE, size=(192, 108)):
    write_video(root, (1, entities), prefix=prefix, size=size)
    return imported(opened(VisorDataset, root), f"{prefix}/{frame_name(1)}")


def contacts(labels, field="label"):
    named = {each.object_id: getattr(each, field) for each in labels.objects}
    return [(named[each.hand_id], named[each.object_id]) for each in labels.contacts]


@pytest.mark.parametrize(
    ("prefix", "size", "box"),
    [
        (SPARSE, (1920, 1080), (200, 100, 300, 200)),
        (SPARSE, (960, 540), (100, 50, 150, 100)),
        (DENSE, (854, 480), (200, 100, 300, 200)),
        (DENSE, (1920, 1080), (450, 226, 674, 449)),
    ],
)
def test_visor_polygons_are_scaled_from_the_size_they_were_drawn_at(tmp_path, prefix, size, box):
    (cup,) = visor_frame(tmp_path, entity("cup", square(200, 100)), prefix=prefix, size=size).objects
    assert cup.box == box
    assert masks.area_px(cup.mask) == (box[2] - box[0]) * (box[3] - box[1])


def test_visor_refuses_a_frame_of_another_shape(tmp_path):
    with pytest.raises(Unreadable, match="is 120 x 120, but its labels are for 1920 x 1080"):
        visor_frame(tmp_path, entity("cup", square(200, 100)), size=(120, 120))


def test_visor_polygon_inside_another_is_a_hole(tmp_path):
    (tape,) = visor_frame(tmp_path, entity("tape", square(100, 100, 300), [], square(200, 200))).objects
    assert masks.area_px(tape.mask) == 30 * 30 - 10 * 10


def test_visor_contacts_follow_ids_and_pass_over_a_worn_glove(tmp_path):
    labels = visor_frame(
        tmp_path,
        entity("left hand", square(0, 0), in_contact_object=7),
        entity("right hand", square(200, 0), in_contact_object="right glove"),
        entity("right glove", square(300, 0), on_which_hand=["right hand"], in_contact_object="pan"),
        entity("glove", square(500, 0), on_which_hand=None, in_contact_object=None),
        entity("knife", square(700, 0), id="7"),
        entity("pan", square(900, 0)),
    )
    assert [each.kind for each in labels.objects] == ["hand"] * 3 + ["thing"] * 3
    assert contacts(labels) == [("left hand", "knife"), ("right glove", "pan")]


@pytest.mark.parametrize("touched", ["hand-not-in-contact", "none-of-the-above", "inconclusive", None, "lost"])
def test_visor_gives_no_contact_without_an_object(tmp_path, touched):
    hand = entity("left hand", square(0, 0), in_contact_object=touched)
    assert visor_frame(tmp_path, hand, entity("cup", square(90, 0))).contacts == []


def test_visor_counts_only_hands_since_one_mask_may_be_a_stack_of_cups(tmp_path):
    labels = visor_frame(
        tmp_path,
        entity("cup", square(0, 0)),
        entity("left hand", square(200, 0), square(400, 0)),
        entity("right hand", square(200, 300), exhaustive="n"),
        entity("spoon", square(600, 0), exhaustive="n"),
        entity("fork", square(800, 0), exhaustive="inconclusive"),
        entity("bowl"),
        entity("pot", square(5000, 0)),
        entity("lid", [[1, 2], [3], "x"]),
    )
    assert complete(labels) == ["left hand"]
    assert [each.label for each in labels.objects if each.note and not each.kept] == ["bowl", "pot", "lid"]


def test_visor_dense_frames_are_merged_and_promise_nothing(tmp_path):
    hand, cup = entity("left hand", square(0, 0), in_contact_object="cup"), entity("cup", square(200, 0))
    write_video(tmp_path, (1, [hand, cup]))
    write_video(tmp_path, (1, [hand]), (2, [hand]), (2, [hand, cup]), prefix=DENSE)
    save(tmp_path / f"masks/P01_01/{frame_name(2)}.png", np.random.default_rng(0).integers(0, 9, (108, 192), np.uint8))
    source = opened(VisorDataset, tmp_path)
    assert source.episodes() == [f"{SPARSE}/{frame_name(1)}", f"{DENSE}/{frame_name(2)}"]
    labels = imported(source, source.episodes()[1])
    assert labels.frames[0].source_path.endswith(".JPG")
    assert [each.label for each in labels.objects] == ["left hand", "cup"]
    assert (labels.contacts, labels.coverage) == ([], [])


def test_visor_records_absent_frames_and_a_file_cut_short(tmp_path):
    path = write_video(tmp_path, *[(number, [entity("cup", square(0, 0))]) for number in (1, 2, 3)])
    path.write_bytes(path.read_bytes()[:-30])
    next(tmp_path.rglob(f"{frame_name(1)}.JPG")).unlink()
    source = opened(VisorDataset, tmp_path)
    size_before = len(pickle.dumps(source))
    absent, whole, rest = source.episodes()
    with pytest.raises(Unreadable, match=f"listed but absent: {frame_name(1)}"):
        imported(source, absent)
    assert [each.label for each in imported(source, whole).objects] == ["cup"]
    with pytest.raises(Unreadable, match=r"P01_01\.json is damaged"):
        imported(source, rest)
    assert len(pickle.dumps(source)) == size_before


def write_egohos(split, name, *label_values):
    """Value v fills columns 4v to 4v + 3."""
    values = np.zeros((30, 40), np.uint8)
    for value in label_values:
        values[10:20, 4 * value : 4 * value + 4] = value
    save(split / f"image/{name}.JPG", np.full((30, 40, 3), 90, np.uint8))
    save(split / f"label/{name}.png", values, palette=True)
    save(split / f"contact/{name}.png", np.zeros_like(values))


def test_egohos_hands_touch_only_their_own_first_order_objects(tmp_path):
    write_egohos(tmp_path / "train", "ego4d é.1", *range(1, 9))
    write_egohos(tmp_path / "val", "b", 2, 5)
    source = opened(EgoHosDataset, tmp_path)
    assert source.episodes() == ["train/image/ego4d é.1", "val/image/b"]
    labels = imported(source, source.episodes()[0])
    assert [(each.label, each.kind, each.attributes) for each in labels.objects] == [
        ("left hand", "hand", ()),
        ("right hand", "hand", ()),
        *[(None, "thing", ("first-order",))] * 3,
        *[(None, "thing", ("second-order",))] * 3,
    ]
    assert [each.box for each in labels.objects] == [(4 * value, 10, 4 * value + 4, 20) for value in range(1, 9)]
    assert [(hand[0] / 4, held[0] / 4) for hand, held in contacts(labels, "box")] == [(1, 3), (2, 4), (1, 5), (2, 5)]
    assert labels.coverage == []
    assert contacts(imported(source, "val/image/b")) == [("right hand", None)]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda split: (split / "image/a.JPG").unlink(), "listed but absent: image/a.jpg"),
        (lambda split: (split / "label/a.png").unlink(), "label/a.png is missing"),
        (lambda split: (split / "label/a.png").write_bytes(b"x"), "label/a.png is damaged"),
        (lambda split: write_egohos(split, "a", 9), "label/a.png has the value 9"),
        (lambda split: save(split / "label/a.png", np.full((30, 40, 3), (1, 2, 0), np.uint8)), "holds colours"),
        (lambda split: save(split / "label/a.png", np.ones((15, 20), np.uint8)), "labels are for 20 x 15"),
    ],
)
def test_egohos_fault_costs_one_image(tmp_path, spoil, reason):
    for name in "ab":
        write_egohos(tmp_path, name, 1, 3)
    spoil(tmp_path)
    source = opened(EgoHosDataset, tmp_path)
    assert sorted(source.episodes()) == ["image/a", "image/b"]
    with pytest.raises(Unreadable, match=reason):
        imported(source, "image/a")
    assert contacts(imported(source, "image/b")) == [("left hand", None)]


def test_any_other_segmentation_set_is_not_taken_for_egohos(tmp_path):
    write_egohos(tmp_path, "a", 1, 2)
    (tmp_path / "contact/a.png").unlink()
    assert not recognised(EgoHosDataset, tmp_path)
