"""Objects and reasons, in words and as JSON."""

from collections.abc import Sequence
from typing import Any

from groundmill.qa_templates.wording import split_format_sentence
from groundmill.records.labels import Frame, Scene, SceneObject
from groundmill.release.report.funnel import EXPLANATIONS
from groundmill.viewing.rivals import dropped_for


def name_of(each: SceneObject) -> str:
    return each.label or ("no name" if each.kind == "thing" else each.kind)


def in_brief(question: str) -> str:
    """On one line, and without the sentence about the answer's format."""
    return " ".join(split_format_sentence(question)[0].split())


def why_dropped(each: SceneObject) -> str | None:
    if each.kept:
        return None
    return each.note or EXPLANATIONS.get(each.drop_reason or "", each.drop_reason)


def object_json(each: SceneObject, objects: Sequence[SceneObject] = ()) -> dict[str, Any]:
    """`objects` are those of its frame."""
    fields = ("object_id", "frame_id", "label", "other_names", "kind", "box", "score", "origin", "kept", "drop_reason")
    rivals = [other.object_id for other in dropped_for(each, objects)]
    return {field: getattr(each, field) for field in fields} | {"why": why_dropped(each), "rivals": rivals}


def frame_json(scene: Scene, frame: Frame) -> dict[str, Any]:
    fields = ("frame_id", "camera", "frame_index", "timestamp_s", "reason", "instruction", "width", "height")
    copy_of = scene.augmentation.source_frame_id if scene.augmentation else None
    where = {"dataset": scene.dataset, "episode": scene.episode, "copy_of": copy_of}
    return where | {field: getattr(frame, field) for field in fields}
