"""The smallest labelled sets that fill a lake."""

import json
import math
import random

import numpy as np
from PIL import Image, ImageDraw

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


def write_scattered(root, images, seed=0):
    """Discs of a few names, in numbers, colours and places that nobody could guess. Returns the dataset's settings."""
    names, paints = ("cup", "bowl", "bottle", "banana"), ((205, 25, 30), (35, 160, 55), (30, 70, 205))
    listed, annotations, (width, height) = [], [], (size := (240, 160))
    (root / "images").mkdir(parents=True)
    for number in range(images):
        rng = random.Random(f"{seed} {number}")
        pen = ImageDraw.Draw(image := Image.new("RGB", size, (128, 128, 128)))
        kinds = [kind for kind in range(len(names)) for _ in range(rng.choice((0, 0, 1, 1, 2, 3)))] or [0]
        for kind, cell in zip(kinds, rng.sample(range(24), len(kinds)), strict=True):
            x, y = 20 + cell % 6 * 40 + rng.randint(-4, 4), 20 + cell // 6 * 40 + rng.randint(-4, 4)
            outline = [(x + 14 * math.cos(n * math.pi / 8), y + 14 * math.sin(n * math.pi / 8)) for n in range(16)]
            pen.polygon(outline, rng.choice(paints))
            shape = {"bbox": [x - 14, y - 14, 28, 28], "segmentation": [[value for xy in outline for value in xy]]}
            annotations.append({"id": len(annotations), "image_id": number, "category_id": kind, **shape})
        image.save(root / f"images/{number:04d}.png")
        listed.append({"id": number, "file_name": f"{number:04d}.png", "width": width, "height": height})
    categories = [{"id": kind, "name": name} for kind, name in enumerate(names)]
    write_json(root / "instances.json", {"images": listed, "annotations": annotations, "categories": categories})
    return {"name": root.name, "path": str(root), "complete": True}


def photo(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (16, 24, 3), np.uint8)
    return Image.fromarray(noise).resize(lerobot_writer.SIZE, Image.Resampling.BICUBIC)


def write_cups(folder, pictures):
    """Each image has one cup. They are in different places, or a release would ask for only one of them."""
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number, (name, image) in enumerate(pictures.items()):
        image.save(folder / "images" / name, quality=70)
        images.append({"id": number, "file_name": name, "width": image.width, "height": image.height})
        place = (number * 5 + len(folder.name) * 2) % 12  # around the image's edge
        column, row = [(x, y) for x in range(4) for y in range(4) if {x, y} & {0, 3}][place]
        box = [(column + 0.1) * image.width / 4, (row + 0.1) * image.height / 4, image.width / 5, image.height / 5]
        annotations.append({"id": number, "image_id": number, "category_id": 1, "bbox": box})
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
