"""How a frame's regions relate: second sightings, parts, groups and look-alikes."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from groundmill import names
from groundmill.annotators.crops import crop_window
from groundmill.imaging import masks
from groundmill.records.geometry import intersection, share_inside
from groundmill.records.labels import SceneObject, Segment
from groundmill.scoring.ambiguity import NO_RIVAL_REASONS, hints_of, is_piece_of_its_parent

SAME_REGION_SHARE = 0.75  # of each inside the other
PART_SHARE = 0.85
PART_SCORE = 0.65  # of its whole's: a can's label scores far less than the can, and a bowl in a bowl does not
SURER_PART = 0.05  # a banana is so much surer than the banana with the plate under it
NEIGHBOUR_SHARE = 0.3  # of the region inside its neighbour, or of the neighbour inside the region's crop
LOOK_ALIKE_RGB_DISTANCE = 35
LOOK_ALIKE_AREA_RATIO = 3.0


def mask_share_inside(inner: SceneObject, outer: SceneObject) -> float:
    if inner is outer or not (inner.mask and outer.mask and intersection(inner.box, outer.box)):
        return 0.0
    return masks.share_inside(inner.mask, outer.mask)


def _named_alike(a: SceneObject, b: SceneObject) -> bool:
    return bool(a.label and b.label and names.interchangeable(a.label, b.label))


def _dropped(each: SceneObject, reason: str, parent: SceneObject | None = None) -> SceneObject:
    return replace(each, kept=False, drop_reason=reason, parent_id=parent.object_id if parent else None)


def _is_detected(each: SceneObject, detected_as: Mapping[str, str]) -> bool:
    detected = detected_as.get(each.object_id, "")
    return bool(detected) and names.interchangeable(detected, each.label or "")


def settle_overlaps(
    objects: Sequence[SceneObject], detected_as: Mapping[str, str], ranked: Mapping[str, float]
) -> list[SceneObject]:
    """Leaves one kept region for each physical object, so that counting them is counting objects.

    `ranked` has the detector's score for each region of an open detector, which boxes an object's parts as well.
    """
    current = {each.object_id: each for each in objects}

    def kept() -> list[SceneObject]:
        return [each for each in current.values() if each.kept]

    for object_id in sorted(current, key=lambda key: (not current[key].kept, -current[key].score)):
        best = current[object_id]
        for other in list(current.values()) if best.kept else ():
            if min(mask_share_inside(other, best), mask_share_inside(best, other)) >= SAME_REGION_SHARE:
                also = () if other.object_id in ranked else hints_of(other)
                seen_as = {*best.other_names, *also} - {best.label or "", ""}
                if other.drop_reason not in NO_RIVAL_REASONS:
                    current[other.object_id] = _dropped(other, "duplicate", best)
                best = current[object_id] = replace(best, other_names=tuple(sorted(seen_as)))

    for outer in kept():
        inners = [e for e in kept() if _named_alike(e, outer) and mask_share_inside(e, outer) >= PART_SHARE]
        # A can is more than its lid and its label. Two oranges are all of the pair.
        covered = sum(mask_share_inside(outer, inner) for inner in inners)
        is_the_whole = outer.object_id in ranked and covered < SAME_REGION_SHARE
        if len(inners) >= 2 and not is_the_whole:
            # Two oranges and the pair of them, or one pot and its two halves? Either way it stays as a rival.
            current[outer.object_id] = _dropped(outer, "group")

    for inner in list(current.values()):
        # A confidently named banana inside the plate's mask is still a banana.
        around = (outer for outer in kept() if mask_share_inside(inner, outer) >= PART_SHARE)
        wholes = [outer for outer in around if not inner.kept or _named_alike(inner, outer)]
        is_ranked = inner.kept and inner.object_id in ranked
        if wholes and is_ranked and all(inner.score > whole.score + SURER_PART for whole in wholes):
            current |= {whole.object_id: _dropped(whole, "named_after_neighbour") for whole in wholes}
        elif wholes and is_ranked and ranked[inner.object_id] < PART_SCORE * ranked.get(wholes[0].object_id, 0.0):
            current[inner.object_id] = _dropped(inner, "part_of_another", wholes[0])
        elif wholes and inner.kept and (is_ranked or _is_detected(inner, detected_as)):
            # The detector took it for an object of its own: a plate on a tray, or perhaps one cup in another.
            if any(whole.label == inner.label for whole in wholes):
                current[inner.object_id] = _dropped(inner, "inside_another")
        elif wholes and inner.parent_id is None and inner.drop_reason not in NO_RIVAL_REASONS:
            current[inner.object_id] = _dropped(inner, "part_of_another", wholes[0])
    return list(current.values())


def drop_borrowed_names(
    objects: Sequence[SceneObject], detected_as: Mapping[str, str], ranked: Collection[str]
) -> list[SceneObject]:
    """A region whose crop shows a banana is called a banana, even if it is the plate below or the shadow beside."""

    def borrowed(each: SceneObject) -> bool:
        if not each.kept or each.object_id in ranked or _is_detected(each, detected_as):
            return False
        return any(
            max(share_inside(each.box, other.box), share_inside(other.box, crop_window(each.box))) >= NEIGHBOUR_SHARE
            for other in objects
            if other is not each and other.kept and _named_alike(each, other)
        )

    return [_dropped(each, "named_after_neighbour") if borrowed(each) else each for each in objects]


def mark_look_alikes(
    objects: Sequence[SceneObject], segments: Sequence[Segment], ranked: Collection[str]
) -> list[SceneObject]:
    """An unnamed region of a kept object's size and colour may be another of the same, so it takes that name too."""
    looks = {s.object_id: (s.median_rgb, masks.area_px(s.mask)) for s in segments if s.mask and s.median_rgb}

    def alike(a: SceneObject, b: SceneObject) -> bool:
        if a.object_id not in looks or b.object_id not in looks:
            return False
        (rgb_a, area_a), (rgb_b, area_b) = looks[a.object_id], looks[b.object_id]
        similar_size = max(area_a, area_b) <= LOOK_ALIKE_AREA_RATIO * min(area_a, area_b)
        return similar_size and math.dist(rgb_a, rgb_b) <= LOOK_ALIKE_RGB_DISTANCE

    marked = []
    for each in objects:
        is_doubtful = not each.kept and each.kind == "thing" and not is_piece_of_its_parent(each, objects)
        if is_doubtful and each.object_id not in ranked and each.drop_reason not in NO_RIVAL_REASONS:
            resembles = {other.label for other in objects if other.kept and other.label and alike(each, other)}
            each = replace(each, other_names=tuple(sorted({*each.other_names, *resembles})))
        marked.append(each)
    return marked
