"""Makes the manual's images from a workspace in which docs/tutorial.md has been run.

Usage: python docs/images/make.py WORKSPACE
"""

import base64
import html
import io
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
CAMERA = "observation.images.front"
BACKGROUND, ANSWER = "#1c1c1c", "#ff9be9"
FONT = ImageFont.load_default(size=16)
LINE_PX, GAP_PX = 20, 8

# One question of each of these families about the episode's first frame.
QUESTIONS = f"""
    SELECT question, answer FROM qa JOIN frames ON frame_ids = [frame_id]
    WHERE camera = '{CAMERA}' AND frame_index = 0
      AND family IN ('count', 'destination', 'every_instance', 'free_space', 'position')
    QUALIFY row_number() OVER (PARTITION BY family ORDER BY sample_id DESC, turn) = 1
    ORDER BY family
"""


def gallery(report: str, name: str) -> list[tuple[Image.Image, str]]:
    """The images of one of the report's galleries, with their captions."""
    section = report.split(f'id="{name}"')[1].split("</div>")[0]
    figures = re.findall(r'base64,([^"]+)".*?<figcaption>(.*?)</figcaption>', section, re.DOTALL)
    return [(Image.open(io.BytesIO(base64.b64decode(data))), html.unescape(caption)) for data, caption in figures]


def side_by_side(images: list[Image.Image]) -> Image.Image:
    width = sum(image.width + GAP_PX for image in images) - GAP_PX
    canvas, left = Image.new("RGB", (width, max(image.height for image in images)), BACKGROUND), 0
    for image in images:
        canvas.paste(image, (left, 0))
        left += image.width + GAP_PX
    return canvas


def with_questions(frame: Image.Image, workspace: Path) -> list[Image.Image]:
    """The frame with the answers' points numbered on it, and a panel that lists the questions."""
    command = [sys.executable, "-m", "groundmill", "sql", QUESTIONS, "--json"]
    frame, panel = frame.copy(), Image.new("RGB", (560, frame.height), BACKGROUND)
    top = 2 * GAP_PX
    for number, row in enumerate(json.loads(subprocess.check_output(command, cwd=workspace)), start=1):
        draw_number(panel, (20, top + LINE_PX / 2), number)
        for x, y in re.findall(r"\[(\d+), (\d+)\]", row["answer"]):
            draw_number(frame, (int(x) * frame.width / 1000, int(y) * frame.height / 1000), number)
        lines = [(line, "white") for line in textwrap.wrap(row["question"], 68)] + [(row["answer"], ANSWER)]
        for line, colour in lines:
            ImageDraw.Draw(panel).text((40, top), line, fill=colour, font=FONT)
            top += LINE_PX
        top += 2 * GAP_PX
    return [frame, panel]


def draw_number(image: Image.Image, centre: tuple[float, float], number: int) -> None:
    pen = ImageDraw.Draw(image)
    pen.circle(centre, 11, fill=ANSWER, outline="black")
    pen.text(centre, str(number), fill="black", font=FONT, anchor="mm")


def main(workspace: Path) -> None:
    (report_path,) = workspace.glob("lake/releases/1.5m/*/report.html")
    report = report_path.read_text(encoding="utf-8")
    labelled = [image for image, caption in gallery(report, "labels") if CAMERA in caption]
    images = {
        "overview": with_questions(labelled[0], workspace),
        "labels": [labelled[0], labelled[-1]],
        "answers": [gallery(report, f"family-{family}")[0][0] for family in ("free_space", "trajectory")],
    }
    for name, parts in images.items():
        side_by_side(parts).save(HERE / f"{name}.jpg", quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
