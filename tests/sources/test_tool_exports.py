"""Labels as CVAT, Label Studio and Roboflow export them."""

import itertools
import json
import math
import os

import numpy as np
import pytest

from groundmill.errors import BadInput, Unreadable
from groundmill.imaging import masks
from groundmill.quality.labelled_set import LabelledSet
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from tests.support.coco_documents import BOX, annotation, document, image
from tests.support.labelled_sets import coverage, imported, opened, write_image, write_json
from tests.support.layout_writers import write_text

pytestmark = pytest.mark.usefixtures("index_cache")

# In an image of 40 x 30: an L, which no transposed or mirrored reading would give.
PAINTED = np.zeros((30, 40), bool)
PAINTED[5:15, 10:13] = PAINTED[12:15, 10:30] = True


def objects(source, episode=None):
    return [(each.label, pytest.approx(each.box, abs=0.6), each.kept) for each in imported(source, episode).objects]


def runs(pixels):
    return [0] * bool(pixels[0]) + [len(list(run)) for _, run in itertools.groupby(pixels)]


def test_cvats_coco_has_turned_boxes_and_calls_painted_masks_crowds(tmp_path):
    rle = {"iscrowd": 1, "segmentation": {"size": [30, 40], "counts": runs(PAINTED.T.ravel())}}
    drawn = [
        annotation(1, segmentation=[], attributes={"occluded": False, "rotation": 90.0}),
        annotation(2, segmentation=[], attributes={"occluded": False, "rotation": 0.0}),
        annotation(3, 2, **rle, attributes={"occluded": False}),
        annotation(4, 3, **rle, attributes={"occluded": False}, bbox=[10.25, 5, 19.5, 10]),  # polygons, as a crowd
        annotation(5, 3, **rle, attributes={"occluded": False, "is_crowd": True}),
        annotation(6, 3, **rle),  # not from CVAT
    ]
    write_json(tmp_path / "annotations/instances_default.json", document(drawn))
    write_image(tmp_path / "images/default/1.jpg")
    found = objects(opened(tmp_path))
    assert found[:3] == [("cup", (15, 0, 25, 20), True), ("cup", BOX, True), ("fork", BOX, True)]
    assert [kept for *_, kept in found[3:]] == [False] * 3


@pytest.mark.parametrize(
    ("labels", "images", "splits"),
    [
        ("{}/_annotations.coco.json", "{}/a.jpg", ["test", "train", "valid"]),
        ("annotations/instances_{}.json", "images/{}/a.jpg", ["Test", "day_1", "day_2"]),
    ],
    ids=["roboflow", "cvat"],
)
def test_every_split_is_read_with_its_own_images_and_ids(tmp_path, labels, images, splits):
    for number, split in enumerate(splits):
        content = document([annotation(0, picture=0)], [image(0, "a.jpg")], [f"thing {number}"])
        content["categories"].insert(0, {"id": 0, "name": "things", "supercategory": "none"})  # Roboflow's heading
        write_json(tmp_path / labels.format(split), content)
        write_image(tmp_path / images.format(split))
    write_json(tmp_path / labels.format("empty"), {"images": [], "annotations": [], "categories": []})
    source = opened(tmp_path)
    assert source.episodes() == [f"{split}/a" for split in splits]
    for number, split in enumerate(splits):
        found = imported(source, f"{split}/a")
        assert (found.frames[0].source_path, coverage(found)) == (
            images.format(split),
            {"complete": {f"thing {number}"}},
        )
    assert any(f"['{splits[0]}/*'" in note for note in source.reader.notes)
    assert len(opened(tmp_path, skip_episodes=[f"{splits[0]}/*"]).episodes()) == 2


def cvat(body):
    size = "<original_size><width>40</width><height>30</height></original_size>"
    return f'<?xml version="1.0"?>\n<annotations>\n<version>1.1</version><meta>{size}</meta>\n{body}\n</annotations>'


