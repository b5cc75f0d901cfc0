"""Label Studio's own JSON and JSON-MIN (HumanSignal/label-studio-sdk: converter/converter.py and brush.py)."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from groundmill.records.geometry import Size
from groundmill.records.recording import MAX_IMAGE_PIXELS
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled import label_files
from groundmill.sources.labelled.image_search import path_in_url
from groundmill.sources.labelled.indexed import Tally
from groundmill.sources.labelled.label_files import Row, as_flag, as_numbers, as_text, declared_size, first_rows
from groundmill.sources.labelled.rotation import around_turned_box
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.sources.labelled.shapes import as_segmentation, ellipse_outline
from groundmill.sources.labelled.tool_export import ToolExport, put_image

_PROBED_TASKS = 50  # the first ones may have been skipped
_SEVERAL = "Tasks with several annotations, of which the ground truth or the latest is read"
_GEOMETRY_KEYS = {"x", "points", "rle", "vertices", "imageDataURL"}


class LabelStudioExport(ToolExport):
    format, suffix, holds = "label-studio", ".json", "Label Studio's tasks"

    @staticmethod
    def _is_export(files: DatasetFiles, path: str) -> bool:
        return any(_is_task(task) and _images(task) for task in first_rows(files, path, _PROBED_TASKS))

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        for task in _each_once(label_files.rows(self.files, self.label_files[0]), tally):
            if len(images := _images(task)) != 1:
                tally["Tasks with no image or with several, left out"] += 1
                continue
            regions = _regions(task, tally) if isinstance(task.get("data"), dict) else _short_regions(task)
            sizes = [{"width": each.get("original_width"), "height": each.get("original_height")} for each in regions]
            shapes = [_shape(region, declared_size(size)) for region, size in zip(regions, sizes, strict=True)]
            put_image(rows, images[0], next(filter(declared_size, sizes), {}), shapes)


def _each_once(tasks: Iterable[Row], tally: Tally) -> Iterator[Row]:
    """JSON-MIN repeats a task for each of its annotations."""
    for _, repeats in itertools.groupby(tasks, lambda task: (task.get("id"), _images(task))):
        versions = list(repeats)
        if all("annotation_id" in each for each in versions):
            tally[_SEVERAL] += len(versions) > 1
            versions = [max(reversed([*filter(_short_regions, versions)] or versions), key=_standing)]
        yield from versions


def _records(value: object) -> list[Row]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_task(task: Row) -> bool:
    is_whole = isinstance(task.get("data"), dict) and task.keys() & {"annotations", "completions"}
    return bool(is_whole or any("original_width" in region for region in _short_regions(task)))


def _images(task: Row) -> list[str]:
    """A project chooses its own name for the field. One called `image` is taken before any other."""
    data = task["data"] if isinstance(task.get("data"), dict) else task
    values = [data["image"]] if isinstance(data.get("image"), str) else data.values()
    paths = [path_in_url(value) for value in values if isinstance(value, str)]
    return [path for path in paths if path.lower().endswith(IMAGE_SUFFIXES)]


def _regions(task: Row, tally: Tally) -> list[Row]:
    """Of the annotation that is marked as ground truth, or else of the latest. A model's predictions are not labels."""
    listed = _records(task.get("annotations") or task.get("completions"))
    finished = [each for each in listed if not (as_flag(each.get("was_cancelled")) or as_flag(each.get("skipped")))]
    tally["Tasks that were skipped or not annotated"] += not finished
    tally[_SEVERAL] += len(finished) > 1
    chosen = max(reversed(finished), key=_standing, default={})
    regions: dict[object, Row] = {}
    # A shape and its label are separate results with one id, where the project draws and labels with separate tools.
    for number, result in enumerate(_records(chosen.get("result"))):
        if isinstance(value := result.get("value"), dict):
            regions.setdefault(as_text(result.get("id")) or number, {}).update(result | value)
    return [region for region in regions.values() if region.keys() & _GEOMETRY_KEYS]


def _standing(annotation: Row) -> tuple[bool, str]:
    saved_at = annotation.get("updated_at") or annotation.get("created_at")
    return as_flag(annotation.get("ground_truth")), as_text(saved_at)


def _short_regions(task: Row) -> list[Row]:
    """JSON-MIN has a list of them under the name of each tool."""
    return [region for value in task.values() for region in _records(value) if region.keys() & _GEOMETRY_KEYS]


def _shape(region: Row, size: Size | None) -> Row:
    names = [value for key, value in region.items() if key.endswith("labels") and isinstance(value, list) and value]
    return {"name": as_text(names[0][0]) if names else ""} | (_geometry(region, size) if size else {})


def _geometry(region: Row, size: Size) -> Row:
    """From percent of the image. Empty if its numbers cannot be read."""

    def pixels(*pairs: object) -> list[float] | None:
        scaled = as_numbers(list(pairs))
        return scaled and (np.reshape(scaled, (-1, 2)) * size / 100).ravel().tolist()

    (degrees,) = as_numbers([region.get("rotation")]) or [0.0]
    x, y = region.get("x"), region.get("y")
    if "rle" in region:
        return _brush_mask(as_numbers(region["rle"]) or [], size)
    if isinstance(points := region.get("points"), list):
        is_pairs = all(isinstance(point, list) and len(point) == 2 for point in points)
        return {"segmentation": [pixels(*(each for point in points for each in point))]} if is_pairs else {}
    if ellipse := pixels(x, y, region.get("radiusX"), region.get("radiusY")):  # x and y are its centre
        return {"segmentation": [ellipse_outline(ellipse[0], ellipse[1], ellipse[2], ellipse[3], degrees)]}
    if "height" in region:  # x and y are the corner that was at the top left, and it turns about that
        box = pixels(x, y, region.get("width"), region["height"])
        return {"bbox": around_turned_box(box, degrees, pivot=(box[0], box[1]))} if box else {}
    return {"point": pixels(x, y)}


def _brush_mask(packed: list[float], size: Size) -> Row:
    """An RGBA image, packed as bits: a header, and then runs of one value or of several."""
    bits, position = "".join(f"{int(byte) & 255:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    try:
        total, value_bits = take(32), take(5) + 1
        length_bits = [take(4) + 1 for _ in range(4)]
        if not total == 4 * size[0] * size[1] <= 4 * MAX_IMAGE_PIXELS:
            return {}
        is_painted, done = np.zeros(total, bool), 0
        while done < total:
            is_repeat, length = take(1), take(length_bits[take(2)]) + 1
            values = take(value_bits) if is_repeat else np.array([take(value_bits) for _ in range(length)])
            is_painted[done : done + length] = values > 0
            done += length
    except ValueError:  # cut short
        return {}
    return {"segmentation": as_segmentation(is_painted[3::4].reshape(size[::-1]))}
