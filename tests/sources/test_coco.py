import pickle
import shutil
from collections import Counter

import numpy as np
import pytest

from groundmill.errors import BadInput, Unreadable
from groundmill.imaging import masks
from groundmill.sources.files.base import FolderFiles
from groundmill.sources.labelled.coco import CocoDataset
from groundmill.sources.labelled.llava import LlavaDataset
from groundmill.sources.labelled.pixmo import PixMoDataset
from groundmill.sources.labelled.refcoco import RefCocoDataset
from tests.support.coco_documents import BOX, annotation, document, image
from tests.support.labelled_sets import coverage, imported, opened, write_image, write_json
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.usefixtures("index_cache")

BLOCK = np.zeros((30, 40), bool)
BLOCK[5:15, 10:30] = True


def dataset(folder, content, images=("images/1.jpg", "images/2.jpg"), name="instances.json"):
    write_json(folder / name, content)
    for path in images:
        write_image(folder / path)
    return opened(folder)


@pytest.mark.parametrize(
    "shape",
    [
        {"segmentation": [[10, 5, 30, 5, 30, 15, 10, 15], [1, 1, 2, 2]]},
        {"segmentation": ["10", "5", "30", "5", "30", "15", "10", "15"], "bbox": None},
        {"segmentation": {"size": [30, 40], "counts": [305, *[10, 20] * 19, 10, 315]}},
        {"segmentation": {"size": [30, 40], "counts": masks.encode(BLOCK).counts}, "bbox": [10, 5, 40, 25]},
    ],
)
def test_every_form_of_outline_gives_the_same_mask(tmp_path, shape):
    (cup,) = imported(dataset(tmp_path, document([annotation(1, **shape)]))).objects
    assert (cup.label, cup.box, cup.kept) == ("cup", BOX, True)
    assert np.array_equal(masks.decode(cup.mask), BLOCK)


@pytest.mark.parametrize(
    "outline",
    [
        [],
        [[0, 0, 1e12, 0, 5, 5]],
        [[1, 2, "x", 4, 5, 6]],
        {"size": [30, 40], "counts": [5, 5]},
        {"size": [30, 40], "counts": masks.encode(BLOCK).counts[:-2]},
        {"size": [30, 40], "counts": "é"},
    ],
)
def test_a_damaged_outline_leaves_the_box(tmp_path, outline):
    (cup,) = imported(dataset(tmp_path, document([annotation(1, segmentation=outline)]))).objects
    assert (cup.box, cup.mask, cup.kept) == (BOX, None, True)


CROWD = {"iscrowd": "1", "segmentation": [[0, 0, 9, 0, 9, 9]]}


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([], {"complete": {"cup"}, "absent": {"fork"}}),
        ([annotation(3, **CROWD)], {"absent": {"fork"}}),
        ([annotation(3, bbox=[1, 1, 0, 4])], {"absent": {"fork"}}),
        ([annotation(3, bbox=[0.1, 0.1, 0.5, 0.5])], {"absent": {"fork"}}),
        ([annotation(3, picture=None)], {"absent": {"fork"}}),
        ([annotation(3, category=99, bbox=[1, 1, 4, 4])], {}),
        ([annotation(3, category=3, picture=2, iscrowd=1)], {"complete": {"cup"}}),
    ],
)
def test_what_counts_as_complete(tmp_path, extra, expected):
    source = dataset(tmp_path, document([annotation(1), annotation(2, category=2, picture=2), *extra]))
    assert coverage(imported(source, "1")) == expected


def test_no_annotation_is_no_evidence(tmp_path):
    assert not imported(dataset(tmp_path / "begun", document([annotation(1)])), "2").coverage
    info = dataset(tmp_path / "info", document([], [image(1, neg_category_ids=[1], not_exhaustive_category_ids=[])]))
    assert not imported(info).coverage
    assert "no evidence" in " ".join(info.reader.notes)


def test_lvis_judges_only_what_was_checked(tmp_path):
    url = "http://images.cocodataset.org/val2017/000000000001.jpg"
    entry = {"id": 1, "coco_url": url, "neg_category_ids": ["3"], "not_exhaustive_category_ids": [2]}
    content = document([annotation(1), annotation(2, category=2)], [entry], ["cup", "fork", "bow_(weapon)", "pan"])
    source = dataset(tmp_path, content, ["val2014/COCO_val2014_000000000001.jpg"])
    assert (source.format, source.episodes()) == ("lvis", ["val2017/000000000001"])
    assert coverage(imported(source)) == {"complete": {"cup"}, "absent": {"bow_(weapon)"}}


