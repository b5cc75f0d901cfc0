"""A tile is one cell of FiftyOne's grid: an answer on its images, or a frame. They reach FiftyOne as lines of JSON."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from groundmill.imaging import masks
from groundmill.imaging.drawing import Outline, draw_text
from groundmill.records.geometry import Box, Point, area, grow
from groundmill.records.labels import Frame, SceneObject
from groundmill.records.review import Rejection
from groundmill.records.turns import Turn
from groundmill.release.marks import answer_in_full
from groundmill.review.ids import Found
from groundmill.scoring.queries import query_from
from groundmill.util.hashing import digest
from groundmill.viewing.browse.tags import tag_of
from groundmill.viewing.published import Answer
from groundmill.viewing.rivals import dropped_for
from groundmill.viewing.words import in_brief, name_of, why_dropped

TILES_FILE = "tiles.jsonl"
GAP_PX = 8
BARE_POINT_RADIUS_PX = 4
MIN_HEIGHT_PX, MAX_HEIGHT_PX, MAX_WIDTH_PX = 480, 1200, 2400


class _Canvas:
    """Images side by side at one height, under the question, which FiftyOne would cut short in a field.

    They are saved as the models saw them, since a browser would turn a JPEG by its EXIF tag.
    """

    def __init__(self, frames: Sequence[Frame], question: str = "", answer: str = "") -> None:
        self.frames = frames
        height_px = min(max(MIN_HEIGHT_PX, *(frame.height for frame in frames)), MAX_HEIGHT_PX)
        self._scales = [min(height_px / frame.height, MAX_WIDTH_PX / frame.width) for frame in frames]
        self._sizes = [
            (max(1, round(frame.width * scale)), max(1, round(frame.height * scale)))
            for frame, scale in zip(frames, self._scales, strict=True)
        ]
        *self._left_px, right_px = itertools.accumulate((width + GAP_PX for width, _ in self._sizes), initial=0)
        width_px = max(right_px - GAP_PX, height_px if question else 0)  # room for the words
        self._text = draw_text(question, answer, width_px, round(height_px / 300)) if question else None
        self._top_px = self._text.height if self._text else 0
        self.size = width_px, self._top_px + max(height for _, height in self._sizes)

    def point(self, image: int, point: Point) -> list[float]:
        """FiftyOne's coordinates run from 0 to 1 over the whole."""
        x, y = (value * self._scales[image] for value in point)
        return [(self._left_px[image] + x) / self.size[0], (self._top_px + y) / self.size[1]]

    def box(self, image: int, box: Box) -> list[float]:
        (left, top), (right, bottom) = self.point(image, box[:2]), self.point(image, box[2:])
        return [left, top, right - left, bottom - top]

    def save(self, path: Path) -> Path:
        canvas = Image.new("RGB", self.size)
        if self._text:
            canvas.paste(self._text)
        for frame, size, left_px in zip(self.frames, self._sizes, self._left_px, strict=True):
            canvas.paste(frame.decode_image().resize(size, Image.Resampling.BILINEAR), (left_px, self._top_px))
        canvas.save(path, quality=92)
        return path


