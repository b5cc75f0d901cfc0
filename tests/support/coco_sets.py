"""The smallest labelled sets that fill a lake."""

import json

import numpy as np
from PIL import Image

from tests.support import lerobot_writer
from tests.support.labelled_sets import write_image, write_json


def write_coco(root, images=2):
    for number in range(images):
        write_image(root / f"images/{number}.png", colour=(number, 0, 200))
    content = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 40, "height": 30} for n in range(images)],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [5, 5, 20, 20]} for n in range(images)],
        "categories": [{"id": 1, "name": "cup"}],
    }
    write_json(root / "annotations/instances.json", content)
    return root


def photo(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (16, 24, 3), np.uint8)
    return Image.fromarray(noise).resize(lerobot_writer.SIZE, Image.Resampling.BICUBIC)


def write_cups(folder, pictures):
    """Each image has one cup."""
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number, (name, image) in enumerate(pictures.items()):
        image.save(folder / "images" / name, quality=70)
        images.append({"id": number, "file_name": name, "width": image.width, "height": image.height})
        annotations.append({"id": number, "image_id": number, "category_id": 1, "bbox": [20, 30, 60, 40]})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cup"}]}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder


TABLETOPS = (
    ("cup", "cup", "handbag", "person"),
    ("cup", "banana", "fork", "tv"),
    ("banana", "banana", "handbag", "cup"),
    ("fork", "tv", "tv", "backpack"),
    ("cup", "cup", "banana", "backpack"),
    ("handbag", "fork", "fork", "person"),
)


def write_tabletops(folder):
    """Images of four outlined objects in a row, with each name present in some and absent from others."""
    (folder / "images").mkdir(parents=True)
    names, images, annotations = sorted({name for row in TABLETOPS for name in row}), [], []
    for number, row in enumerate(TABLETOPS):
        photo(number).resize((320, 160)).save(folder / f"images/{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 320, "height": 160})
        for place, name in enumerate(row):
            x, y = 15 + 75 * place, 20 + 10 * number
            shape = {"bbox": [x, y, 50, 50], "segmentation": [[x, y, x + 50, y, x + 50, y + 50, x, y + 50]]}
            annotations.append({"id": len(annotations), "image_id": number, "category_id": names.index(name), **shape})
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    write_json(folder / "instances.json", {"images": images, "annotations": annotations, "categories": categories})
    return folder