def test_paco_parts_have_parents_and_attributes(tmp_path):
    names = ["mug", "mug:handle", "pan", "pan:lid", "hat", "hat:rim"]
    annotations = [annotation(n, n, obj_ann_id=parent) for n, parent in [(1, 1), (2, 1), (3, 3), (4, 3)]]
    annotations[1]["attribute_ids"] = [0, 29]
    content = document(annotations, [image(1, neg_category_ids=[5, 6], not_exhaustive_category_ids=[3])], names)
    content["attributes"] = [{"id": 0, "name": "black"}, {"id": 29, "name": "other(color)"}]
    source = dataset(tmp_path, content)
    mug, handle, *_ = (labels := imported(source)).objects
    assert (source.format, mug.kind, mug.parent_id) == ("paco", "thing", None)
    assert (handle.kind, handle.parent_id, handle.attributes) == ("part", mug.object_id, ("black",))
    assert coverage(labels) == {"complete": {"mug", "mug:handle"}, "absent": {"hat", "hat:rim"}}


def test_an_untidy_file_reads_as_a_clean_one(tmp_path):
    entry = image("001", ".\\mes photos\\Café 1.jpg", width="40", height="30.0")
    cup = annotation("7", "1", 1.0, bbox=["-1", "5", "31", "10"], iscrowd="false", color="teal")
    write_json(tmp_path / "LABELS.JSON", document([cup], [entry]), "utf-8-sig")
    write_image(tmp_path / "mes photos/Cafe\u0301 1.JPG", (30, 40), orientation=6)
    labels = imported(opened(tmp_path))
    assert (labels.episode, labels.frames[0].size) == ("mes photos/Café 1", (40, 30))
    assert [(each.box, each.kept, each.attributes) for each in labels.objects] == [((0, 5, 30, 15), True, ("teal",))]


def test_two_images_with_one_stem_stay_apart(tmp_path):
    content = document([annotation(1), annotation(2, 2, 2)], [image(1, "a.jpg"), image(2, "a.png")])
    source = dataset(tmp_path, content, ["a.jpg", "a.png"])
    assert {each: imported(source, each).objects[0].label for each in source.episodes()} == {
        "a.jpg": "cup",
        "a.png": "fork",
    }


@pytest.mark.parametrize(
    ("listed", "on_disk", "found"),
    [
        (["C:\\work\\set\\images\\1.jpg"], ["images/1.jpg"], "images/1.jpg"),
        (["a/1.jpg", "b/1.jpg"], ["images/a/1.jpg", "images/b/1.jpg"], "images/a/1.jpg"),
        (["1.jpg"], ["images/1.jpg", "masks/1.jpg"], "images/1.jpg"),
        (["1.jpg"], ["train/1.jpg", "val/1.jpg"], "train/1.jpg"),
        (["1.jpg"], ["val/1.jpg"], None),
        (["1.jpg"], ["a/1.jpg", "b/1.jpg"], None),
        (["a/1.jpg"], ["b/1.jpg"], None),
        (["a/1.jpg", "b/1.jpg"], ["images/1.jpg"], None),
        (["../1.jpg"], ["../1.jpg"], None),
    ],
)
def test_an_image_is_found_only_where_it_is_surely_the_one_meant(tmp_path, listed, on_disk, found):
    content = document([annotation(1)], [image(number, name) for number, name in enumerate(listed, 1)])
    source = dataset(tmp_path / "set", content, on_disk, "annotations/instances_train.json")
    assert source.signature(source.episodes()[0])
    if found:
        assert imported(source).frames[0].source_path == found
    else:
        with pytest.raises(Unreadable, match=r"1\.jpg.* (is missing|could be)"):
            imported(source)


def test_images_that_share_an_id_are_refused(tmp_path):
    with pytest.raises(Unreadable, match="share the id 1"):
        imported(dataset(tmp_path, document([annotation(1)], [image(1), image(1, "2.jpg")])))


def test_the_standard_layout_reads_the_split_that_has_images(tmp_path):
    for name in ("instances_train2017", "captions_val2017"):
        write_json(tmp_path / f"annotations/{name}.json", document([annotation(1, 2)]))
    source = dataset(tmp_path, document([annotation(1)]), ["val2017/1.jpg"], "annotations/instances_val2017.json")
    assert imported(source).objects[0].label == "cup"
    assert "instances_train2017.json" in source.reader.notes[-1]
    write_image(tmp_path / "train2017/1.jpg")
    with pytest.raises(BadInput, match="add each by itself"):
        opened(tmp_path)
    labels = imported(opened(tmp_path / "annotations/instances_train2017.json"))
    assert (labels.frames[0].source_path, labels.objects[0].label) == ("train2017/1.jpg", "fork")


@pytest.mark.parametrize("end", [0, -20])
def test_a_file_cut_short_is_named_and_leaves_no_index(tmp_path, index_cache, end):
    write_json(path := tmp_path / "instances.json", document([annotation(1)]))
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(BadInput, match=r"instances\.json is damaged or cut short"):
        opened(tmp_path)
    assert {each.suffix for each in index_cache.glob("*/*")} <= {".lock"}


