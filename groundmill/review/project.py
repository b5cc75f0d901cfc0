"""Writes a folder that Potato serves as it stands."""

import getpass
import json
import re
import secrets
import shutil
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.records.review import Sample
from groundmill.review.items import ITEMS_FILE, Item, choose_frames, items_of
from groundmill.util.progress import progress_bar

CONFIG_FILE = "config.yaml"
LOGINS_FILE = "logins.jsonl"
ENLARGED_UP_TO_PX = 700  # Potato never enlarges an image, and robots record some as small as 84 pixels
_TEMPLATE = Path(__file__).with_name("potato")


def write_project(
    lake: Lake, out: Path, count: int, sample: Sample, dataset: str | None, seed: int, reviewers: Sequence[str] = ()
) -> list[Item]:
    """With no `reviewers`, there is one login, under this user's name."""
    logins = _logins(reviewers or [re.sub(r"[^\w.@-]", "_", getpass.getuser())])
    if not (nearest := next(path for path in (out, *out.parents) if path.exists())).is_dir():
        raise BadInput(f"{nearest} is a file. Give a new or empty folder as --out.")
    if out.exists() and any(path.name != ".DS_Store" for path in out.iterdir()):
        raise BadInput(f"{out} is not empty, and may hold verdicts. Give a new or empty folder.")
    chosen = choose_frames(lake, count, sample, dataset, seed)
    (out / "media").mkdir(parents=True)
    by_id, sent_at_s = {}, time.time()
    with progress_bar("Writing", len(chosen), "frame") as bar:
        for item, frame in items_of(lake, chosen, uuid.uuid4().hex, sample):
            # The pixels as the models saw them: a browser would turn a JPEG by its EXIF tag.
            scale = max(1, ENLARGED_UP_TO_PX // max(frame.size))
            image = frame.decode_image().resize((frame.width * scale, frame.height * scale))
            image.save(out / _image_path(item).lstrip("/"), compress_level=1)
            by_id[item.id] = item.model_copy(update={"sent_at_s": sent_at_s})
            bar.update()
    items = [by_id[frame_id] for _, _, frame_id in chosen]
    (out / ITEMS_FILE).write_text("".join(json.dumps(_for_potato(item)) + "\n" for item in items))
    for name in ("review.js", "review.css"):
        shutil.copyfile(_TEMPLATE / name, out / "media" / name)
    (out / LOGINS_FILE).touch(mode=0o600)
    (out / LOGINS_FILE).write_text("".join(json.dumps(login) + "\n" for login in logins))
    shutil.copyfile(_TEMPLATE / CONFIG_FILE, out / CONFIG_FILE)  # last: without it, half a project does not start
    return items


def _logins(reviewers: Sequence[str]) -> list[dict[str, str]]:
    """Potato keeps each reviewer's verdicts in a folder of that name, on file systems that may ignore case."""
    if bad := [name for name in reviewers if not re.fullmatch(r"\w[\w.@ -]{0,63}(?<![. ])", name)]:
        raise BadInput(f"--reviewer {bad[0]!r}: use up to 64 letters, digits, spaces and . @ - _")
    if len({name.casefold() for name in reviewers}) < len(reviewers):
        raise BadInput("Two reviewers have the same name.")
    return [{"username": name, "password": secrets.token_urlsafe(12)} for name in reviewers]


def _for_potato(item: Item) -> dict[str, Any]:
    """Users' text goes only inside mappings: Potato copies an item's strings and lists into its page unescaped."""
    predictions = {}
    for expression in item.expressions:
        if expression.box:
            (x1, y1, x2, y2), width, height = expression.box, item.width, item.height
            shape = {"x": x1 / width, "y": y1 / height, "width": (x2 - x1) / width, "height": (y2 - y1) / height}
            predictions[expression.id] = [{"type": "bbox", "label": "mark", "source": "ai", "coordinates": shape}]
    return {
        "id": item.id,
        "image": _image_path(item),
        "expressions": {expression.id: expression.text for expression in item.expressions},
        "predictions": predictions,  # Potato keeps these apart from a person's own regions
        "groundmill": item.model_dump(),
    }


def _image_path(item: Item) -> str:
    return f"/media/{item.id}.png"
