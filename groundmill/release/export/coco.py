"""The evidence as a COCO dataset for each split, in FiftyOne's layout: `data/` and `labels.json`."""

import itertools
import json
from pathlib import Path

from groundmill.imaging import masks
from groundmill.records.geometry import area
from groundmill.records.labels import Frame, Scene, SceneObject
from groundmill.release.export.batches import ExportBatch, Exporter, Row, append_json_lines, move_into_list
from groundmill.release.manifest import Manifest
from groundmill.release.shards import first_sightings
from groundmill.scoring.ambiguity import named
from groundmill.scoring.context import SceneView
from groundmill.util.progress import log

_QUESTION_FIELDS = ("sample_id", "turn", "dataset", "family", "question", "answer", "answer_form", "object_ids")
_COVERAGE_KEYS = ("not_exhaustive_category_ids", "neg_category_ids")


class Coco(Exporter):
    """Ids start at 1, since COCOeval takes 0 for "no match", and mean the same in both splits."""

    def __init__(self, draft: Path, out: Path, manifest: Manifest) -> None:
        super().__init__(draft, out, manifest)
        self._image_ids, self._annotation_ids = itertools.count(1), itertools.count(1)
        self._category_ids: dict[str, int] = {}
        self._licence_ids: dict[str, int] = {}
        self._left_out = 0

    def add(self, batch: ExportBatch) -> None:
        folder = self.draft / batch.split
        files = batch.write_images(folder / "data")
        image_ids = {frame_id: next(self._image_ids) for frame_id in files}
        images, annotations = [], []
        for scene, frame in first_sightings(batch.scenes):
            if frame.frame_id not in files:
                continue
            image = self._image(scene, frame, image_ids[frame.frame_id], files[frame.frame_id])
            images.append(image | _coverage(scene, frame))
            for each in scene.objects:
                if each.frame_id != frame.frame_id or not _is_evidence(each):
                    continue
                if each.label and _can_be_written(each):
                    annotations.append(self._annotation(each, each.label, image_ids[each.frame_id]))
                else:
                    self._left_out += 1
        questions = (
            {field: getattr(turn, field) for field in _QUESTION_FIELDS}
            | {
                "episode": batch.episodes[turn.scene_id],
                "image_ids": [image_ids[frame_id] for frame_id in turn.frame_ids],
            }
            for turn in itertools.chain.from_iterable(batch.samples)
        )
        append_json_lines(folder / "questions.jsonl", questions)
        append_json_lines(folder / "images.part", images)
        append_json_lines(folder / "annotations.part", annotations)

    def _image(self, scene: Scene, frame: Frame, image_id: int, file_name: str) -> Row:
        licence = " AND ".join(scene.licences) or frame.licence or "not stated"
        return {
            "id": image_id,
            "file_name": file_name,
            "width": frame.width,
            "height": frame.height,
            "license": self._licence_ids.setdefault(licence, len(self._licence_ids) + 1),
            "dataset": scene.dataset,
            "episode": scene.episode,
        }

    def _with_category_ids(self, line: str) -> str:
        image, ids = json.loads(line), self._category_ids
        numbered = {key: sorted(ids[name] for name in image[key] if name in ids) for key in _COVERAGE_KEYS}
        return json.dumps(image | numbered) + "\n"

    def _annotation(self, found: SceneObject, label: str, image_id: int) -> Row:
        x1, y1, x2, y2 = found.box
        mask = found.mask
        return {
            "id": next(self._annotation_ids),
            "image_id": image_id,
            "category_id": self._category_ids.setdefault(label, len(self._category_ids) + 1),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            # pycocotools fails on an annotation that has no segmentation.
            "segmentation": {"size": mask.size, "counts": mask.counts} if mask else [[x1, y1, x2, y1, x2, y2, x1, y2]],
            "box_only": mask is None,
            "area": masks.area_px(mask) if mask else area(found.box),
            "iscrowd": int(not found.kept),
            "object_id": found.object_id,
            "kind": found.kind,
            "origin": found.origin,
        } | ({"score": found.score} if found.origin == "model" else {})

    def finish(self, splits: list[str]) -> None:
        name, version, date = self.manifest.name, self.manifest.version, self.manifest.published_at
        head = {
            "info": {"description": f"groundmill release {name}", "version": version, "date_created": date},
            "licenses": [{"id": number, "name": name, "url": ""} for name, number in self._licence_ids.items()],
            "categories": [{"id": number, "name": name} for name, number in self._category_ids.items()],
        }
        for split in splits or ["train"]:
            (self.draft / split / "data").mkdir(parents=True, exist_ok=True)
            with (self.draft / split / "labels.json").open("w", encoding="ascii") as file:
                file.write(json.dumps(head).removesuffix("}"))
                file.write(',\n"images": ')
                move_into_list(self.draft / split / "images.part", file, self._with_category_ids)
                file.write(',\n"annotations": ')
                move_into_list(self.draft / split / "annotations.part", file)
                file.write("}\n")
        if self._left_out:
            log(f"Objects left out because they are only a point, or have no name: {self._left_out:,}.")


def _coverage(scene: Scene, frame: Frame) -> Row:
    """LVIS's two lists, by the rule that counts and negatives are asked by. They hold names until `finish`."""
    view = SceneView(scene, (frame,))
    written = {each.label for each in view.objects if each.label and _is_evidence(each) and _can_be_written(each)}
    certain = {name: found.sure for name in view.coverage if not (found := named(name, view)).doubt}
    complete = {name for name, found in certain.items() if found and all(map(_can_be_written, found))} - view.presumed
    absent = {name for name, found in certain.items() if not found}
    return dict(zip(_COVERAGE_KEYS, (sorted(written - complete), sorted(absent - written)), strict=True))


def _is_evidence(each: SceneObject) -> bool:
    return each.kept or each.drop_reason == "crowd_or_ignore"


def _can_be_written(each: SceneObject) -> bool:
    return area(each.box) > 0
