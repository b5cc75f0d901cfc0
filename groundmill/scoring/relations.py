"""Whether one object stands in a relation to others: yes, no, or None where people could disagree."""

import math
from collections.abc import Sequence

import numpy as np

from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.geometry import area, centre, gap, share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.context import View
from groundmill.scoring.ordering import POSITION_MARGIN, is_nearer

MAX_OVERLAP = 0.1  # of the smaller extent, along the axis compared
MAX_SLANT = 2.0  # something far above and a little to the left is not "to the left"


def holds(kind: str, each: SceneObject, references: Sequence[SceneObject], view: View) -> bool | None:
    reference = references[0]
    if len({each.object_id, *(other.object_id for other in references)}) <= len(references):
        return None
    if kind in ("left_of", "right_of", "above", "below"):
        first, second = (each, reference) if kind in ("left_of", "above") else (reference, each)
        return _comes_before(first, second, int(kind in ("above", "below")), view)
    if kind in ("nearer_than", "further_than"):
        return is_nearer(each, reference, view) if kind == "nearer_than" else is_nearer(reference, each, view)
    if kind == "between":
        return _is_between(each, reference, references[1])
    return _is_inside(each, reference) if kind == "inside" else None


def _comes_before(a: SceneObject, b: SceneObject, axis: int, view: View) -> bool | None:
    offset = np.subtract(centre(b.box), centre(a.box))
    first, second = (a, b) if offset[axis] > 0 else (b, a)
    smaller_extent = min(each.box[axis + 2] - each.box[axis] for each in (a, b))
    is_clear = (
        first.box[axis + 2] - second.box[axis] <= MAX_OVERLAP * smaller_extent
        and abs(offset[axis]) >= POSITION_MARGIN * view.frame.size[axis]
        and abs(offset[1 - axis]) <= MAX_SLANT * abs(offset[axis])
    )
    return first is a if is_clear else None


def _is_between(each: SceneObject, one: SceneObject, other: SceneObject) -> bool | None:
    line, offset = (np.subtract(centre(end.box), centre(one.box)) for end in (other, each))
    if not gap(one.box, other.box):
        return None
    along, across = offset @ line / (line @ line), abs(offset[0] * line[1] - offset[1] * line[0]) / (line @ line)
    if not -0.1 <= along <= 1.1 or across > 0.8:
        return False
    is_apart = all(max(share_inside(each.box, b.box), share_inside(b.box, each.box)) < 0.2 for b in (one, other))
    # Something much smaller than both may be far behind them.
    is_alike = math.sqrt(area(each.box)) >= 0.3 * min(math.sqrt(area(end.box)) for end in (one, other))
    return (0.25 <= along <= 0.75 and across <= 0.15 and is_apart and is_alike) or None


def _is_inside(each: SceneObject, container: SceneObject) -> bool | None:
    if not affordances.is_plainly_one_of(container.label, affordances.table("containers")):
        return None
    if gap(each.box, container.box):
        return False
    if not (each.mask and container.mask) or area(each.box) > 0.6 * area(container.box):
        return None
    # What stands in front of a bowl reaches below it, or hides its lower edge.
    x1, _, x2, y2 = (round(value) for value in each.box)
    below = masks.decode(container.mask)[y2:, x1:x2].any(axis=0)
    return (share_inside(each.box, container.box) >= 0.9 and below.size > 0 and bool(below.mean() >= 0.9)) or None
