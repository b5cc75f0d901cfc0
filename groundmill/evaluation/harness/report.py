"""An evaluation's HTML report, with a gallery of failures."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from groundmill.evaluation.benchmark import Illustration, Question, Score
from groundmill.evaluation.harness.results import Estimate, Evaluated, scored
from groundmill.imaging.drawing import WIDTH_PX, Outline, Sketch, draw_sketch
from groundmill.lake.tables import ScoredReply
from groundmill.records.geometry import clip
from groundmill.util.hashing import digest
from groundmill.util.html import data_url, write_page

FAILURES_SHOWN = 24
MAX_IMAGES_SHOWN = 4


@dataclass(frozen=True)
class Failure:
    row: ScoredReply
    prompt: str = ""
    truth: str = ""
    images: Sequence[str] = ()


def write_evaluation_report(path: Path, evaluations: Sequence[Evaluated], avg_7: Estimate | None) -> None:
    sections = [(each.result, list(_failures(each))) for each in evaluations]
    title = f"Evaluation of {evaluations[0].result.label}"
    write_page(path, "evaluation/harness/report.html.jinja", title=title, sections=sections, avg_7=avg_7)


def _failures(evaluated: Evaluated) -> Iterator[Failure]:
    """Drawn at random from those without a full score, so that they show what is typical."""
    result, benchmark = evaluated.result, evaluated.benchmark
    best = 0 if result.lower_is_better else 1
    counted = scored(evaluated.rows, result)
    failed = [row for row in counted if any(row.metrics.get(name, best) != best for name in result.headline)]
    questions = {each.question_id: each for each in benchmark.questions} if benchmark else {}
    for row in sorted(failed, key=lambda row: digest(row.question_id))[:FAILURES_SHOWN]:
        if benchmark is None:
            yield Failure(row)
            continue
        question, score = questions[row.question_id], evaluated.scores[row.question_id]
        truth = benchmark.illustrate(question)
        # A damaged image may be why it went unanswered.
        yield Failure(row, question.prompt, truth.text, drawn_reply(question, truth, score) if score.answered else ())


def drawn_reply(question: Question, truth: Illustration, score: Score) -> list[str]:
    """The question's images, as data URLs."""
    images = [image for each in question.media for image in each.images()]
    shown = images[: MAX_IMAGES_SHOWN - 1] + images[MAX_IMAGES_SHOWN - 1 :][-1:]
    decoded = [Image.open(io.BytesIO(image)).convert("RGB") for image in shown]
    sketches = [Sketch(image) for image in decoded[:-1]]
    if decoded:
        size = decoded[-1].size
        # A reply's coordinates may be anything. One outside the image is drawn on its edge.
        boxes = [clip((min(a, c), min(b, d), max(a, c), max(b, d)), size) for a, b, c, d in score.boxes]
        points = [clip((x, y, x, y), size)[:2] for x, y in score.points]
        dots, path = ([], points) if truth.path else (points, [])
        sketches.append(Sketch(decoded[-1], dots, path, boxes, truth.mask, truth.boxes, truth.path))
        sketches[0] = replace(sketches[0], outlines=[Outline("given", box) for box in truth.given])
    return [data_url(draw_sketch(each, WIDTH_PX // min(2, len(sketches)))) for each in sketches]
