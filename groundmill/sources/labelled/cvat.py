"""CVAT's own XML, for images or for video (cvat-ai/cvat: cvat/apps/dataset_manager/formats/cvat.py)."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import numpy as np

from groundmill.errors import BadText
from groundmill.imaging import masks
from groundmill.records.geometry import Size
from groundmill.records.recording import MAX_IMAGE_PIXELS
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.coco_labels import box_and_mask
from groundmill.sources.labelled.indexed import Tally
from groundmill.sources.labelled.label_files import Row, as_flag, as_id, as_numbers, as_text, declared_size, head
from groundmill.sources.labelled.rotation import around_turned_box, bbox_around
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.sources.labelled.shapes import as_segmentation, ellipse_outline
from groundmill.sources.labelled.tool_export import ToolExport, put_image
from groundmill.util.text_files import stream_lines


class CvatExport(ToolExport):
    format, suffix, holds = "cvat", ".xml", "CVAT's annotations"

    @staticmethod
    def _is_export(files: DatasetFiles, path: str) -> bool:
        return bool(re.search(rb"<annotations>\s*<(version|meta|image|track)\b", head(files, path)))

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        video_sizes: dict[str, Row] = {}  # by task
        for element in _elements(self.files, self.label_files[0]):
            if element.tag == "meta":
                video_sizes = _video_sizes(element)
            elif element.tag == "image" and (name := element.get("name")):
                drawn = [each for each in element if each.tag != "tag"]
                shapes = _instances(drawn, declared_size(element.attrib))
                put_image(rows, posixpath.join(element.get("subset", ""), name), element.attrib, shapes)
            elif element.tag == "track":  # the export has its shape in every frame, not only in those that were drawn
                size = video_sizes.get(element.get("task_id", ""), {})
                for each in (each for each in element if not as_flag(each.get("outside"))):
                    frame = posixpath.join(element.get("subset", ""), f"frame_{as_id(each.get('frame')):0>6}")
                    rows.put("tracked", frame, [size, _shape(each, declared_size(size), element.get("label"))])
        for frame in sorted(rows.keys("tracked")):
            sizes, tracked = zip(*rows.get("tracked", frame), strict=True)
            put_image(rows, frame, sizes[0], tracked)


def _elements(files: DatasetFiles, path: str) -> Iterator[Element]:
    """The root's children, one at a time."""
    parser: XMLPullParser = XMLPullParser(["start", "end"])
    depth = 0
    try:
        with files.open(path) as file:
            for line in stream_lines(file, path):
                parser.feed(line)
                for event, element in parser.read_events():  # type: ignore[misc]
                    depth += 1 if event == "start" else -1
                    if event == "end" and depth == 1 and isinstance(element, Element):
                        yield element
                        element.clear()
        parser.close()
    except ParseError as error:
        raise BadText(f"{path} is damaged or cut short: {error}.") from error


def _video_sizes(meta: Element) -> dict[str, Row]:
    """A project has one for each task. The export of one task or job has its own under the blank id."""

    def size_in(element: Element) -> Row:
        return {side: element.findtext(f".//original_size/{side}") for side in ("width", "height")}

    return {"": size_in(meta)} | {task.findtext("id", ""): size_in(task) for task in meta.iter("task")}


def _instances(drawn: Sequence[Element], size: Size | None) -> list[Row]:
    """Grouped shapes with one label are the pieces of one object, as CVAT's own COCO export takes them."""
    groups: dict[object, list[Row]] = {}
    for number, each in enumerate(drawn):
        group = (each.get("label"), each.get("group_id")) if as_flag(each.get("group_id")) else number
        groups.setdefault(group, []).append(_shape(each, size, each.get("label")))
    return [_joined(pieces, size) if pieces[1:] else pieces[0] for pieces in groups.values()]


def _joined(pieces: Sequence[Row], size: Size | None) -> Row:
    whole: Row = {"name": pieces[0]["name"], "iscrowd": any(piece["iscrowd"] for piece in pieces)}
    found = [box_and_mask(piece, size) for piece in pieces] if size else []
    outlines = [mask for _, mask in found if mask]
    if boxes := [box for box, _ in found if box]:
        whole["bbox"] = bbox_around(np.reshape([*boxes, *map(masks.bounding_box, outlines)], (-1, 2)))
    if outlines:
        whole["segmentation"] = as_segmentation(functools.reduce(np.logical_or, map(masks.decode, outlines)))
    return whole


def _shape(element: Element, size: Size | None, label: str | None) -> Row:
    is_crowd = any(each.get("name") == "is_crowd" and as_flag(each.text) for each in element.findall("attribute"))
    return {"name": as_text(label), "iscrowd": is_crowd} | _geometry(element, size)


def _geometry(element: Element, size: Size | None) -> Row:
    """Empty if its numbers cannot be read."""

    def numbers(*names: str) -> list[float] | None:
        return as_numbers([element.get(name, 0 if name == "rotation" else None) for name in names])

    points = as_numbers(re.split("[,;]", element.get("points", "")))
    match element.tag:
        case "box" if box := numbers("xtl", "ytl", "xbr", "ybr", "rotation"):
            left, top, right, bottom, degrees = box
            return {"bbox": around_turned_box([left, top, right - left, bottom - top], degrees)}
        case "ellipse" if ellipse := numbers("cx", "cy", "rx", "ry", "rotation"):
            return {"segmentation": [ellipse_outline(*ellipse)]}
        case "polygon":
            return {"segmentation": [points]}
        case "mask" if size and (window := numbers("left", "top", "width", "height")):
            return _mask(as_numbers(element.get("rle", "").split(",")) or [], [int(each) for each in window], size)
        case "points" if points and len(points) == 2:
            return {"point": points}
        case "points" | "polyline" | "cuboid" | "skeleton":
            return {"unusable": f"it is drawn as {element.tag}, which outlines no single object"}
    return {}


def _mask(runs: Sequence[float], window: Sequence[int], size: Size) -> Row:
    """The runs go along the rows of its window, and start with the background."""
    left, top, width, height = window
    fits = min(*window, *runs, 0) == 0 and left + width <= size[0] and top + height <= size[1]
    if not (fits and size[0] * size[1] <= MAX_IMAGE_PIXELS and sum(map(int, runs)) == width * height > 0):
        return {}
    mask = np.zeros(size[::-1], bool)
    pixels = np.repeat(np.arange(len(runs)) % 2, np.array(runs, int))
    mask[top : top + height, left : left + width] = pixels.reshape(height, width)
    return {"segmentation": as_segmentation(mask)}