def test_a_worker_is_sent_no_labels_and_builds_its_own_index(tmp_path, index_cache):
    source = dataset(tmp_path, document([annotation(n, picture=n) for n in range(900)], list(map(image, range(900)))))
    before, signature, sent = source.fingerprint("1"), source.signature("1"), pickle.dumps(source)
    shutil.rmtree(index_cache)
    assert len(sent) < 3000
    assert pickle.loads(sent).fingerprint("1") == before
    edited = dataset(tmp_path, document([annotation(1, 2)]), images=())
    assert edited.signature("1") != signature
    assert imported(edited).objects[0].label == "fork"


def test_other_peoples_files_are_not_claimed(shared_data):
    readers = (CocoDataset, RefCocoDataset, PixMoDataset, LlavaDataset)
    folders = [path for group in ("robot", "labelled", "benchmarks") for path in (shared_data / group).glob("*/")]
    claims = {
        (folder.name, reader.format)
        for folder, files in zip(folders, map(FolderFiles, folders), strict=True)
        for reader in readers
        if reader.recognises(files, None)
    }
    assert claims == {
        *((name, "coco") for name in ("coco-val", "lvis-val", "robot-frames")),
        *((name, "refcoco") for name in ("refcocos", "roborefit-rows")),
        *((name, "pixmo") for name in ("pixmo-points-rows", "pointarena")),
        ("llava-format", "llava"),
    }


@pytest.mark.parametrize(
    ("name", "listed", "present", "kinds", "with_masks"),
    [("coco-val", 176, 176, {"thing": 1653, "ignore": 16}, 1669), ("lvis-val", 100, 65, {"thing": 678}, 678)],
)
def test_real_sets(shared_data, name, listed, present, kinds, with_masks):
    source = opened(shared_data / "labelled" / name)
    episodes = list(filter(source.reader.is_present, source.episodes()))
    labels = [label for episode in episodes for label in source.reader.read(episode).pictures[0].labels]
    assert (len(source.episodes()), len(episodes)) == (listed, present)
    assert Counter(label.kind for label in labels) == kinds
    assert sum(bool(label.mask and not label.unusable) for label in labels) == with_masks


def test_robot_frames_reach_the_lake_with_no_claim_of_absence(shared_data, tmp_path):
    mill = WorkspaceDriver(tmp_path, shared_data / "labelled/robot-frames")
    mill.annotate_in_process()
    assert mill.sql("SELECT kept, count(*) FROM objects GROUP BY 1 ORDER BY 1") == [(False, 179), (True, 102)]
    assert mill.sql("SELECT DISTINCT state FROM coverage") == [("presumed",)]


def test_a_task_its_roles_and_other_names(tmp_path):
    annotations = [
        annotation(1, role="Target"),
        annotation(2, 2, role="destination", iscrowd=1),
        annotation(3, role=[]),
    ]
    content = document(annotations, [image(1, instruction=" put the cup <down> "), image(2)])
    content["categories"][0]["synonyms"] = ["cup", "mug", None]
    labels = imported(dataset(tmp_path, content))
    cup, fork, _ = labels.objects
    assert (labels.frames[0].instruction, cup.other_names, fork.kept) == ("put the cup <down>", ("mug",), False)
    assert [(row.object_id, row.role) for row in labels.roles] == [
        (cup.object_id, "moved"),
        (fork.object_id, "destination"),
    ]

    blind = opened(tmp_path, ignore_labels=True)
    assert [blind.read(episode).instruction for episode in blind.episodes()] == ["put the cup <down>", ""]
    assert len(set(map(blind.fingerprint, blind.episodes()))) == 2  # of two identical images


def test_each_image_has_its_own_licence(tmp_path):
    licences = [
        {"id": 1, "name": "Attribution", "url": "http://creativecommons.org/licenses/by/2.0/"},
        {"id": 2, "name": "Ask first", "url": ""},
        {"id": 3, "name": "Unknown"},
    ]
    content = document([], [image(n, license=str(n)) for n in (1, 2, 3, 4)]) | {"licenses": licences}
    source = dataset(tmp_path, content, [f"{n}.jpg" for n in (1, 2, 3, 4)])
    stated = [imported(source, episode).frames[0].licence for episode in source.episodes()]
    assert stated == ["CC-BY-2.0", "Ask first", None, None]


def test_the_robot_frames_have_their_roles(shared_data):
    source = opened(shared_data / "labelled/robot-frames")
    roles = Counter(row.role for episode in source.episodes() for row in imported(source, episode).roles)
    assert roles == {"moved": 17, "destination": 15}
    assert sum(bool(source.instruction(episode)) for episode in source.episodes()) == 19
