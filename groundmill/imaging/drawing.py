"""Answers and labels drawn on their images, for people to check."""

import functools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from groundmill.imaging import masks
from groundmill.records.geometry import Box, Point, as_box, grow
from groundmill.records.labels import Rle, SceneObject

WIDTH_PX = 512
MAX_CAPTION_LINES = 8
_ANSWER, _GIVEN, _KEPT, _REJECTED = "#ff00c8", "#00e5ff", "#00e676", "#ff5252"
_BACKGROUND = "#1c1c1c"
_font = functools.cache(lambda zoom: ImageFont.load_default(size=15 * zoom))
_FONT = _font(1)
_LINE_PX = 19
_CHARACTER_PX = 8
Role = Literal["given", "answer", "evidence", "reference", "kept", "dropped", "rival"]
COLOURS: dict[Role, str] = {
    **{"given": _GIVEN, "answer": _ANSWER, "evidence": _KEPT, "reference": "#ffd600"},
    **{"kept": _KEPT, "dropped": _REJECTED, "rival": "#ff9100"},
}


@dataclass(frozen=True)
class Outline:
    """A box with a caption, in its role's colour."""

    role: Role
    box: Box
    caption: str = ""
    mask: Rle | None = None


@dataclass(frozen=True)
class Sketch:
    """An image, and what to draw on it, in its own pixels."""

    image: Image.Image
    points: list[Point] = field(default_factory=list)
    path: list[Point] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    # The truth, where the rest is a model's reply.
    true_mask: masks.Mask | None = None
    true_boxes: Sequence[Box] = ()
    true_path: Sequence[Point] = ()
    outlines: Sequence[Outline] = ()


def _resized(image: Image.Image, side_px: int = WIDTH_PX) -> tuple[Image.Image, float]:
    scale = side_px / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale)))), scale


def draw_sketch(sketch: Sketch, side_px: int = WIDTH_PX) -> Image.Image:
    small, scale = _resized(sketch.image, side_px)
    if sketch.true_mask is not None:
        small.paste(_KEPT, mask=Image.fromarray(sketch.true_mask.astype("uint8") * 130).resize(small.size))
    for each in sketch.outlines:
        if each.mask:  # mostly its edge, since a question may be about its colour
            inside = Image.fromarray(masks.decode(each.mask).astype("uint8") * 255).resize(small.size)
            small.paste(COLOURS[each.role], mask=inside.point(lambda level: level // 10))
            small.paste(COLOURS[each.role], mask=inside.filter(ImageFilter.FIND_EDGES))
    pen = ImageDraw.Draw(small)
    for each in sketch.outlines:
        width_px = {"dropped": 1, "given": 3, "answer": 3}.get(each.role, 2)
        pen.rectangle([value * scale for value in each.box], outline=COLOURS[each.role], width=width_px)
    for boxes, colour in ((sketch.true_boxes, _KEPT), (sketch.boxes, _ANSWER)):
        for box in boxes:
            pen.rectangle([value * scale for value in box], outline=colour, width=3)
    for each in (each for each in sketch.outlines if each.caption):
        box = as_box([value * scale for value in each.box])
        # The question's own captions go below, since its box is often an object's too.
        top_px = min(box[3] + 2, small.height - _LINE_PX) if each.role in ("given", "answer") else box[1] - _LINE_PX
        left_px = min(box[0] + 2, small.width - pen.textlength(each.caption, font=_FONT) - 2)
        _caption(pen, (max(0, left_px), max(0, top_px)), each.caption, COLOURS[each.role])
    pen.line([(x * scale, y * scale) for x, y in sketch.true_path], fill=_KEPT, width=3)
    pen.line([(x * scale, y * scale) for x, y in sketch.path], fill=_ANSWER, width=3)
    for number, (x, y) in enumerate((*sketch.path, *sketch.points)):
        is_start = number == 0 and sketch.path
        pen.circle((x * scale, y * scale), 6, fill=_GIVEN if is_start else _ANSWER, outline="white", width=2)
    return small


def _caption(pen: ImageDraw.ImageDraw, corner: Point, text: str, colour: str) -> None:
    pen.rectangle(grow(pen.textbbox(corner, text, font=_FONT), 2), fill=colour)
    pen.text(corner, text, fill="black", font=_FONT)


def _wrapped(text: str, width_px: int) -> list[str]:
    """Each option keeps its own line, if there is room."""
    width = width_px // _CHARACTER_PX
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, width)]
    return lines if len(lines) <= MAX_CAPTION_LINES else textwrap.wrap(text, width, max_lines=MAX_CAPTION_LINES)


def draw_text(question: str, answer: str, width_px: int, zoom: int = 1) -> Image.Image:
    lines = [(line, "white") for line in _wrapped(question, width_px // zoom)]
    lines += [(line, "#ff9be9") for line in _wrapped(answer, width_px // zoom)]
    strip, font = Image.new("RGB", (width_px, zoom * (_LINE_PX * len(lines) + 10)), _BACKGROUND), _font(zoom)
    pen = ImageDraw.Draw(strip)
    for number, (line, colour) in enumerate(lines):
        pen.text((zoom * 8, zoom * (4 + number * _LINE_PX)), line, fill=colour, font=font)
    return strip


def draw_answer(sketches: Sequence[Sketch], question: str, answer: str, width_px: int = WIDTH_PX) -> Image.Image:
    """The images side by side with the answer on them, above the question and the answer's text."""
    images = [draw_sketch(sketch, max(1, width_px // len(sketches))) for sketch in sketches]
    height_px, text = max(image.height for image in images), draw_text(question, answer, width_px)
    canvas = Image.new("RGB", (width_px, height_px + text.height), _BACKGROUND)
    for number, image in enumerate(images):
        canvas.paste(image, (number * width_px // len(images), 0))
    canvas.paste(text, (0, height_px))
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
            _caption(pen, (box[0] + 2, max(0, box[1] - _LINE_PX)), caption, colour)
    return canvas