CVAT_BOX = 'xtl="10" ytl="5" xbr="30" ybr="15"'
CVAT_IMAGE = cvat(f'<image name="1.jpg" width="40" height="30"><box label="café" {CVAT_BOX}/></image>')


def test_cvats_xml(tmp_path):
    rle = ", ".join(map(str, runs(PAINTED[5:15, 10:30].ravel())))
    shapes = f"""
        <box label="turned" {CVAT_BOX} rotation="90.00"/>
        <ellipse label="ellipse" cx="20" cy="15" rx="10" ry="4" rotation="90"/>
        <mask label="mask" rle="{rle}" left="10" top="5" width="20" height="10"/>
        <polygon label="pieces" group_id="1" points="0,0;4,0;4,4;0,4"/>
        <polygon label="pieces" group_id="1" points="10,0;14,0;14,4;10,4"/>
        <points label="point" points="7,8"/>
        <box label="heap" {CVAT_BOX}><attribute name="is_crowd">true</attribute></box>
        <polyline label="cable" points="1,1;5,5"/>
        <tag label="indoors"/>"""
    listed = f'<image name="a.png" subset="Train" width="40" height="30">{shapes}</image>'
    write_text(
        tmp_path / "annotations.xml", cvat(f'{listed}<image name="a.png" subset="Test" width="40" height="30"/>')
    )
    for subset in ("Train", "Test"):
        write_image(tmp_path / f"images/{subset}/a.png")
    source = opened(tmp_path, complete=True)
    assert (source.format, source.episodes()) == ("cvat", ["Train/a", "Test/a"])
    assert objects(source) == [
        ("turned", (15, 0, 25, 20), True),
        ("ellipse", (16, 5, 24, 25), True),
        ("mask", BOX, True),
        ("pieces", (0, 0, 14, 4), True),
        ("point", (7, 8, 7, 8), True),
        ("heap", BOX, False),
        ("cable", (0, 0, 0, 0), False),
    ]
    assert np.array_equal(masks.decode(imported(source).objects[2].mask), PAINTED)
    assert coverage(imported(source)) == {"complete": {"turned", "ellipse", "mask", "pieces", "point"}}
    assert not imported(source, "Test/a").coverage


def test_cvats_tracks_are_in_the_frames_where_they_are_seen(tmp_path):
    boxes = "".join(f'<box frame="{n}" outside="{int(n == 11)}" {CVAT_BOX}/>' for n in (9, 10, 11))
    write_text(tmp_path / "annotations.xml", cvat(f'<track id="0" label="cup">{boxes}</track>'))
    write_image(tmp_path / "images/frame_000010.PNG")
    source = opened(tmp_path)
    assert source.episodes() == ["frame_000009", "frame_000010"]
    assert objects(source, "frame_000010") == [("cup", BOX, True)]
    assert coverage(imported(source, "frame_000010")) == {"presumed": {"cup"}}


def brush(mask):
    """A header of 32 + 5 + 4 x 4 bits, and then runs: a repeat flag, which width its length has, that, and a value."""
    bits = f"{mask.size * 4:032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for value, run in itertools.groupby(np.repeat(mask.ravel() * 255, 4)):
        bits += f"111{len(list(run)) - 1:016b}{value:08b}"
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


SIZE = {"original_width": 40, "original_height": 30}
RECTANGLE = {"x": 25, "y": 50 / 3, "width": 50, "height": 100 / 3}


def task(url, *values, **more):
    results = [{"id": value.pop("id", number), "value": value, **SIZE} for number, value in enumerate(values)]
    return {"data": {"photo": url, "note": "x"}, "annotations": [{"result": results, **more}]}


