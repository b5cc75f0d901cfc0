"""A COCO annotation's box and mask. pycocotools trusts what it is given, so all of it is checked first."""

from pycocotools import mask as coco_mask

from groundmill.imaging import masks
from groundmill.records.geometry import Box, Size, grow, iou
from groundmill.records.labels import Rle
from groundmill.records.recording import MAX_IMAGE_PIXELS
from groundmill.sources.labelled.values import Row, as_numbers

_MIN_AGREEMENT_IOU = 0.5


def box_and_mask(annotation: Row, size: Size) -> tuple[Box | None, Rle | None]:
    """Either is None if it is missing or damaged: the other still places the object."""
    box, outline = _box(annotation.get("bbox")), annotation.get("segmentation")
    mask = _run_lengths(outline) if isinstance(outline, dict) else _polygons(outline, size)
    if mask is None or not masks.area_px(mask):
        return box, None
    # A box far from its own outline was written in another convention, such as corners.
    agrees = box and iou(grow(box, 2), grow(masks.bounding_box(mask), 2)) >= _MIN_AGREEMENT_IOU
    return box if agrees else None, mask


def _box(written: object) -> Box | None:
    if not (xywh := as_numbers(written, 4)):
        return None
    x, y, width, height = xywh
    in_fractions = max(xywh) <= 1
    return (x, y, x + width, y + height) if min(width, height) > 0 and not in_fractions else None


def _polygons(written: object, size: Size) -> Rle | None:
    if not isinstance(written, list) or not written or size[0] * size[1] > MAX_IMAGE_PIXELS:
        return None
    polygons = []
    for polygon in written if isinstance(written[0], list) else [written]:
        xy = as_numbers(polygon)
        # Drawing takes memory in proportion to an edge's length, inside the image or not.
        if xy is None or len(xy) % 2 or max(map(abs, xy), default=0) > 4 * max(size):
            return None
        if len(xy) >= 6:  # pycocotools would take four numbers for a box
            polygons.append(xy)
    return _as_rle(coco_mask.merge(coco_mask.frPyObjects(polygons, size[1], size[0]))) if polygons else None


def _run_lengths(written: Row) -> Rle | None:
    counts, shape = written.get("counts"), as_numbers(written.get("size"), 2)
    runs = _unpacked(counts) if isinstance(counts, str) else as_numbers(counts)
    if not runs or not shape:
        return None
    height, width, whole_runs = int(shape[0]), int(shape[1]), [int(run) for run in runs]
    if min(height, width, *whole_runs) < 0 or not 0 < sum(whole_runs) == height * width <= MAX_IMAGE_PIXELS:
        return None
    return _as_rle(coco_mask.frPyObjects({"size": [height, width], "counts": whole_runs}, height, width))


def _unpacked(counts: str) -> list[int] | None:
    """The runs of a compressed mask, which pycocotools does not give. Runs that fall short decode to stray memory."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in counts):
        if not 0 <= code < 64 or shift > 32:
            return None
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:  # the run's last character, which carries the sign
            value -= (1 << shift) * bool(code & 16)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return None if shift else runs


def _as_rle(encoded: dict) -> Rle:
    return Rle((int(encoded["size"][0]), int(encoded["size"][1])), encoded["counts"].decode())
