"""One pass through a COCO, LVIS or PACO file, which also settles what the file as a whole is evidence of."""

import re
from dataclasses import asdict, dataclass, field

from groundmill.errors import BadInput
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.indexed import Tally, put_record
from groundmill.sources.labelled.label_files import Row, as_flag, as_id, as_numbers, as_text, members
from groundmill.sources.labelled.rotation import around_turned_box
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.sources.licences import licence_at

_IMAGE_KEYS = (
    "id file_name coco_url width height neg_category_ids not_exhaustive_category_ids instruction license".split()
)
_ANNOTATION_KEYS = "id category_id bbox segmentation iscrowd ignore color attribute_ids obj_ann_id role".split()
_COCOS_GROUPS = (
    "person vehicle outdoor animal accessory sports kitchen food furniture electronic appliance indoor".split()
)
_COCOS_ADDRESS = re.compile(r"https?://(images\.cocodataset|mscoco)\.org/")


@dataclass
class CocoSummary:
    names: dict[str, str] = field(default_factory=dict)  # by category id
    attribute_names: dict[str, str] = field(default_factory=dict)
    part_ids: list[str] = field(default_factory=list)
    labelled_ids: list[str] = field(default_factory=list)  # categories with an instance somewhere in the file
    astray_ids: list[str] = field(default_factory=list)  # categories with an annotation that names no image
    federated: bool = False  # each image lists the categories that were checked on it
    has_parts: bool = False
    has_ignore_boxes: bool = False  # COCO's own crowds are masks; bare boxes mark what a labeller passed over
    is_cocos_own: bool = True  # its photographs and categories, as COCO's labellers covered them
    says_complete: bool | None = None

    def is_complete(self, setting: bool | None) -> bool | None:
        """Whether every instance of its categories is labelled. The format does not promise it: None is unknown."""
        stated = self.says_complete if setting is None else setting
        return (self.is_cocos_own or None) if stated is None else stated

    @classmethod
    def of(cls, rows: OpenIndex) -> "CocoSummary":
        return cls(**rows.get("summary")[0])


def is_ignored(annotation: Row) -> bool:
    return as_flag(annotation.get("iscrowd")) or as_flag(annotation.get("ignore"))


def url_path(image: Row) -> str:
    """Such as val2017/000000000139.jpg."""
    return "/".join(as_text(image.get("coco_url")).partition("?")[0].split("/")[-2:])


def index_coco(files: DatasetFiles, path: str, rows: OpenIndex, tally: Tally) -> None:
    summary = CocoSummary()
    _index_licences(files, path, rows)
    _index_categories(files, path, rows, summary)
    _index_images(files, path, rows, tally, summary)
    _index_annotations(files, path, rows, tally, summary)
    if summary.has_parts:
        attributes = members(files, path, "attributes")
        summary.attribute_names = {as_id(each.get("id")): as_text(each.get("name")) for each in attributes}
    info = next(members(files, path, "info"), {})
    description = as_text(info.get("description"))
    if "complete" in info:
        summary.says_complete = as_flag(info["complete"])
    elif description.startswith("groundmill release") and not summary.federated:
        summary.says_complete = False  # only what the models found
    rows.put("summary", "", asdict(summary))
    if description:
        rows.put("note", "", f"It describes itself: {description[:300]}")
    if note := _evidence_note(summary):
        rows.put("note", "", note)
    if summary.labelled_ids and not summary.federated:
        unused = len(summary.names.keys() - set(summary.labelled_ids))
        tally["Categories with no instance outside ignore regions, which are never taken to be absent"] = unused


def _evidence_note(summary: CocoSummary) -> str | None:
    if not summary.labelled_ids:
        return "It labels no object, which is no evidence that there is none. `--ignore-labels` annotates its images."
    if summary.federated:
        return "A name is complete or absent only on the images where the file says that it was checked."
    if summary.has_ignore_boxes:
        return "Its ignore regions show that things were left unlabelled, so no name is taken to be absent."
    return None


def _index_licences(files: DatasetFiles, path: str, rows: OpenIndex) -> None:
    for licence in members(files, path, "licenses"):
        url, name = as_text(licence.get("url")), as_text(licence.get("name"))
        # Labelling tools write a placeholder, which must not outrank the dataset's own licence.
        if (stated := licence_at(url) or name or url) and stated.lower() not in ("unknown", "none"):
            rows.put("licence", as_id(licence.get("id")), stated)


