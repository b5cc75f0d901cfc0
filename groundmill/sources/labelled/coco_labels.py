"""One image's labels from an indexed COCO, LVIS or PACO file, and the names that they are complete for.

pycocotools trusts what it is given, so every box and mask is checked first.
"""

import posixpath
import re
from typing import Literal

from pycocotools import mask as coco_mask

from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.records.geometry import Box, Size, grow, iou
from groundmill.records.labels import ObjectKind, Rle
from groundmill.records.recording import MAX_IMAGE_PIXELS
from groundmill.sources.base import Label, LabelledPicture
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.coco_index import CocoSummary, is_ignored, url_path
from groundmill.sources.labelled.image_search import upright_size
from groundmill.sources.labelled.label_files import Row, as_id, as_ids, as_numbers, as_text, declared_size
from groundmill.sources.labelled.row_index import OpenIndex

# A region under one of these names could be an instance of any other.
VAGUE_NAMES = frozenset("unidentified unknown unlabeled unlabelled ignore ignored dontcare".split())
_ROLES: dict[str, Literal["moved", "destination"]] = {"target": "moved", "moved": "moved", "destination": "destination"}
_MIN_AGREEMENT_IOU = 0.5
_COMPRESSED_RUNS = re.compile(r"(?:[P-o]{0,6}[0-O])+")  # each in up to seven characters


def coco_image_number(stem: str) -> int | None:
    """From a file's name in lower case, without its extension, as any year's release spells it."""
    found = re.fullmatch(r"(?:coco_[a-z]+\d{4}_)?0{6}(\d{6})", stem)
    return int(found[1]) if found else None


def coco_file_names(image: Row) -> list[str]:
    """COCO's own photographs have one id in every release, so they are safe to take from any folder."""
    file_name = posixpath.basename(as_text(image.get("file_name")))
    if named := re.fullmatch(r"COCO_[a-z]+\d{4}_(\d{12}\.jpg)", file_name):
        return [file_name, named[1]]
    if re.fullmatch(r"\d{12}\.jpg", name := posixpath.basename(url_path(image))):
        return [name, *(f"COCO_{split}2014_{name}" for split in ("train", "val"))]
    return []


def coco_image(
    files: DatasetFiles, rows: OpenIndex, images: list[Row], path: str, said_complete: bool | None
) -> LabelledPicture:
    """`images` are the file's entries for this image: one, unless it is listed twice."""
    image_ids = list(dict.fromkeys(as_id(image.get("id")) for image in images))
    for image_id in image_ids:
        if len(sharers := sorted(set(rows.get("image", image_id)))) > 1:
            raise Unreadable(f"{sharers[0]} and {sharers[1]} share the id {image_id}, so their labels are mixed up")
    summary, size = CocoSummary.of(rows), declared_size(images[0])
    annotations = [annotation for image_id in image_ids for annotation in rows.get("annotation", image_id)]
    annotation_ids = {as_id(annotation.get("id")) for annotation in annotations}
    drawn_size = size or upright_size(files, path)
    labels = [_label(annotation, annotation_ids, drawn_size, summary, rows) for annotation in annotations]
    # Listed under two ids, an image may have each of its objects twice.
    doubtful = len(image_ids) > 1 or any((label.name or "").lower() in VAGUE_NAMES for label in labels)
    is_complete = said_complete is not False if summary.federated else summary.is_complete(said_complete)
    complete = [] if doubtful or is_complete is False else _complete_names(images[0], annotations, summary)
    presumed: list[str] = []
    if is_complete is None:
        complete, presumed = [], [name for name in complete if any(label.name == name for label in labels)]
    licences = dict.fromkeys(each for image in images for each in rows.get("licence", as_id(image.get("license"))))
    # Listed once for each of several tasks, an image has all of their roles, and so no one instruction.
    instructions = {as_text(image.get("instruction")) for image in images}
    instruction = instructions.pop() if len(instructions) == 1 else ""
    return LabelledPicture(
        path, labels, size, complete, instruction=instruction, licence=" AND ".join(licences) or None, presumed=presumed
    )


