"""Records with defaults for the fields that a test does not care about."""

import io
import itertools

import numpy as np
from PIL import Image

from groundmill.imaging import masks
from groundmill.records.labels import Coverage, Frame, Scene, SceneObject

WIDTH, HEIGHT = 400, 200
_ids = itertools.count()


def frame(frame_id="f", camera="front", image=None, instruction="", frame_index=0):
    image = image or Image.new("RGB", (WIDTH, HEIGHT), "grey")
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return Frame(frame_id, camera, frame_index, 0.0, "start", instruction, *image.size, "v.mp4", encoded.getvalue())


def box_mask(box, size=(WIDTH, HEIGHT)):
    mask = np.zeros(size[::-1], dtype=bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def thing(label, box, mask=None, kept=True, **fields):
    rle = masks.encode(box_mask(box) if mask is None else mask)
    fields = {"drop_reason": None if kept else "low_confidence"} | fields
    return SceneObject(f"o{next(_ids)}", "f", label, box, rle, 0.9, kept, **fields)


def scene(*objects, complete=None, absent=()):
    """Every kept name is complete, unless `complete` lists the ones that are."""
    complete = {each.label for each in objects if each.kept} if complete is None else complete
    coverage = [Coverage("f", tuple(complete), "complete", 0.9), Coverage("f", tuple(absent), "absent", 0.9)]
    return Scene("s", "data", "0", (frame(),), objects, tuple(coverage))
