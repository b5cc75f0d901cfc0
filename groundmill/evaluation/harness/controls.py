"""The wrong-image control. What a model scores without seeing the right image, it has not earned by looking."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Question
from groundmill.util.hashing import digest


def with_wrong_images(questions: Sequence[Question], seed: int) -> list[Question]:
    """Each takes the images of another scene, from its own subset where there is one, so that they look plausible."""
    alike = _donors(questions, lambda each: (each.subset, len(each.media)), seed)
    anywhere = _donors(questions, lambda each: bool(each.media), seed)
    swapped = []
    for each in questions:
        if not (donor := alike.get(each.question_id) or anywhere.get(each.question_id)):
            raise BadInput("The wrong-image control needs questions about at least two images or episodes.")
        swapped.append(replace(each, media=donor.media))
    return swapped


def _donors(questions: Sequence[Question], kind_of: Callable[[Question], Hashable], seed: int) -> dict[str, Question]:
    by_kind: dict[Hashable, dict[str, list[Question]]] = defaultdict(lambda: defaultdict(list))
    for each in questions:
        by_kind[kind_of(each)][each.group].append(each)
    donors: dict[str, Question] = {}
    for groups in by_kind.values():
        ring = sorted(groups, key=lambda group: digest(seed, group))
        for group, following in zip(ring, ring[1:] + ring[:1], strict=True):
            if following != group:
                donors |= {each.question_id: groups[following][0] for each in groups[group]}
    return donors
