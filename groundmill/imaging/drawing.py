"""Answers and labels drawn on their images, for people to check."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image, ImageDraw, ImageFont

from groundmill.imaging import masks
from groundmill.records.geometry import Box, Point, grow
from groundmill.records.labels import SceneObject

WIDTH_PX = 512
MAX_CAPTION_LINES = 8
_ANSWER, _GIVEN, _KEPT, _REJECTED = "#ff00c8", "#00e5ff", "#00e676", "#ff5252"
_FONT = ImageFont.load_default(size=15)
_LINE_PX = 19


@dataclass(frozen=True)
class Sketch:
    """An image, and what to draw on it, in its own pixels."""

    image: Image.Image
    points: list[Point] = field(default_factory=list)
    path: list[Point] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    given: list[Box] = field(default_factory=list)  # by the question
    # The truth, where the rest is a model's reply.
    true_mask: masks.Mask | None = None
    true_boxes: Sequence[Box] = ()
    true_path: Sequence[Point] = ()
    letters: dict[str, Box] = field(default_factory=dict)  # of the boxes that are a multiple choice's options


def _resized(image: Image.Image, side_px: int = WIDTH_PX) -> tuple[Image.Image, float]:
    scale = side_px / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale)))), scale


def _tag(pen: ImageDraw.ImageDraw, corner: Point, text: str, colour: str) -> None:
    pen.rectangle(grow(pen.textbbox(corner, text, font=_FONT), 2), fill=colour)
    pen.text(corner, text, fill="black", font=_FONT)


def _wrapped(text: str) -> list[str]:
    """Each option keeps its own line, if there is room."""
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, 64)]
    return lines if len(lines) <= MAX_CAPTION_LINES else textwrap.wrap(text, 64, max_lines=MAX_CAPTION_LINES)


def draw_sketch(sketch: Sketch, side_px: int = WIDTH_PX) -> Image.Image:
    small, scale = _resized(sketch.image, side_px)
    if sketch.true_mask is not None:
        small.paste(_KEPT, mask=Image.fromarray(sketch.true_mask.astype("uint8") * 130).resize(small.size))
    pen = ImageDraw.Draw(small)
    for boxes, colour in ((sketch.given, _GIVEN), (sketch.true_boxes, _KEPT), (sketch.boxes, _ANSWER)):
        for box in boxes:
            pen.rectangle([value * scale for value in box], outline=colour, width=3)
    for letter, box in sketch.letters.items():
        _tag(pen, (box[0] * scale + 4, box[1] * scale), letter, _ANSWER if box in sketch.boxes else _GIVEN)
    pen.line([(x * scale, y * scale) for x, y in sketch.true_path], fill=_KEPT, width=3)
    pen.line([(x * scale, y * scale) for x, y in sketch.path], fill=_ANSWER, width=3)
    for number, (x, y) in enumerate((*sketch.path, *sketch.points)):
        is_start = number == 0 and sketch.path
        pen.circle((x * scale, y * scale), 6, fill=_GIVEN if is_start else _ANSWER, outline="white", width=2)
    return small


def draw_answer(sketches: Sequence[Sketch], question: str, answer: str) -> Image.Image:
    """The images side by side with the answer on them, above the question and the answer's text."""
    images = [draw_sketch(sketch, max(1, WIDTH_PX // len(sketches))) for sketch in sketches]
    height_px = max(image.height for image in images)
    lines = [(line, "white") for line in _wrapped(question)] + [(line, "#ff9be9") for line in _wrapped(answer)]
    canvas = Image.new("RGB", (WIDTH_PX, height_px + _LINE_PX * len(lines) + 10), "#1c1c1c")
    for number, image in enumerate(images):
        canvas.paste(image, (number * WIDTH_PX // len(images), 0))
    pen = ImageDraw.Draw(canvas)
    for number, (line, colour) in enumerate(lines):
        pen.text((8, height_px + 4 + number * _LINE_PX), line, fill=colour, font=_FONT)
    return canvas


def draw_labels(image: Image.Image, objects: Sequence[SceneObject]) -> Image.Image:
    """Kept objects in green with their masks, and in red the rejected ones that are there and had a likely name."""
    tinted = image.copy()
    for each in objects:
        if each.kept and each.mask:
            tinted.paste(_KEPT, mask=Image.fromarray(masks.decode(each.mask).astype("uint8") * 50))
    canvas, scale = _resized(tinted)
    pen = ImageDraw.Draw(canvas)
    for each in sorted(objects, key=lambda each: each.kept):
        if each.kept or (each.label and each.parent_id is None and each.drop_reason not in ("hidden", "unlikely")):
            colour, box = _KEPT if each.kept else _REJECTED, [value * scale for value in each.box]
            pen.rectangle(box, outline=colour, width=2 if each.kept else 1)
            if each.point:
                pen.circle((each.point[0] * scale, each.point[1] * scale), 4, fill=colour, outline="black")
            if each.kind == "part":  # their captions would hide the image
                continue
            caption = (each.label or each.kind) + (f" {each.score:.2f}" if each.origin == "model" else "")
            _tag(pen, (box[0] + 2, max(0, box[1] - _LINE_PX)), caption, colour)
    return canvas
