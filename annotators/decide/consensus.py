"""What a frame's reviewers establish between them. Each has one vote, the majority wins, and a tie is doubt."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from groundmill.records.geometry import Box, Point, as_box, iou
from groundmill.records.review import Review

SAME_OBJECT_IOU = 0.5
SAME_BOX_IOU = 0.85

NameState = Literal["complete", "absent", "doubted"]


@dataclass(frozen=True)
class Finding:
    """Whether there is a `name` in this box."""

    name: str
    box: Box
    state: Literal["confirmed", "rejected", "disputed"]
    point: Point | None = None


@dataclass(frozen=True)
class Consensus:
    findings: tuple[Finding, ...]
    names: dict[str, NameState]


@dataclass(frozen=True)
class _Claim:
    review: Review
    name: str
    box: Box
    point: Point | None = None


def consensus(reviews: Sequence[Review]) -> Consensus:
    """Of one frame's reviews."""
    reviews = sorted(reviews, key=lambda each: (-each.answered_at_s, each.annotator, each.expression_id))
    claims = [
        _Claim(review, mark.name, mark.box, mark.point) for review in reviews for mark in review.marks if mark.box
    ]
    denials = [
        _Claim(review, review.name, review.predicted_box)
        for review in reviews
        if review.name and review.predicted_box and review.verdict != "accepted"
    ]
    findings = []
    backers: dict[str, list[set[str]]] = defaultdict(list)  # of each confirmed instance of a name
    for group in _same_things(claims):
        votes = _votes(group, claims, denials, reviews)
        first_claims = {claim.review.annotator: claim for claim in reversed(group)}
        in_favour = [first_claims[annotator] for annotator, vote in sorted(votes.items()) if vote]
        findings.append(_finding(in_favour or group, margin=2 * len(in_favour) - len(votes)))
        if findings[-1].state == "confirmed":
            backers[group[0].name].append({claim.review.annotator for claim in in_favour})
    for denial in denials:
        if not any(each.name == denial.name and iou(each.box, denial.box) >= SAME_OBJECT_IOU for each in findings):
            findings.append(Finding(denial.name, denial.box, "rejected"))
    states = _name_states(reviews, backers)
    states.update((each.name, "doubted") for each in findings if each.state == "disputed")
    return Consensus(tuple(sorted(findings, key=lambda each: (each.name, each.box))), states)


def _same_things(claims: Iterable[_Claim]) -> list[list[_Claim]]:
    groups: list[list[_Claim]] = []
    for claim in claims:
        fitting = [group for group in groups if _fits(claim, group)]
        if fitting:
            max(fitting, key=lambda group: iou(claim.box, group[0].box)).append(claim)
        else:
            groups.append([claim])
    return groups


def _fits(claim: _Claim, group: Sequence[_Claim]) -> bool:
    """Two overlapping boxes that one person drew side by side are two bananas of a bunch."""
    own = (each.box for each in group if _author(each.review) == _author(claim.review))
    is_alike = claim.name == group[0].name and iou(claim.box, group[0].box) >= SAME_OBJECT_IOU
    return is_alike and all(iou(claim.box, box) >= SAME_BOX_IOU for box in own)


def _votes(
    group: Sequence[_Claim], claims: Sequence[_Claim], denials: Sequence[_Claim], reviews: Sequence[Review]
) -> dict[str, bool]:
    """By annotator. To give the region another name, or to list all of the name without it, is to vote against."""
    name, box = group[0].name, group[0].box
    for_it = [claim.review for claim in group]
    against = [
        *(each.review for each in denials if each.name == name and iou(each.box, box) >= SAME_OBJECT_IOU),
        *(each.review for each in claims if each.name != name and iou(each.box, box) >= SAME_OBJECT_IOU),
        *(each for each in reviews if each.name == name and each.verdict in ("complete", "absent")),
    ]
    return {
        annotator: any(_author(each) == _author(last) for each in for_it)
        for annotator, last in _last_words([*for_it, *against]).items()
    }


def _author(review: Review) -> tuple[str, str]:
    return review.annotator, review.project


def _last_words(reviews: Iterable[Review]) -> dict[str, Review]:
    return {each.annotator: each for each in sorted(reviews, key=lambda each: (each.answered_at_s, each.project))}


def _finding(claims: Sequence[_Claim], margin: int) -> Finding:
    box = as_box([statistics.median(claim.box[side] for claim in claims) for side in range(4)])
    # Someone's own point: the mean of two points on a banana need not be on the banana.
    points = (claim.point for claim in claims if claim.point)
    point = next((p for p in points if box[0] <= p[0] <= box[2] and box[1] <= p[1] <= box[3]), None)
    return Finding(claims[0].name, box, "confirmed" if margin > 0 else "rejected" if margin else "disputed", point)


def _name_states(reviews: Sequence[Review], backers: dict[str, list[set[str]]]) -> dict[str, NameState]:
    statements = defaultdict(list)
    for review in reviews:
        if review.name and review.verdict in ("complete", "absent", "incomplete"):
            statements[review.name].append((review, review.verdict != "incomplete"))
        for name in {mark.name for mark in review.marks if mark.box is None}:
            statements[name].append((review, False))
    states: dict[str, NameState] = {}
    for name, said in statements.items():
        last_words = _last_words(review for review, _ in said)
        # "That is all of them" counts against, from someone who missed one that the others found.
        vouching = sum(
            all(is_all for each, is_all in said if _author(each) == _author(last))
            and all(annotator in instance for instance in backers[name])
            for annotator, last in last_words.items()
        )
        states[name] = "doubted" if 2 * vouching <= len(last_words) else "complete" if backers[name] else "absent"
    return states