def test_label_studios_json(tmp_path):
    drawn = task(
        "/data/upload/3/0a1b2c3d-my_desk.jpg",
        RECTANGLE | {"rotation": 90, "rectanglelabels": ["turned"]},
        {"x": 50, "y": 50, "radiusX": 25, "radiusY": 20, "ellipselabels": ["ellipse"]},
        {"points": [[0, 0], [50, 0], [50, 50], [0, 50]], "polygonlabels": ["polygon"]},
        {"format": "rle", "rle": brush(PAINTED), "brushlabels": ["brush"]},
        {"x": 10, "y": 20, "width": 0.3, "keypointlabels": ["point"]},
        RECTANGLE | {"id": "r"},
        RECTANGLE | {"id": "r", "labels": ["labelled apart"]},
        {"choices": ["indoors"]},
        {"format": "rle", "rle": brush(PAINTED)[:20], "brushlabels": ["cut short"]},
    )
    write_json(tmp_path / "project-3-at-2026.json", [drawn])
    write_image(tmp_path / "photos/my desk.jpg")
    source = opened(tmp_path)
    assert source.format == "label-studio"
    assert objects(source) == [
        ("turned", (0, 5, 10, 25), True),  # about its corner, and in pixels
        ("ellipse", (10, 9, 30, 21), True),
        ("polygon", (0, 0, 20, 15), True),
        ("brush", BOX, True),
        ("point", (4, 6, 4, 6), True),
        ("labelled apart", BOX, True),
        ("cut short", (0, 0, 0, 0), False),
    ]
    assert np.array_equal(masks.decode(imported(source).objects[3].mask), PAINTED)


def test_one_of_a_label_studio_tasks_annotations_is_read(tmp_path):
    def version(name, **more):
        return task("", RECTANGLE | {"rectanglelabels": [name]}, **more)["annotations"][0]

    old, new = version("old", updated_at="2026-01-01"), version("new", updated_at="2026-02-01")
    skipped, true = version("skipped", updated_at="2026-03-01", was_cancelled=True), version("true", ground_truth=True)
    tasks = [
        {"data": {"image": f"/data/local-files/?d=my%20set/{number}.jpg"}, "annotations": each, "predictions": [old]}
        for number, each in enumerate([[new, skipped, old], [true, new], []])
    ]
    write_json(tmp_path / "tasks.json", tasks)
    for number in range(3):
        write_image(tmp_path / f"my set/{number}.jpg")
    source = opened(tmp_path)
    assert [[name for name, *_ in objects(source, each)] for each in source.episodes()] == [["new"], ["true"], []]


def test_label_studios_short_json_and_its_coco_find_uploaded_images(tmp_path):
    short = {"image": "/data/upload/1/0a1b2c3d-a.jpg", "label": [RECTANGLE | SIZE | {"rectanglelabels": ["cup"]}]}
    write_json(tmp_path / "short/export.json", [short])
    names = ["../../media/upload/1/0a1b2c3d-a.jpg", "images/11111111-b.jpg", "images/22222222-b.jpg"]
    listed = [image(number, name) for number, name in enumerate(names)]
    write_json(tmp_path / "coco/result.json", document([annotation(0, picture=0)], listed))
    for path in ("short/a.jpg", "coco/images/a.jpg", "coco/images/b.jpg"):
        write_image(tmp_path / path)
    coco = opened(tmp_path / "coco")
    assert objects(opened(tmp_path / "short")) == [("cup", BOX, True)] == objects(coco)
    with pytest.raises(Unreadable, match="is missing"):  # either upload could be that file
        imported(coco, coco.episodes()[1])


