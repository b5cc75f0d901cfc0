"""An object that lies still is asked about at one keyframe of its episode, and not at each."""

from collections import defaultdict
from collections.abc import Sequence

from groundmill.records.geometry import iou
from groundmill.release.select.candidates import Candidate
from groundmill.util.hashing import digest

STILL_IOU = 0.7  # a detector's box, and the arm in front of it, change a little between keyframes


def repeats_among(candidates: Sequence[Candidate], seed: int) -> set[Candidate]:
    """Of one episode's, those whose family asks about the same, unmoved objects at another keyframe."""
    by_matter: dict[tuple, list[Candidate]] = defaultdict(list)
    for each in candidates:
        labels = tuple(label for label, _ in each.cited)
        # The answer to a question with a topic depends on how far the task has got.
        if not each.ask.topic and (name := labels[0] if labels else each.query.name):
            answer = None if each.is_located else each.guess
            by_matter[name, labels, each.cameras, each.turn.family, each.query.task, answer].append(each)
    repeats = set()
    for (name, *_), same in by_matter.items():
        kept: list[Candidate] = []
        # Each name has its own order of the keyframes, so that all of them are used.
        for each in sorted(same, key=lambda each: digest(seed, name, each.turn.frame_ids)):
            if any(_repeats(each, earlier) for earlier in kept):
                repeats.add(each)
            else:
                kept.append(each)
    return repeats


def _repeats(a: Candidate, b: Candidate) -> bool:
    boxes = ((first, second) for (_, first), (_, second) in zip(a.cited, b.cited, strict=True))
    is_still = all(one == other or iou(one, other) >= STILL_IOU for one, other in boxes)
    return is_still and a.turn.frame_ids != b.turn.frame_ids
