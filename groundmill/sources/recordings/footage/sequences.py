"""Whether numbered images are a video's frames. In doubt they are not: most of a sequence is never labelled."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.records.geometry import Size
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import decode_picture

MIN_FRAMES = 8
MIN_REGULAR_SHARE = 0.9  # of the steps between numbers; a recorder drops a frame now and then
EVEN_LOOKS = 12  # pairs of neighbours, evenly spaced
SUSPECT_LOOKS = 6  # and those whose files differ most in size, which is how a stray photograph shows
THUMBNAIL_SIZE = (32, 24)
CHANGED_LEVELS = 30  # of 255
CUT_SHARE = 0.5  # of the image, changed from one frame to the next
LATER_FRAMES = 8
# A video drifts, so a frame is more like the next than like a later one. Photographs from one tripod are not.
MAX_NEXT_TO_LATER = 0.7
STILL_LEVELS = 8


def numbered_runs(paths: Sequence[str]) -> dict[tuple[str, str], list[str]]:
    """Regularly numbered files, in order, by what comes before and after the last number in their names."""
    groups = defaultdict(list)
    for path in paths:
        if found := re.fullmatch(r"(.*?)(\d{1,18})([^\d/]*)", path):
            groups[found[1], found[3].lower()].append((int(found[2]), path))
    runs = {}
    for pattern, group in groups.items():
        steps = np.diff(sorted(number for number, _ in group))
        if len(group) >= MIN_FRAMES and steps.min() and np.mean(steps == steps.min()) >= MIN_REGULAR_SHARE:
            runs[pattern] = [path for _, path in sorted(group)]
    return runs


def is_sequence(files: DatasetFiles, run: Sequence[str]) -> bool:
    sizes: set[Size] = set()

    @functools.cache
    def thumbnail(index: int) -> NDArray[np.int16] | None:
        try:
            image = decode_picture(files.read(run[index]), run[index])
        except Unreadable:
            return None
        sizes.add(image.size)
        return np.asarray(image.resize(THUMBNAIL_SIZE, Image.Resampling.BOX), np.int16)

    def change(first: int, second: int) -> NDArray[np.int16] | None:
        before, after = thumbnail(first), thumbnail(second)
        return None if before is None or after is None else np.abs(after - before).max(axis=2)

    evenly = np.unique(np.linspace(0, len(run) - 2, EVEN_LOOKS).round().astype(int)).tolist()
    jumps = np.abs(np.diff(np.log1p([(files.stat(path) or (0, 0))[0] for path in run])))
    for index in (*evenly, *np.argsort(-jumps, kind="stable")[:SUSPECT_LOOKS].tolist()):
        step = change(index, index + 1)
        if len(sizes) > 1 or (step is not None and np.mean(step > CHANGED_LEVELS) > CUT_SHARE):
            return False
    reach = min(LATER_FRAMES, len(run) // 2)
    pairs = [(change(i, i + 1), change(i, i + reach if i + reach < len(run) else i - reach)) for i in evenly]
    seen = [(step, drift) for step, drift in pairs if step is not None and drift is not None]
    if len(sizes) > 1 or len(seen) < len(pairs) / 2:
        return False
    steps, drifts = np.array(seen).swapaxes(0, 1)
    return bool(steps.mean() <= MAX_NEXT_TO_LATER * drifts.mean() or max(steps.max(), drifts.max()) <= STILL_LEVELS)
