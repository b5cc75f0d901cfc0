from collections import Counter

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import savemat

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.sources.labelled.pascal_part import PascalPartDataset
from tests.support.reader_checks import imported, opened, recognised, save


def rectangle(x0, y0, x1, y1):
    mask = np.zeros((30, 40), np.uint8)
    mask[y0:y1, x0:x1] = 1
    return mask


def structs(fields, *rows):
    array = np.empty((1, len(rows)), [(field, object) for field in fields])
    for position, row in enumerate(rows):
        array[0, position] = row
    return array


def write_annotation(path):
    nothing = np.zeros((0, 0))
    wheels = [("wheel_1", rectangle(4, 15, 8, 20)), ("wheel_2", rectangle(14, 15, 18, 20)), ("roofside", nothing)]
    objects = structs(
        ("class", "mask", "parts"),
        ("chair", rectangle(30, 1, 38, 9), nothing),
        ("car", rectangle(2, 5, 20, 20), structs(("part_name", "mask"), *wheels)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"anno": {"imname": path.stem, "objects": objects}}, appendmat=False)


@pytest.fixture
def voc(tmp_path):
    for name in ("a", "b é.1"):
        write_annotation(tmp_path / f"Annotations_Part/{name}.MAT")
        save(tmp_path / f"JPEGImages/{name}.JPG", np.full((30, 40, 3), 90, np.uint8))
    save(tmp_path / "JPEGImages/unlabelled.jpg", np.zeros((30, 40, 3), np.uint8))
    return tmp_path


def test_parts_belong_to_their_object_and_nothing_counts_as_complete(voc):
    source = opened(PascalPartDataset, voc)
    assert source.episodes() == ["Annotations_Part/a", "Annotations_Part/b é.1"]
    labels = imported(source, source.episodes()[1])
    assert labels.frames[0].source_path == "JPEGImages/b é.1.JPG"
    car_id = labels.objects[1].object_id
    assert [(each.label, each.kind, each.parent_id, each.box, each.note) for each in labels.objects] == [
        ("chair", "thing", None, (30, 1, 38, 9), None),
        ("car", "thing", None, (2, 5, 20, 20), None),
        ("wheel", "part", car_id, (4, 15, 8, 20), None),
        ("wheel", "part", car_id, (14, 15, 18, 20), None),
        ("roofside", "part", car_id, (0, 0, 0, 0), "it has no mask"),
    ]
    assert labels.coverage == []


def test_masks_drawn_on_unturned_pixels_win_over_exif(voc):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 30)).save(voc / "JPEGImages/a.JPG", exif=exif)
    labels = imported(opened(PascalPartDataset, voc), "Annotations_Part/a")
    assert (labels.frames[0].size, labels.objects[0].kept) == ((40, 30), True)


def test_a_damaged_annotation_or_an_absent_image_costs_one_image(voc):
    (voc / "Annotations_Part/0.mat").write_bytes(b"damaged")
    (voc / "JPEGImages/a.JPG").unlink()
    source = opened(PascalPartDataset, voc)
    with pytest.raises(Unreadable, match=r"Annotations_Part/0\.mat is damaged"):
        imported(source, "Annotations_Part/0")
    with pytest.raises(Unreadable, match=r"listed but absent: JPEGImages/a\.jpg"):
        imported(source, "Annotations_Part/a")
    assert len(imported(source, "Annotations_Part/b é.1").objects) == 5


def test_other_matlab_files_are_not_claimed(tmp_path):
    savemat(tmp_path / "a.mat", {"anno": np.eye(3)})
    savemat(tmp_path / "b.mat", {"depth": np.eye(3)})
    assert not recognised(PascalPartDataset, tmp_path)


def test_the_real_set_has_every_object_and_part(shared_data):
    source = opened(PascalPartDataset, shared_data / "labelled/pascal-part")
    assert len(source.episodes()) == 18
    objects = {each.object_id: each for episode in source.episodes() for each in imported(source, episode).objects}
    assert Counter((each.kind, each.kept) for each in objects.values()) == {("thing", True): 53, ("part", True): 398}
    parts = [(each, objects[each.parent_id]) for each in objects.values() if each.kind == "part"]
    assert {parent.label for part, parent in parts if part.label == "cap"} == {"bottle"}
    assert min(masks.share_inside(part.mask, parent.mask) for part, parent in parts) > 0.5
