"""Referring expressions: RefCOCO's and gRefCOCO's refs beside COCO instances, or rows that each carry a box."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from groundmill.errors import BadInput, Unreadable
from groundmill.records.geometry import as_box
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import JSON_SUFFIXES
from groundmill.sources.labelled import label_files
from groundmill.sources.labelled.coco_index import index_coco
from groundmill.sources.labelled.coco_labels import coco_file_names, coco_image
from groundmill.sources.labelled.indexed import IndexedReader, Tally, put_record
from groundmill.sources.labelled.label_files import Row, as_flag, as_id, as_ids, as_numbers, as_text, declared_size
from groundmill.sources.labelled.row_index import OpenIndex

_REF_KEYS = {"image_id", "ann_id", "sentences"}
# Only shapes whose boxes are known to be corners in pixels: `bbox` alone is as often x, y, width and height.
_REFCOCOS_KEYS, _ROBOREFIT_KEYS = {"image", "normal_caption", "solution"}, {"image", "problem", "instruction", "bbox"}
_NO_TARGET = "-1"  # gRefCOCO's ann_id


class RefCocoDataset(IndexedReader):
    format = "refcoco"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        found = [path for path in label_files.candidates(files, *JSON_SUFFIXES) if _has_expressions(files, path)]
        if not found and (pickles := _pickles(files)):
            raise BadInput(_how_to_convert(f"{files.location}/{pickles[0]}"))
        path = label_files.the_only(files, found, "referring expressions")
        self._has_instances = label_files.first_rows(files, path)[0].keys() >= _REF_KEYS
        instances = posixpath.join(posixpath.dirname(path), "instances.json")
        if self._has_instances and not files.exists(instances):
            raise BadInput(f"{path} refers to its boxes and images by id, but {instances} is missing.")
        super().__init__(files, settings, [path, instances] if self._has_instances else [path])

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        probed = label_files.few_candidates(files, *JSON_SUFFIXES)
        return bool(_pickles(files)) or any(_has_expressions(files, path) for path in probed)

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        if self._has_instances:
            index_coco(self.files, self.label_files[1], rows, tally)
        for row in label_files.rows(self.files, self.label_files[0]):
            (_put_ref if self._has_instances else _put_boxed_row)(rows, row, tally)

    def _unique_names(self, records: list[Row]) -> Sequence[str]:
        return coco_file_names(records[0])

    def _example(self, rows: OpenIndex, records: list[Row], paths: list[str]) -> LabelledExample:
        if not self._has_instances:
            return LabelledExample([_boxed_image(records, paths[0])])
        image_ids = dict.fromkeys(as_id(image.get("id")) for image in records)
        expressions = [(text, keys) for image_id in image_ids for text, keys in rows.get("expression", image_id)]
        image = coco_image(self.files, rows, records, paths[0], self.settings.complete)
        return LabelledExample([replace(image, expressions=expressions)])


def _has_expressions(files: DatasetFiles, path: str) -> bool:
    shapes = (_REF_KEYS, _REFCOCOS_KEYS, _ROBOREFIT_KEYS)
    return any(row.keys() >= keys for row in label_files.first_rows(files, path) for keys in shapes)


def _pickles(files: DatasetFiles) -> list[str]:
    paths = label_files.candidates(files, ".p")
    return [path for path in paths if re.fullmatch(r"g?refs\(\w+\)\.p", posixpath.basename(path))]


def _how_to_convert(pickle_path: str) -> str:
    script = "import json, pickle, sys; json.dump(pickle.load(sys.stdin.buffer), sys.stdout)"
    return (
        f"{pickle_path} is a pickle, which can run any code and is never loaded. If you trust it, convert it and add "
        f"the folder again: python -c '{script}' < '{pickle_path}' > '{pickle_path.removesuffix('.p')}.json'"
    )


def _put_ref(rows: OpenIndex, ref: Row, tally: Tally) -> None:
    image_id, ids, sentences = as_id(ref.get("image_id")), as_ids(ref.get("ann_id")), ref.get("sentences")
    targets = [each for each in ids if each != _NO_TARGET]
    matches_nothing = as_flag(ref["no_target"]) if "no_target" in ref else ids == [_NO_TARGET]
    if not rows.has("image", image_id) or matches_nothing == bool(targets) or not isinstance(sentences, list):
        tally["Refs left out for an unlisted image, unclear targets or no sentences"] += 1
        return
    for sentence in sentences:
        text = as_text(sentence.get("raw") or sentence.get("sent") if isinstance(sentence, dict) else sentence)
        rows.put("expression", image_id, [text, targets])
    tally["Expressions that match nothing"] += matches_nothing * len(sentences)
    if (split := as_text(ref.get("split"))) not in ("", "train"):
        tally[f"Expressions of the split {split}, which is a benchmark's and is read like the rest"] += len(sentences)


def _put_boxed_row(rows: OpenIndex, row: Row, tally: Tally) -> None:
    is_caption = "normal_caption" in row
    text, box = (row["normal_caption"], row.get("solution")) if is_caption else (row.get("problem"), row.get("bbox"))
    if not (image := as_text(row.get("image"))) or not as_text(text):
        tally["Rows with no image or no text, left out"] += 1
        return
    # A box that is merely missing does not say that nothing matches.
    facts = row.get("categories")
    empty = isinstance(facts, dict) and as_flag(facts.get("empty_case"))
    tally["Expressions that match nothing"] += empty and not box
    tally["Expressions that are requests to a robot, not noun phrases"] += not is_caption
    size = {key: row.get(key) for key in ("width", "height")}
    put_record(rows, [image], {"text": as_text(text), "box": box, "empty": empty, **size})


def _boxed_image(records: list[Row], path: str) -> LabelledPicture:
    """The rows name no category, so their objects have no name and no name is complete."""
    labels: dict[str, Label] = {}
    expressions: list[tuple[str, list[str]]] = []
    for record in records:
        corners = as_numbers(record["box"], 4)
        if record["empty"] and not record["box"]:
            expressions.append((record["text"], []))
        elif corners and max(corners) > 1 and not record["empty"]:
            key = str(corners)
            labels[key] = Label(None, key, as_box(corners))
            expressions.append((record["text"], [key]))
        else:
            fault = "is marked as matching nothing, yet has" if record["empty"] else "has no box in pixels, but"
            labels[record["text"]] = Label(None, unusable=f"{record['text']!r} {fault} {record['box']!s:.80}")
    sizes = set(filter(None, map(declared_size, records)))
    if len(sizes) > 1:
        raise Unreadable(f"the rows about {path} give it different sizes")
    return LabelledPicture(path, list(labels.values()), next(iter(sizes), None), expressions=expressions)
