"""Where an object could really be set down, by its footprint in 3D, and whether it fits somewhere."""

import itertools
import math

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.qa_templates.free_space import between, places_beside
from groundmill.scoring.queries import Query

LANDMARKS_PER_FRAME = 8
OBJECTS_PER_FRAME = 3
PLACES_PER_OBJECT = 10
GAPS_PER_OBJECT = 3  # the narrowest, where it may not fit, and as many others
MAX_GAP_M = 0.45  # from centre to centre


def propose(subject: Subject) -> Proposals:
    if not subject.view.frame.depth_png_mm:
        return
    landmarks = subject.landmarks(LANDMARKS_PER_FRAME)
    centres_m = {each: centre_m for each in landmarks if (centre_m := subject.view.looks(each).centre_m)}
    apart_m = {(a, b): math.dist(centres_m[a], centres_m[b]) for a, b in itertools.combinations(centres_m, 2)}
    pairs = sorted((pair for pair in apart_m if apart_m[pair] <= MAX_GAP_M), key=apart_m.__getitem__)
    placed = subject.some(list(centres_m), OBJECTS_PER_FRAME)
    for each in centres_m:
        moved = dict(landmarks[each])
        gaps = [between(landmarks[a], landmarks[b]) for a, b in pairs if each not in (a, b)]
        gaps[GAPS_PER_OBJECT:] = subject.some(gaps[GAPS_PER_OBJECT:], GAPS_PER_OBJECT, each)
        yield from (("gap_fits", Query(ask="fits", where=where, **moved)) for where in gaps)
        if each in placed:
            beside = places_beside(landmarks[other] for other in centres_m if other != each)
            for where in subject.some([*beside, *gaps], PLACES_PER_OBJECT, each):
                yield "point", Query(ask="placement", where=where, **moved)
                if not where.other:
                    yield "fits", Query(ask="fits", where=where, **moved)
