"""A page that draws every question of a benchmark with its truth, so that each can be checked."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from groundmill.evaluation.benchmark import stored_images
from groundmill.evaluation.benchmarks.robot.folder import IMAGES_FILE, PAGE_FILE, RobotManifest, StoredQuestion
from groundmill.imaging.drawing import Outline, Sketch, draw_answer
from groundmill.records.geometry import as_box, from_answer_scale
from groundmill.util.html import data_url, write_page


def write_questions_page(folder: Path, manifest: RobotManifest, questions: Sequence[StoredQuestion]) -> None:
    images, by_kind = stored_images(folder / IMAGES_FILE), defaultdict(list)
    for each in questions:
        shown = {frame_id: images[frame_id].images()[0] for frame_id in each.frame_ids}
        by_kind[each.kind].append((each, data_url(draw_question(each, shown))))
    title = f"Benchmark {manifest.name}, version {manifest.version}"
    template = "evaluation/benchmarks/robot/page.html.jinja"
    write_page(folder / PAGE_FILE, template, title=title, manifest=manifest, by_kind=dict(sorted(by_kind.items())))


def draw_question(question: StoredQuestion, images: Mapping[str, bytes]) -> Image.Image:
    """With the boxes that a reply is scored against. The stored answer is only one right reply."""
    key, sketches = question.key, []
    for number, frame_id in enumerate(question.frame_ids):
        given = (as_box(from_answer_scale(each.box, each.size)) for each in key.given if each.image == number)
        sketches.append(
            Sketch(
                Image.open(io.BytesIO(images[frame_id])).convert("RGB"),
                true_boxes=[each.box for each in key.targets] if frame_id == question.frame_ids[-1] else (),
                outlines=[Outline("given", box) for box in given],
            )
        )
    return draw_answer(sketches, question.question, question.answer)
