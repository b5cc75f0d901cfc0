"""The shapes that people draw in annotation tools, as labels.

A shape is a record with a `name`, and a `bbox` or `segmentation` as in COCO, or a `point`. It may have `iscrowd`, and
`unusable` with the reason.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from groundmill.imaging import masks
from groundmill.records.geometry import Size
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledPicture
from groundmill.sources.labelled.coco_labels import VAGUE_NAMES, box_and_mask
from groundmill.sources.labelled.label_files import Row, as_numbers
from groundmill.sources.labelled.rotation import turned

MAY_BE_PARTIAL = (
    "It does not say that every instance is labelled, so it gives no count, ranking or negative. "
    "If every one is, add it with --complete."
)
_ELLIPSE_CORNERS = 64


def ellipse_outline(x: float, y: float, radius_x: float, radius_y: float, degrees: float) -> list[float]:
    """A polygon, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    corners = np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)])
    return turned(corners, (x, y), degrees).ravel().tolist()


def as_segmentation(mask: masks.Mask) -> Row:
    encoded = masks.encode(mask)
    return {"size": list(encoded.size), "counts": encoded.counts}


def completeness_notes(settings: DatasetSettings) -> list[str]:
    return [MAY_BE_PARTIAL] if settings.complete is None else []


def drawn_image(
    path: str, size: Size, shapes: Sequence[Row], names: Iterable[str], is_complete: bool | None
) -> LabelledPicture:
    """`names` are those that the dataset uses. An image with no shape may be one that nobody has got to yet."""
    labels = [_label(shape, size) for shape in shapes]
    own = {label.name for label in labels if label.name}
    if not labels or is_complete is False or any(name.lower() in VAGUE_NAMES for name in own):
        return LabelledPicture(path, labels, size)
    if is_complete:
        return LabelledPicture(path, labels, size, complete=sorted({*names, *own}))
    return LabelledPicture(path, labels, size, presumed=sorted(own))


def _label(shape: Row, size: Size) -> Label:
    box, mask = box_and_mask(shape, size)
    point = as_numbers(shape.get("point"), 2)
    faults = {"it has no label": not shape.get("name"), "its shape is damaged": not (box or mask or point)}
    return Label(
        name=shape.get("name") or None,
        box=box,
        mask=mask,
        point=(point[0], point[1]) if point else None,
        kind="ignore" if shape.get("iscrowd") else "thing",
        unusable=shape.get("unusable") or next((fault for fault, found in faults.items() if found), None),
    )
