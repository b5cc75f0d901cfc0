"""A few questions of each public benchmark, in each of its layouts."""

import io
import json
import unicodedata
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

SIZE = (160, 80)
ON, OFF = (120, 20), (40, 60)  # each is the other with its axes swapped
FORMAT = "Your answer should be formatted as a list of tuples, between 0 and 1."


def encoded(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def picture(shade=0, kind="JPEG"):
    return encoded(Image.new("RGB", SIZE, (shade, 90, 200)), kind)


def mask(kind="PNG", mode="L"):
    image = Image.new("L", SIZE)
    image.paste(255, (104, 8, 136, 32))
    return encoded(image.convert(mode), kind)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet") and isinstance(content, list):
            rows = [
                {k: {"bytes": v, "path": None} if isinstance(v, bytes) else v for k, v in r.items()} for r in content
            ]
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=2)
        else:
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return str(folder)


def split(name):
    return f"data/{name}-00000-of-00001.parquet"


def talk(question, answer):
    return [{"from": "human", "value": f"<image>\n{question}"}, {"from": "gpt", "value": answer}]


WHERE2PLACE = {
    "point_questions.jsonl": json.dumps(
        {"question_id": 7, "image": "a.jpg", "text": f"Find it. {FORMAT}", "category": "seen"}
    ).encode(),
    "images/a.jpg": picture(),
    "masks/00.jpg": mask("JPEG"),
}
FLAGEVAL = {"question_id": "7", "question": "Find it.", "question_type": "seen", "image": picture(), "mask": mask()}
REFSPATIAL = {"id": 0, "object": "it", "prompt": "Find it.", "suffix": FORMAT}
CONTEXT = {
    "category": "context",
    "question": f"Find it. {FORMAT}",
    "answer": "[(0.65, 0.1), (0.85, 0.1), (0.85, 0.4), (0.65, 0.4)]",
}
YES_NO = {"question": "Does it fit? Answer yes or no.", "answer": "No", "img": picture(), "mask": None}
ROBOSPATIAL = {
    split("context"): [CONTEXT | {"img": picture(), "mask": mask()}],
    **{split(name): [YES_NO | {"category": name}] for name in ("compatibility", "configuration")},
}
ARENA_ROW = {"image_filename": "é.jpg", "user_input": "Find it.", "mask_filename": "é_mask.png"}
ARENA = {
    "data.json": [
        ARENA_ROW | {"category": "spatial"},
        ARENA_ROW | {"category": "counting", "count": 2},
        ARENA_ROW | {"category": "steerable"},
    ],
    "pixmo_metadata.csv": 'image_filename,points\né.jpg,"[{""x"": 25, ""y"": 75}]"\n'.encode(),
    "selected_images.zip": zipped({unicodedata.normalize("NFD", "in/é.jpg"): picture(), "__MACOSX/in/é.jpg": b""}),
    "selected_masks.zip": zipped({"in/é_mask.png": mask(mode="RGBA")}),
}
SHAREROBOT = {
    "affordance/test.json": [{"id": "a", "image": "images/0.png", "conversations": talk("Hold.", "[104, 8, 136, 32]")}],
    "trajectory/test.json": [{"id": 3, "image": ["images/0.png"], "conversations": talk("Go.", str([OFF, ON]))}],
    **{f"{task}/images/0.png": picture(kind="PNG") for task in ("affordance", "trajectory")},
}
POINTING = [
    ("where2place", None, "7", "seen", WHERE2PLACE),
    ("where2place", None, "7", "seen", {split("test"): [FLAGEVAL]}),
    ("refspatial", None, "unseen/0", "unseen", {split("unseen"): [REFSPATIAL | {"image": picture(), "mask": mask()}]}),
    (
        "refspatial",
        None,
        "location/0",
        "location",
        {
            "Location/question.json": [REFSPATIAL | {"rgb_path": "image/0.png", "mask_path": "mask/0.png"}],
            "Location/image/0.png": picture(kind="PNG"),
            "Location/mask/0.png": mask(mode="RGB"),
        },
    ),
    ("robospatial", None, "0", "context", ROBOSPATIAL),
    ("robospatial", "mask", "0", "context", ROBOSPATIAL),
    (
        "robospatial",
        "mask",
        "0",
        "context",
        {
            "annotations.json": [CONTEXT | {"img": "images/a.jpg", "mask": "images/m.png"}],
            "images/a.jpg": picture(),
            "images/m.png": mask(),
        },
    ),
    ("pointarena", None, "0", "spatial", ARENA),
    (
        "pointarena",
        None,
        "0",
        "spatial",
        {
            "data.json": ARENA["data.json"][:1],
            "images/spatial/é.jpg": picture(),
            "images/counting/é.jpg": b"a namesake",
            "masks/é_mask.png": mask(),
        },
    ),
    (
        "roboafford",
        None,
        "0",
        "object reference",
        {
            "annotations_normxy.json": [
                {"category": "object reference", "question": f"Find it. {FORMAT}", "img": "a.jpg", "mask": "a.png"}
            ],
            "images/a.jpg": picture(),
            "masks/a.png": mask(),
        },
    ),
]
