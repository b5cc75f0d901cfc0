"""Pictures of crowded tables with COCO labels: many more layouts an hour than filmed episodes give."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from groundmill.imaging import masks
from groundmill.simulator import surfaces
from groundmill.simulator.clutter import Clutter, cluttered_table
from groundmill.simulator.objects import THING_COLOURS
from groundmill.simulator.reader import MIN_VISIBLE_SHARE

STILLS_PER_SEED = 1_000_000  # so that two seeds never share a layout
_CATEGORY_IDS = {name: number for number, name in enumerate(THING_COLOURS, 1)}
logger = logging.getLogger(__name__)


def write_stills(root: Path, count: int, seed: int) -> None:
    """An image depends only on the seed and its own index."""
    (root / "images").mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index in range(count):
        logger.info("still %d of %d", index + 1, count)
        with cluttered_table(seed * STILLS_PER_SEED + index) as clutter:
            (frame,) = clutter.scene.frames
            name = f"table-{seed}-{index:06d}.jpg"
            (root / "images" / name).write_bytes(frame.image)
            images.append({"id": index, "file_name": name, "width": frame.width, "height": frame.height})
            for outline in _outlines(clutter):
                annotations.append({"id": len(annotations), "image_id": index} | outline)
    categories = [{"id": number, "name": name} for name, number in _CATEGORY_IDS.items()]
    content = {"info": {"complete": True}, "images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content), encoding="utf-8")


def _outlines(clutter: Clutter) -> Iterator[dict[str, Any]]:
    for thing_id in clutter.world.thing_ids:
        thing, seen = clutter.world.instances[thing_id], clutter.instance_image == thing_id
        if not seen.any():
            continue
        rle, whole_px = (
            masks.encode(seen),
            surfaces.outline_area_px(thing, clutter.world.pose(thing_id), clutter.camera),
        )
        x1, y1, x2, y2 = masks.bounding_box(rle)
        yield {
            "category_id": _CATEGORY_IDS[thing.name],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": int(seen.sum()),
            "segmentation": {"size": rle.size, "counts": rle.counts},
            # As a crowd, a thing that is barely visible is never asked about, and stops its name being counted.
            "iscrowd": int(seen.sum() < MIN_VISIBLE_SHARE * whole_px),
        }
