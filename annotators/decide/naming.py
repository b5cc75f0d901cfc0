"""Which names a box goes by: its detector's, and that of its best-overlapping concept."""

from collections.abc import Collection, Sequence

from groundmill import names
from groundmill.annotators.interfaces import SCORE_FLOOR
from groundmill.records.geometry import Box, iou
from groundmill.records.labels import Concept, Detection, ObjectKind
from groundmill.settings.schema import DecideSettings

MIN_CONCEPT_IOU = 0.5
# One object found under two concepts gets two boxes that differ by a pixel or so. Their scores settle that.
TIED_IOU = 0.05
MIN_SHARE_OF_BEST = 0.6
MIN_SECOND_SCORE = 0.7  # a closed-set detector's weaker box is never kept, but stays as a rival


def overlapping_concepts(box: Box, concepts: Sequence[Concept]) -> list[Concept]:
    """A ranking is of one crop, and says nothing of a box that merely overlaps it."""
    return [each for each in concepts if (each.box == box if each.ranked_by else iou(box, each.box) >= MIN_CONCEPT_IOU)]


def best_concept(box: Box, concepts: Sequence[Concept]) -> Concept | None:
    """A vague concept, such as "toy", renames nothing."""
    candidates = [each for each in overlapping_concepts(box, concepts) if names.canonical(each.name) not in names.VAGUE]
    best_iou = max((iou(box, concept.box) for concept in candidates), default=0.0)
    tied = [concept for concept in candidates if iou(box, concept.box) >= best_iou - TIED_IOU]
    best = max(tied, key=lambda concept: concept.score, default=None)
    return best if best and best.score >= SCORE_FLOOR else None


def could_be_a_thing(detection: Detection, listed: Collection[str]) -> bool:
    """Unless an open detector is sure that it is the robot, a person or the background, or the box is hopeless."""
    scores = [each.score for each in detection.names if each.name in listed or kind_of(each.name) == "thing"]
    best = max((each.score for each in detection.names), default=0.0)
    if detection.second_score is not None:
        return detection.second_score >= MIN_SECOND_SCORE
    return max(scores, default=0.0) >= MIN_SHARE_OF_BEST * best


def is_a_usable_name(name: str, expected: Collection[str]) -> bool:
    """For a name that a VLM made up. Any physical object that WordNet knows will do."""
    return name not in names.VAGUE and (name in names.THINGS or name in expected or names.is_known(name))


def renames_of(settings: DecideSettings) -> dict[str, str]:
    return {names.canonical(old): names.canonical(new) for old, new in settings.rename.items()}


def kind_of(label: str | None) -> ObjectKind:
    known = names.head(label or "")
    if known in names.ROBOT:
        return "robot"
    if known in names.HAND:
        return "hand"
    return "ignore" if known in names.BACKGROUND else "thing"
