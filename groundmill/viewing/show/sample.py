"""A sample's answers, each drawn over its evidence."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from groundmill.imaging.drawing import Outline, draw_answer
from groundmill.release.marks import answer_in_full
from groundmill.review.ids import Found
from groundmill.viewing.published import Answer, Release
from groundmill.viewing.words import frame_json, name_of, object_json

WIDTH_PX = 800  # for each image


def answers_of(found: Found, release: Release) -> list[Answer]:
    number = release.episode(found.dataset, found.episode).shard_of_scene[found.turns[0].scene_id]
    return list(release.answers(number, found.turns))


def describe(answers: Sequence[Answer], release: Release) -> dict[str, Any]:
    turn, view = answers[0].turn, answers[0].view
    return {
        "release": release.manifest.title,
        "sample_id": turn.sample_id,
        "split": turn.split,
        "frames": [frame_json(view.scene, frame) for frame in view.frames],
        "answers": [
            {
                "answer_id": each.id,
                **{field: getattr(each.turn, field) for field in ("turn", "family", "question", "answer")},
                "evidence": [object_json(cited) | {"is_reference": not is_own} for cited, is_own in each.cited()],
                "fault": each.fault,
            }
            for each in answers
        ],
    }


def draw(answers: Sequence[Answer]) -> Image.Image:
    """One above the other."""
    drawn = [_draw(each) for each in answers]
    canvas, top_px = Image.new("RGB", (drawn[0].width, sum(each.height for each in drawn))), 0
    for each in drawn:
        canvas.paste(each, (0, top_px))
        top_px += each.height
    return canvas


def _draw(answer: Answer) -> Image.Image:
    sketches = []
    for frame, marks in zip(answer.frames, answer.marks(), strict=True):
        evidence = [
            Outline("evidence" if is_own else "reference", each.box, name_of(each), each.mask)
            for each, is_own in answer.cited()
            if each.frame_id == frame.frame_id
        ]
        if frame.frame_id == answer.view.frame.frame_id and (place := answer.place()):
            evidence.append(place)
        sketches.append(marks.on(frame.decode_image(), evidence))
    question = f"{answer.turn.turn}. {answer.turn.question}"
    return draw_answer(sketches, question, answer_in_full(answer.turn), WIDTH_PX * min(len(sketches), 2))
