"""Changing an episode's labels a whole track at a time, so that each image keeps one region for each object."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from groundmill import names
from groundmill.annotators.decide.overlaps import PART_SHARE, SAME_REGION_SHARE, mask_share_inside
from groundmill.records.geometry import intersection
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import NO_RIVAL_REASONS

MIN_VOTE_SHARE = 2 / 3
MIN_VOTES = 2
# Doubts about a region's name, which other keyframes can settle. Doubts about the region itself stand.
_NAMING_DOUBTS = ("no_name", "unknown_name", "low_confidence", "unverified", "verifier_doubts", "seen_once", "unlikely")


class Objects(dict[str, SceneObject]):
    """By id."""

    def change(self, object_id: str, **fields: Any) -> None:
        self[object_id] = replace(self[object_id], **fields)

    def kept_among(self, object_ids: Iterable[str]) -> list[SceneObject]:
        return [self[each] for each in object_ids if self[each].kept and self[each].kind == "thing"]

    def best_in_each_frame(self, track: Iterable[str]) -> list[SceneObject]:
        ranked = sorted((self[each] for each in track), key=lambda e: (e.kept, e.parent_id is None, e.score))
        return list({each.frame_id: each for each in ranked}.values())

    def vote(self, track: list[str]) -> None:
        """Each frame that keeps the object has one vote, weighted by its confidence."""
        voters = [each for each in self.best_in_each_frame(track) if each.kept and each.label]
        if len(voters) < MIN_VOTES:
            return
        weights: dict[str, float] = defaultdict(float)
        for each in voters:
            weights[each.label or ""] += each.score
        name = max(sorted(weights), key=lambda label: weights[label])
        backers = [each.score for each in voters if names.interchangeable(each.label or "", name)]
        share = sum(backers) / sum(weights.values()) if any(backers) else 0.0
        if share < MIN_VOTE_SHARE or len(backers) < MIN_VOTES:
            for each in self.kept_among(track):
                self.change(each.object_id, kept=False, drop_reason="names_disagree")
            return
        for each in self.best_in_each_frame(track):
            if each.drop_reason in (None, *_NAMING_DOUBTS) and not (each.kept and each.label == name):
                self.keep(each.object_id, name, share * sum(backers) / len(backers))

    def keep(self, object_id: str, name: str, score: float, spared: Iterable[str] = ()) -> None:
        """Under that name. Second sightings of it, and its parts, give way, unless they are `spared`."""
        this = self[object_id]
        was_called = tuple(sorted({*this.other_names, this.label or ""} - {name, ""}))
        score = max(score, this.score) if this.label == name else score
        self.change(object_id, label=name, other_names=was_called, kind="thing", parent_id=None)
        self.change(object_id, kept=True, drop_reason=None, score=score)
        for other in [each for each in self.values() if each.frame_id == this.frame_id and each.kind == "thing"]:
            if other.object_id in (object_id, *spared) or not intersection(this.box, other.box):
                continue
            if other.drop_reason in NO_RIVAL_REASONS:
                continue
            inside, around = mask_share_inside(other, this), mask_share_inside(this, other)
            is_named_alike = names.interchangeable(other.label or "", name)
            if min(inside, around) >= SAME_REGION_SHARE:
                self.change(other.object_id, kept=False, drop_reason="duplicate", parent_id=object_id)
            elif inside >= PART_SHARE and (is_named_alike or not (other.kept or other.parent_id)):
                self.change(other.object_id, kept=False, drop_reason="part_of_another", parent_id=object_id)
            elif around >= PART_SHARE and other.kept and is_named_alike:
                self.change(other.object_id, kept=False, drop_reason="named_after_neighbour")