def _index_categories(files: DatasetFiles, path: str, rows: OpenIndex, summary: CocoSummary) -> None:
    for category in members(files, path, "categories"):
        category_id, name = as_id(category.get("id")), as_text(category.get("name"))
        if not (category_id and name):
            continue
        if (first := summary.names.setdefault(category_id, name)) != name:
            raise BadInput(f"{path} gives the category id {category_id} to both {first!r} and {name!r}.")
        synonyms = category.get("synonyms")
        for synonym in map(as_text, synonyms if isinstance(synonyms, list) else [synonyms]):
            if synonym not in ("", name):
                rows.put("synonym", category_id, synonym)
        summary.federated |= "synset" in category and "frequency" in category
        summary.is_cocos_own &= as_text(category.get("supercategory")) in _COCOS_GROUPS
        if category.get("supercategory") == "PART":
            summary.part_ids.append(category_id)


def _index_images(files: DatasetFiles, path: str, rows: OpenIndex, tally: Tally, summary: CocoSummary) -> None:
    listed = False
    for image in members(files, path, "images"):
        federated = "neg_category_ids" in image or "not_exhaustive_category_ids" in image
        summary.federated |= federated
        # Not by `info`, which people copy into files of their own.
        summary.is_cocos_own &= bool(_COCOS_ADDRESS.match(as_text(image.get("coco_url"))))
        # Early LVIS has 2014's file names for images that are published under those in its URLs.
        written = (federated and url_path(image)) or as_text(image.get("file_name")) or url_path(image)
        if image_id := as_id(image.get("id")):
            written = written or f"{image_id:0>12}.jpg"
            rows.put("image", image_id, written)
        if written:
            put_record(rows, [written], {key: image[key] for key in _IMAGE_KEYS if key in image})
        tally["Images with neither an id nor a file name, left out"] += not written
        listed |= bool(written)
    if not listed:
        raise BadInput(f"{path} lists no image under `images`, so it is not a file of COCO instances.")


def _index_annotations(files: DatasetFiles, path: str, rows: OpenIndex, tally: Tally, summary: CocoSummary) -> None:
    labelled, astray = set(), set()
    for annotation in members(files, path, "annotations"):
        if "caption" in annotation or "segments_info" in annotation:
            kind = "captions" if "caption" in annotation else "panoptic segments"
            raise BadInput(f"{path} holds {kind}, not instances: add its instances file instead.")
        if not summary.names:
            raise BadInput(f"{path} has annotations, but no `categories` with an id and a name.")
        image_id, category_id = as_id(annotation.get("image_id")), as_id(annotation.get("category_id"))
        if not image_id:
            astray.add(category_id)
            tally["Annotations with no image_id, whose names are then complete on no image"] += 1
            continue
        annotation = _as_drawn_in_cvat(annotation, tally)
        if not rows.has("image", image_id):
            tally["Annotations of images that the file does not list, left out"] += 1
            continue
        rows.put("annotation", image_id, {key: annotation[key] for key in _ANNOTATION_KEYS if key in annotation})
        tally["Annotations of a category that the file does not list"] += category_id not in summary.names
        summary.is_cocos_own &= "score" not in annotation  # a model's
        summary.has_parts |= "obj_ann_id" in annotation
        if not is_ignored(annotation):
            labelled.add(category_id)
        elif not annotation.get("segmentation"):
            summary.has_ignore_boxes = True
    summary.labelled_ids, summary.astray_ids = sorted(labelled), sorted(astray)


def _as_drawn_in_cvat(annotation: Row, tally: Tally) -> Row:
    """CVAT exports a turned box unturned, and calls every painted mask a crowd, since it writes one as run lengths."""
    attributes, bbox = annotation.get("attributes"), as_numbers(annotation.get("bbox"), 4)
    if not (isinstance(attributes, dict) and bbox):
        return annotation
    outline, (degrees,) = annotation.get("segmentation"), as_numbers([attributes.get("rotation")]) or [0.0]
    if degrees and not outline:
        tally["Turned boxes, each read as the upright box around it"] += 1
        annotation = annotation | {"bbox": around_turned_box(bbox, degrees)}
    if as_flag(attributes.get("is_crowd")):
        return annotation | {"iscrowd": 1}
    # Polygons that were marked as a crowd become run lengths too, but their box does not keep to whole pixels.
    is_painted = "occluded" in attributes and isinstance(outline, dict) and all(side.is_integer() for side in bbox)
    if is_painted and as_flag(annotation.get("iscrowd")):
        tally["Masks painted in CVAT, each read as one object though CVAT writes it as a crowd"] += 1
        return annotation | {"iscrowd": 0}
    return annotation