@pytest.mark.parametrize(
    ("names", "listing", "path", "labels"),
    [
        (
            "data.yaml",
            "train: ../train/images\nnames: ['cup', 'fork']",
            "valid/images/a.rf.1.jpg",
            "valid/labels/a.rf.1.txt",
        ),
        ("data.yaml", "names:\n  0: cup\n  1: fork", "images/train/a.png", "labels/train/a.txt"),
        ("obj.names", "cup\r\nfork\r\n", "obj_train_data/a.jpg", "obj_train_data/a.txt"),
        ("my_tools.yml", "path: .\nnames: [cup, fork]", "Images/a.png", "Labels/a.txt"),
        ("classes.txt", "cup\nfork\n", "images/a.jpg", "labels/a.txt"),
    ],
    ids=["roboflow", "ultralytics", "cvat", "own-names", "label-studio"],
)
def test_yolo(tmp_path, names, listing, path, labels):
    lines = ["0 0.5 0.3333 0.5 0.3333", "1 0 0 0.5 0 0.5 0.5 0 0.2", "1 0.5 0 1 0.5 0.5 1 0 0.5", "", "1 20 10 20 10"]
    write_text(tmp_path / names, listing)
    write_text(tmp_path / labels, "\n".join(lines))
    write_image(tmp_path / path)
    source = opened(tmp_path)
    assert (source.format, source.episodes()) == ("yolo", [path[:-4]])
    assert objects(source) == [
        ("cup", BOX, True),
        ("fork", (0, 0, 20, 15), True),
        ("fork", (0, 0, 40, 30), True),
        ("fork", (0, 0, 0, 0), False),
    ]
    assert [bool(each.mask) for each in imported(source).objects] == [False, True, False, False]
    assert coverage(imported(source)) == {"presumed": {"cup"}}
    assert opened(tmp_path, ignore_labels=True).format == "images"
    blind = LabelledSet(DatasetSettings(name="set", path=str(tmp_path))).blind
    assert open_source(blind).format == "yolo"


@pytest.mark.parametrize(
    ("path", "labels"),
    [
        ("JPEGImages/day/a.jpg", "Annotations/day/a.xml"),
        ("images/a.jpg", "Annotations/a.xml"),
        ("valid/a.rf.1.jpg", "valid/a.rf.1.xml"),
    ],
    ids=["cvat", "label-studio", "roboflow"],
)
def test_pascal_voc(tmp_path, path, labels):
    box = "<bndbox><xmin>10</xmin><xmax>30.0</xmax><ymin>5</ymin><ymax>15</ymax></bndbox>"
    turn = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    polygon = "<polygon><x1>10</x1><y1>5</y1><x2>30</x2><y2>5</y2><x3>30</x3><y3>15</y3></polygon>"
    shapes = f"""
        <object><part><name>handle</name></part><name>café</name>{box}</object>
        <object>{turn}<name>pen</name>{box}</object>
        <object><name>wedge</name>{box}{polygon}</object>
        <object><name>no box</name></object>"""
    text = f'<?xml version="1.0" encoding="utf-8"?><annotation><size><width>0</width></size>{shapes}</annotation>'
    write_text(tmp_path / labels, text)
    write_image(tmp_path / path)
    source = opened(tmp_path)
    assert (source.format, source.episodes()) == ("voc", [path[:-4]])
    assert objects(source) == [
        ("café", BOX, True),
        ("pen", (15, 0, 25, 20), True),
        ("wedge", BOX, True),
        ("no box", (0, 0, 0, 0), False),
    ]
    assert [bool(each.mask) for each in imported(source).objects] == [False, False, True, False]
    assert opened(tmp_path, ignore_labels=True).format == "images"
    assert open_source(LabelledSet(DatasetSettings(name="set", path=str(tmp_path))).blind).format == "voc"
    for content, cause in ((text.encode("cp1252"), "is not UTF-8"), (text[:-30].encode(), "is damaged")):
        (tmp_path / labels).write_bytes(content)
        with pytest.raises(Unreadable, match=cause):
            imported(opened(tmp_path))


def test_label_studios_short_json_repeats_a_task_for_each_annotator(tmp_path):
    def row(name, saved_at):
        drawn = [RECTANGLE | SIZE | {"rectanglelabels": [name]}]
        return {"id": 1, "image": "a.jpg", "annotation_id": name, "updated_at": saved_at, "label": drawn}

    write_json(tmp_path / "export.json", [row("new", "2026-02-01"), row("old", "2026-01-01")])
    write_image(tmp_path / "a.jpg")
    assert objects(opened(tmp_path)) == [("new", BOX, True)]


