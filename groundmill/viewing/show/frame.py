"""A frame's objects and questions, with the reason for each that was dropped or not asked."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from groundmill.errors import BadInput
from groundmill.imaging.drawing import Outline, Role, Sketch, draw_sketch
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import read_scenes
from groundmill.qa_templates.wording import Wording
from groundmill.records.labels import Frame, Scene, SceneObject
from groundmill.records.turns import Unasked
from groundmill.release.generate.batch import WHOLE_FRAME
from groundmill.release.generate.views import scene_pairs
from groundmill.release.report.funnel import EXPLANATIONS
from groundmill.review.ids import Found
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import MarkedBox, Query, query_from
from groundmill.scoring.referents import mark_of
from groundmill.scoring.scene_features import with_measurements
from groundmill.util.hashing import answer_id_of
from groundmill.viewing.published import Episode, Release
from groundmill.viewing.rivals import REASONS_WITH_RIVALS, unasked_for
from groundmill.viewing.words import frame_json, in_brief, name_of, object_json

SIDE_PX = 1200


@dataclass(frozen=True)
class ExplainedFrame:
    frame: Frame
    objects: Sequence[SceneObject]  # in the order that numbers them
    described: dict[str, Any]

    def draw(self, chosen_id: str) -> Image.Image:
        """A dropped box has only its number, unless it keeps a question from being asked or is the chosen object."""
        rival_ids = {each["object_id"] for row in self.described["unasked"] for each in row["rivals"]}
        outlines = []
        for number, each in enumerate(self.objects, 1):
            role: Role = "kept" if each.kept else "rival" if each.object_id in rival_ids else "dropped"
            role = "given" if each.object_id == chosen_id else role
            caption = str(number) if role == "dropped" or each.kind == "part" else f"{number} {name_of(each)}"
            if each.drop_reason != "hidden":  # its box is from another frame
                outlines.append(Outline(role, each.box, caption, each.mask if each.kept else None))
        return draw_sketch(Sketch(self.frame.decode_image(), outlines=outlines[::-1]), SIDE_PX)


def explain(lake: Lake, found: Found, releases: Iterable[Release], *, as_published: bool) -> ExplainedFrame:
    """The questions are those of the first of `releases` that considered the frame.

    The labels are that release's too, if they are wanted `as_published` or the lake has lost what the id names.
    """
    (frame_id,) = found.frame_ids
    plan = [planned for planned in lake.plan() if planned.id == (found.dataset, found.episode)]
    in_lake = list(read_scenes(StageCache(lake, plan), plan, images=True))
    release, held, unasked = _first_to_consider(found, releases)
    published = next((scene for scene in held.scenes if _shows(scene, frame_id) and not scene.spans_time), None)
    scene = current = next((scene for scene in in_lake if _shows(scene, frame_id)), None)
    if published and (as_published or found.release or not current):
        scene = published
    if scene is None:
        raise BadInput(f"Frame {frame_id} has no labels yet. `groundmill status` says why.")
    view = SceneView.of(scene, [frame_id])
    image = SceneView.of(current, [frame_id]).frame.image if current else None
    if release and not image and published:
        image = release.images(held.shard_of_scene[published.scene_id], [frame_id]).get(frame_id)
    if not image:
        raise BadInput(f"Neither the lake nor the release has the image of frame {frame_id}.")
    objects = sorted(view.objects, key=lambda each: (not each.kept, each.kind != "thing", -each.score))
    described = frame_json(scene, view.frame) | {
        "labels_from": release.manifest.title if release and scene is published else "lake",
        "objects": [object_json(each, objects) for each in objects],
        "release": release.manifest.title if release else None,
        "asked": [
            {"answer_id": answer_id_of(turn.frame_ids, turn.query), "question": in_brief(turn.question)}
            | {field: getattr(turn, field) for field in ("family", "answer", "object_ids")}
            for turn in held.turns
            if frame_id in turn.frame_ids
        ],
        "unasked": list(_Doubts(release, frame_id, held.scenes, in_lake).described(unasked)) if release else [],
    }
    return ExplainedFrame(replace(view.frame, image=image), objects, described)


def _shows(scene: Scene, frame_id: str) -> bool:
    return any(frame.frame_id == frame_id for frame in scene.frames)


def _first_to_consider(found: Found, releases: Iterable[Release]) -> tuple[Release | None, Episode, list[Unasked]]:
    for release in releases:
        held, unasked = release.episode(found.dataset, found.episode), release.unasked(found.frame_ids[0])
        if unasked or any(_shows(scene, found.frame_ids[0]) for scene in held.scenes):
            return release, held, unasked
    return None, Episode([], [], {}), []


@dataclass
class _Doubts:
    """A release stores only the reason. Asking again finds the objects, and names them if the reason is the same."""

    release: Release
    frame_id: str
    published: Sequence[Scene]
    in_lake: Sequence[Scene]

    def described(self, unasked: Sequence[Unasked]) -> Iterator[dict[str, Any]]:
        with self.release.manifest.using_its_names():
            for row in unasked:
                query = None if row.template == WHOLE_FRAME else query_from(row.query)
                rivals = self._rivals(query, row.reason) if query and row.reason in REASONS_WITH_RIVALS else []
                yield {
                    "family": row.template.partition(".")[0],
                    "question": self._worded(query, row.template) if query else "(any question)",
                    "reason": row.reason,
                    "why": EXPLANATIONS.get(row.reason, row.reason),
                    "rivals": [object_json(each) for each in rivals],
                }

    def _worded(self, query: Query, template: str) -> str:
        manifest = self.release.manifest
        try:
            return in_brief(Wording(query, 0, manifest.phrases).fill(manifest.wordings[template][0]))
        except KeyError:
            return query.to_json()

    def _rivals(self, query: Query, reason: str) -> list[SceneObject]:
        ask, images = ask_of(query, self.release.manifest.asks), 1 + max((e.image for e in query.marks()), default=0)
        for view in (view for view in self._views if len(view.frames) >= images):
            truth = ask.truth(query, view)
            outcome = truth if isinstance(truth, Unknown) else ask.write(query, truth, view)
            # A box of another image fits no object of this one, and that too is a `possible_rival`.
            if outcome == Unknown(reason) and all(self._is_drawn_in(view, mark) for mark in query.marks()):
                return unasked_for(query, reason, view)
        return []

    @staticmethod
    def _is_drawn_in(view: SceneView, mark: MarkedBox) -> bool:
        own = (each for each in view.scene.objects if each.frame_id == view.frame_ids[mark.image])
        return any(mark_of(each, view, mark.image) == mark for each in own)

    @functools.cached_property
    def _views(self) -> list[SceneView]:
        """The frame alone and after each other. A release holds only the scenes that gave it a sample."""
        scenes = {each.scene_id: each for each in self.published if _shows(each, self.frame_id)}
        for scene in (each for each in (*self.in_lake, *scene_pairs(self.in_lake)) if _shows(each, self.frame_id)):
            if scene.scene_id not in scenes:
                scenes[scene.scene_id] = with_measurements(scene)
        view_of = self.release.manifest.view_of
        alone = [view_of(scene, [self.frame_id]) for scene in scenes.values() if not scene.spans_time]
        others = [(scene, frame.frame_id) for scene in scenes.values() for frame in scene.frames]
        return alone + [view_of(scene, [other, self.frame_id]) for scene, other in others if other != self.frame_id]