def _label(annotation: Row, annotation_ids: set[str], size: Size, summary: CocoSummary, rows: OpenIndex) -> Label:
    key, category_id = as_id(annotation.get("id")), as_id(annotation.get("category_id"))
    box, mask = box_and_mask(annotation, size)
    parent_key = as_id(annotation.get("obj_ann_id"))
    parent_key = "" if parent_key == key else parent_key  # in PACO a whole object is its own parent
    is_part = bool(parent_key) or category_id in summary.part_ids
    kind: ObjectKind = "ignore" if is_ignored(annotation) else "part" if is_part else "thing"
    faults = {
        f"its category {category_id or '(none)'} is not among the file's categories": category_id not in summary.names,
        f"it has no usable outline, and its bbox is {annotation.get('bbox')!s:.80}": not (box or mask),
        "it is a part of an object that the image does not have": is_part and parent_key not in annotation_ids,
    }
    attributes = [summary.attribute_names.get(each, "") for each in as_ids(annotation.get("attribute_ids"))]
    colour = as_text(annotation.get("color"))
    attributes += [colour] if colour[:1].isalpha() else []  # labelling tools keep an outline's #rrggbb here
    return Label(
        name=summary.names.get(category_id),
        key=key,
        box=box,
        mask=mask,
        kind=kind,
        parent_key=parent_key or None,
        attributes=[each for each in attributes if each and not each.startswith("other(")],
        unusable=next((f"annotation {key}: {fault}" for fault, found in faults.items() if found), None),
        other_names=rows.get("synonym", category_id),
        role=_ROLES.get(as_text(annotation.get("role")).lower()),
    )


def _complete_names(image: Row, annotations: list[Row], summary: CocoSummary) -> list[str]:
    astray = set(summary.astray_ids)
    if not summary.labelled_ids or astray - summary.names.keys():
        return []
    annotated = {as_id(annotation.get("category_id")) for annotation in annotations}
    if summary.federated:
        return _checked_names(image, annotated, astray, summary)
    # An image with no annotation at all may be one that nobody has got to yet.
    judged = annotated if summary.has_ignore_boxes or not annotations else set(summary.labelled_ids)
    names = {summary.names[each] for each in judged if each in summary.names}
    return sorted(names - {summary.names[each] for each in astray})


def _checked_names(image: Row, annotated: set[str], astray: set[str], summary: CocoSummary) -> list[str]:
    absent, partial = set(as_ids(image.get("neg_category_ids"))), image.get("not_exhaustive_category_ids")
    # A name both drawn and listed as absent is neither.
    checked = (absent - annotated if partial is None else absent ^ annotated) - set(as_ids(partial)) - astray
    names = set(summary.names.values()) - {name for each, name in summary.names.items() if each not in checked}
    if summary.has_parts:  # a mug that was left out took its `mug:handle` with it
        absent_names = {summary.names.get(each) for each in absent}
        names = {name for name in names if name in absent_names or name.partition(":")[0] in names}
    return sorted(names)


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
    """Compressed ones are unpacked and checked too, since runs that fall short would decode to stray memory."""
    counts, shape = written.get("counts"), as_numbers(written.get("size"), 2)
    is_compressed = isinstance(counts, str) and _COMPRESSED_RUNS.fullmatch(counts)
    runs = masks.unpacked_runs(str(counts)).tolist() if is_compressed else as_numbers(counts)
    if not runs or not shape:
        return None
    height, width, whole_runs = int(shape[0]), int(shape[1]), [int(run) for run in runs]
    if min(height, width, *whole_runs) < 0 or not 0 < sum(whole_runs) == height * width <= MAX_IMAGE_PIXELS:
        return None
    return _as_rle(coco_mask.frPyObjects({"size": [height, width], "counts": whole_runs}, height, width))


def _as_rle(encoded: dict) -> Rle:
    return Rle((int(encoded["size"][0]), int(encoded["size"][1])), encoded["counts"].decode())
