"""A tool whose handle and head differ in colour is often outlined as two objects. This makes them one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from groundmill.imaging import masks
from groundmill.names.lexicon import common_objects
from groundmill.records.geometry import gap
from groundmill.records.labels import Rle, SceneObject

MAX_GAP_PX = 4
MAX_SHARED = 0.25  # of either mask
MAX_AREA_RATIO = 4.0
MIN_ELONGATION = 3.0  # of the two together: length over width
MIN_LENGTH_GAIN = 1.35  # over the longer piece. Two forks side by side are no longer than one.
# What a handle alone is taken for.
_HANDLES = frozenset({"handle", "marker", "pen", "crayon", "brush", "stick", "toothbrush"})


def join_tool_pieces(objects: Sequence[SceneObject]) -> list[SceneObject]:
    """One frame's objects. A kept tool takes over the piece that continues it, end to end."""
    current = {each.object_id: each for each in objects}
    for first, second in itertools.permutations(sorted(current, key=lambda key: -current[key].score), 2):
        tool, piece = current[first], current[second]
        is_piece = (_is_tool(piece) or piece.label in _HANDLES) and piece.parent_id is None
        is_another = piece.kept and piece.label != tool.label  # a pen that lies end to end with a spoon
        if tool.kept and _is_tool(tool) and is_piece and not is_another and (joined := _end_to_end(tool, piece)):
            current[first] = replace(tool, mask=joined, box=masks.bounding_box(joined))
            current[second] = replace(piece, kept=False, drop_reason="duplicate", parent_id=first, other_names=())
    return list(current.values())


def _is_tool(each: SceneObject) -> bool:
    return common_objects().broader.get(each.label or "") in ("utensil", "tool")


def _end_to_end(a: SceneObject, b: SceneObject) -> Rle | None:
    if not (a.mask and b.mask) or gap(a.box, b.box) > MAX_GAP_PX:
        return None
    small_px, large_px = sorted(map(masks.area_px, (a.mask, b.mask)))
    shared = max(masks.share_inside(a.mask, b.mask), masks.share_inside(b.mask, a.mask))
    if large_px > MAX_AREA_RATIO * small_px or shared > MAX_SHARED:
        return None
    ours, theirs = masks.decode(a.mask), masks.decode(b.mask)
    width, length = _spreads_px(ours | theirs)
    longest = max(_spreads_px(each)[1] for each in (ours, theirs))
    is_touching = masks.depth_px(~ours)[theirs].min() <= MAX_GAP_PX
    is_one_tool = is_touching and length >= max(MIN_ELONGATION * width, MIN_LENGTH_GAIN * longest)
    return masks.encode(ours | theirs) if is_one_tool else None


def _spreads_px(mask: masks.Mask) -> NDArray[np.float64]:
    """The standard deviations across and along it."""
    return np.sqrt(np.linalg.eigvalsh(np.cov(np.argwhere(mask).T, bias=True)).clip(0))
