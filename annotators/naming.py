"""Which names a box goes by: its detector's, and that of its best-overlapping concept."""

from collections.abc import Sequence

from groundmill import names
from groundmill.annotators.interfaces import SCORE_FLOOR
from groundmill.geometry import Box, iou
from groundmill.records import Concept, Detection, ObjectKind

MIN_CONCEPT_IOU = 0.5
# One object found under two concepts gets two boxes that differ by a pixel or so. Their scores settle that.
TIED_IOU = 0.05


def overlapping_concepts(box: Box, concepts: Sequence[Concept]) -> list[Concept]:
    return [concept for concept in concepts if iou(box, concept.box) >= MIN_CONCEPT_IOU]


def best_concept(box: Box, concepts: Sequence[Concept]) -> Concept | None:
    """A vague concept, such as "toy", renames nothing."""
    candidates = [each for each in overlapping_concepts(box, concepts) if names.canonical(each.name) not in names.VAGUE]
    best_iou = max((iou(box, concept.box) for concept in candidates), default=0.0)
    tied = [concept for concept in candidates if iou(box, concept.box) >= best_iou - TIED_IOU]
    best = max(tied, key=lambda concept: concept.score, default=None)
    return best if best and best.score >= SCORE_FLOOR else None


def candidate_names(detection: Detection, box: Box, concepts: Sequence[Concept]) -> list[str]:
    """Both are verified, so that `decide` can choose either without a model."""
    concept = best_concept(box, concepts)
    raw_names = (detection.name, concept.name if concept else None)
    return list(dict.fromkeys(names.canonical(name) for name in raw_names if name))


def kind_of(label: str | None) -> ObjectKind:
    known = names.head(label or "")
    if known in names.ROBOT:
        return "robot"
    if known in names.HAND:
        return "hand"
    return "ignore" if known in names.BACKGROUND else "thing"