class Tiles:
    def __init__(self, folder: Path, rejections: Iterable[Rejection] = ()) -> None:
        """What is in `rejections` starts out tagged."""
        self.folder = folder
        self.found: dict[str, Found | None] = {}  # by id: all that a tag could name; None if it must be looked up
        self._copies: set[str] = set()  # frame ids
        self._rejections = {each.rejected_id: each for each in rejections}
        self._lines: list[tuple[int, str]] = []
        self._media = folder / "media"
        self._media.mkdir()

    def __len__(self) -> int:
        return len(self._lines)

    def write(self) -> None:
        """In the order of the draw, so that the first screen is a fair sample too."""
        (self.folder / TILES_FILE).write_text("".join(f"{line}\n" for _, line in sorted(self._lines)))

    def add_frame(self, rank: int, dataset: str, episode: str, frame: Frame, objects: Sequence[SceneObject]) -> None:
        canvas, whole = _Canvas([frame]), Found("frame", frame.frame_id, dataset, episode, (frame.frame_id,))
        fields = {
            "names": sorted({each.label for each in objects if each.kept and each.label}),
            "drop_reasons": sorted({each.drop_reason for each in objects if each.drop_reason}),
        }
        self._add(rank, canvas, [whole], fields, self._kept_and_dropped(canvas, whole, objects, with_masks=True))

    def add_answer(self, rank: int, answer: Answer, sample: Sequence[Turn], release: str) -> None:
        """`sample` has all the turns of its sample."""
        turn, cited = answer.turn, answer.cited()
        if augmentation := answer.view.scene.augmentation:
            self._copies.update(turn.frame_ids)
        canvas = _Canvas(answer.frames, in_brief(turn.question), answer_in_full(turn))
        own = Found(
            "answer", answer.id, turn.dataset, answer.view.scene.episode, turn.frame_ids, (turn,), None, release
        )
        frame = replace(own, kind="frame", id=turn.frame_ids[-1], frame_ids=turn.frame_ids[-1:], turns=())
        labels = self._kept_and_dropped(canvas, frame, answer.view.scene.objects, with_masks=False)
        for each, is_own in cited:
            if each.frame_id in turn.frame_ids:
                labels["evidence" if is_own else "references"].append(self._object(canvas, frame, each, with_mask=True))
        if place := answer.place():
            labels["evidence"].append(self._outline(canvas, len(canvas.frames) - 1, place))
        for image, marks in enumerate(answer.marks()):
            for outline in marks.outlines:
                labels["given" if outline.role == "given" else "answer_box"].append(
                    self._outline(canvas, image, outline)
                )
            # A path also has its start as a point, to show which way it runs.
            if points := marks.points or marks.path[:1]:
                labels["answer_points"].append({"points": [canvas.point(image, each) for each in points]})
            if marks.path:
                labels["answer_path"].append({"points": [[canvas.point(image, each) for each in marks.path]]})
        query = query_from(turn.query)
        names = [each.label for each, _ in cited] + [each.name for each in query.referents()]
        names += [each.name for each in query.options or ()]
        names += [each.part.name for each in query.referents() if each.part]
        fields = {
            **{name: getattr(turn, name) for name in ("question", "family", "template", "answer_form", "split")},
            **{"answer": answer_in_full(turn), "names": sorted(set(filter(None, names))), "images": len(canvas.frames)},
            **{"answer_id": own.id, "sample_id": turn.sample_id, "turn": turn.turn},
            "copy_of": augmentation.source_frame_id if augmentation else None,
        }
        whole_sample = replace(own, kind="sample", id=turn.sample_id, turns=tuple(sample))
        self._add(rank, canvas, [own, whole_sample, frame], fields, labels)

    def _add(
        self,
        rank: int,
        canvas: _Canvas,
        subjects: Sequence[Found],
        fields: Mapping[str, Any],
        labels: Mapping[str, Any],
    ) -> None:
        """The first of `subjects` is what the tile shows."""
        frame, first = canvas.frames[-1], subjects[0]
        self.found |= {each.id: each for each in subjects}
        rejected = ((each, self._rejections.get(each.id)) for each in subjects)
        tile = {
            "filepath": str(canvas.save(self._media / f"{len(self)}.jpg")),
            "size": canvas.size,
            "tags": [tag_of(rejection, names_kind=each is not first) for each, rejection in rejected if rejection],
            "fields": {
                **{"dataset_name": first.dataset, "episode": first.episode, "camera": frame.camera, **fields},
                **{"frame_id": frame.frame_id, "frame_index": frame.frame_index, "keyframe_reason": frame.reason},
                "instruction": frame.instruction,
            },
            "labels": labels,
        }
        self._lines.append((rank, json.dumps(tile)))

    def _kept_and_dropped(
        self, canvas: _Canvas, source: Found, objects: Sequence[SceneObject], *, with_masks: bool
    ) -> defaultdict[str, list[dict[str, Any]]]:
        labels = defaultdict(list)
        for frame in canvas.frames:
            own = [each for each in objects if each.frame_id == frame.frame_id]
            for each in own:
                label = self._object(canvas, source, each, with_mask=with_masks and each.kept)
                if not each.kept:
                    rivals = ", ".join(f"{name_of(other)} {other.object_id}" for other in dropped_for(each, own))
                    label |= {"drop_reason": each.drop_reason, "why": why_dropped(each), "rival": rivals or None}
                labels["kept" if each.kept else "dropped"].append(label)
        return labels

    def _object(self, canvas: _Canvas, source: Found, each: SceneObject, *, with_mask: bool) -> dict[str, Any]:
        own = replace(
            source, kind="object", id=each.object_id, frame_ids=(each.frame_id,), object=replace(each, mask=None)
        )
        # An augmented copy has its source's object ids, but not its frame or its boxes.
        self.found[each.object_id] = None if each.frame_id in self._copies else own
        image = [frame.frame_id for frame in canvas.frames].index(each.frame_id)
        box = each.box if area(each.box) else grow(each.box, BARE_POINT_RADIUS_PX)
        rejection = self._rejections.get(each.object_id)
        return self._outline(canvas, image, Outline("kept", box, name_of(each), each.mask if with_mask else None)) | {
            **{
                "confidence": round(each.score, 3),
                "object_id": each.object_id,
                "origin": each.origin,
                "kind": each.kind,
            },
            "tags": [tag_of(rejection, names_kind=True)] if rejection else [],
        }

    def _outline(self, canvas: _Canvas, image: int, outline: Outline) -> dict[str, Any]:
        label: dict[str, Any] = {"label": outline.caption or None, "bounding_box": canvas.box(image, outline.box)}
        if outline.mask:  # FiftyOne stretches a mask over its box
            x1, y1, x2, y2 = outline.box
            window = slice(math.floor(y1), math.ceil(y2)), slice(math.floor(x1), math.ceil(x2))
            if not (path := self._media / f"{digest(outline.mask.counts, outline.box)}-mask.png").exists():
                Image.fromarray(masks.patch_of(outline.mask).seen_in(window).astype("uint8") * 255).save(
                    path, compress_level=1
                )
            label["mask_path"] = str(path)
        return label