def chat(question, answer="Red.", **more):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}], **more}


QUESTION = {"type": "text", "text": "Which colour?"}


@pytest.mark.parametrize(
    "record",
    [
        chat("<image>Which colour?", images=["1.jpg"]),
        chat(
            [{"type": "image", "text": None}, QUESTION], [{"type": "text", "text": "Red."}], images=[{"path": "1.jpg"}]
        ),
        chat([{"type": "image", "image": "file://1.jpg"}, QUESTION]),
        chat([QUESTION, {"type": "image_url", "image_url": {"url": "1.jpg"}}]),
        chat("Which colour?", image="1.jpg", video=math.nan, score=math.nan),
        {
            "messages": [
                {"role": "developer", "content": "Be kind."},
                {"role": "user", "content": "Which colour?"},
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "1.jpg"}}]},
                {"role": "model", "content": "Red."},
            ]
        },
    ],
    ids=["llama-factory", "trl", "qwen", "openai", "pandas", "image-apart"],
)
def test_messages_are_read_as_conversations_are(tmp_path, record):
    record["messages"].insert(0, {"role": "system", "content": "Be brief."})
    record["messages"] += chat("Where is <ref-object>?", "<bbox>")["messages"]
    write_json(tmp_path / "train.jsonl", record)
    write_image(tmp_path / "images/1.jpg")
    source = opened(tmp_path)
    assert source.format == "llava"
    assert [(each.question, each.answer) for each in imported(source).conversations] == [("Which colour?", "Red.")]


def test_nan_in_an_unused_field_and_a_stray_file_change_nothing(tmp_path):
    fields = "area color ignore iscrowd obj_ann_id role score segmentation".split()
    entry = image(1, instruction=math.nan, license=math.nan, neg_category_ids=math.nan)
    write_json(tmp_path / "odd/instances.json", document([annotation(1, **dict.fromkeys(fields, math.nan))], [entry]))
    write_json(tmp_path / "clean/instances.json", document([annotation(1)], [image(1)]))
    for folder in ("odd", "clean"):
        write_image(tmp_path / folder / "images/1.jpg")
    for name in (b"caf\xe9.jpg", b"caf\xe9.json", b"two\nlines [1] {x}.json", "²①.png".encode(), b"9" * 200):
        for folder in ("odd", "odd/images"):
            (tmp_path / folder / os.fsdecode(name)).write_bytes(b"\xff\x00stray")
    odd, clean = opened(tmp_path / "odd"), opened(tmp_path / "clean")
    assert (odd.format, odd.episodes(), odd.fingerprint("1")) == ("coco", ["1"], clean.fingerprint("1"))
    assert odd.reader.notes == clean.reader.notes


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("result.json", {"info": {"description": "café"}} | document([annotation(1)], names=["café"])),
        ("chat.json", [chat("café?", image="1.jpg")]),
        ("tasks.json", [task("1.jpg", RECTANGLE | {"rectanglelabels": ["café"]})]),
        ("annotations.xml", CVAT_IMAGE),
        ("points.csv", "image_filename,label,count\n1.jpg,café,0\n"),
    ],
    ids=["coco", "messages", "label-studio", "cvat", "pixmo"],
)
def test_a_label_file_that_is_not_utf8_is_refused_for_that(tmp_path, name, content, encoding):
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    (tmp_path / name).write_text(text, encoding)
    write_image(tmp_path / "1.jpg")
    with pytest.raises(BadInput, match=rf"{name} is not UTF-8"):
        opened(tmp_path)


def test_xml_that_is_cut_short_is_named(tmp_path):
    write_text(tmp_path / "annotations.xml", CVAT_IMAGE[:-30])
    with pytest.raises(BadInput, match=r"annotations\.xml is damaged or cut short"):
        opened(tmp_path)
