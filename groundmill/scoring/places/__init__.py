"""Where a surface is bare, and where a given object could stand. See docs/internals/question-rules.md."""

import functools
from collections.abc import Sequence

import numpy as np

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Frame, SceneObject, Surface
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.places import depth, regions, zones
from groundmill.scoring.places.floor_plan import FloorPlan, plan_of
from groundmill.scoring.places.supports import Footprint, supports_of
from groundmill.scoring.places.zones import Direction

CLEARANCE_SHARE = 0.015  # of the image's longer side: a crack between two objects is not free space
CONTACT_SHADOW_PX = 8
NOMINAL_RADIUS_M = 0.03  # of whatever free space is for
MAX_HIDDEN_SHARE_OF_MOVED = 0.02
MAX_HIDDEN_SHARE_OF_REFERENCE = 0.2
MIN_SLOPE_OF_SIGHT = 0.25  # about 14 degrees: from lower down, an object's top does not show how deep it is
MAX_HEIGHT_M = 0.6


def free_space(view: SceneView, direction: Direction, references: Sequence[SceneObject]) -> Truth | Unknown:
    """The region is the bare surface that lies next to the references, in that direction."""
    if not (surfaces := _surfaces(view)):
        return Unknown("no_surface")
    if any(each.mask is None for each in references):
        return Unknown("no_mask")
    if depth.has_depth(view.frame):
        if isinstance(found := _on_one_support(view, direction, references), Unknown):
            return found
        plan, footprints = found
        cells = _next_to(plan, footprints, zones.on_support(plan, direction, footprints, NOMINAL_RADIUS_M))
        region = _pixels(plan, direction, references, cells) & _roomy(view.frame, surfaces)
    else:
        if not all(regions.stands_in_image(each, _with_shadows(surfaces[0])) for each in references):
            return Unknown("not_on_surface")
        region = zones.in_image(view.frame, direction, references) & _roomy(view.frame, surfaces)
    return Truth(references=tuple(references), region=region) if region.any() else Unknown("no_room")


def placement(
    view: SceneView, moved: SceneObject, direction: Direction, references: Sequence[SceneObject]
) -> Truth | Unknown:
    """The region is where the centre of the object's footprint may go, unturned. Its present spot counts as taken."""
    if isinstance(found := _for_moving(view, moved, direction, references), Unknown):
        return found
    plan, own, footprints = found
    if own.hidden_share > MAX_HIDDEN_SHARE_OF_MOVED:
        return Unknown("partly_hidden")
    cells = zones.on_support(plan, direction, footprints, own.radius_m) & plan.certainly_free(own)
    region = _pixels(plan, direction, references, _next_to(plan, footprints, cells, own))
    return Truth(references=(moved, *references), region=region) if region.any() else Unknown("no_room")


def fits(
    view: SceneView, moved: SceneObject, direction: Direction, references: Sequence[SceneObject]
) -> Truth | Unknown:
    """`no` takes evidence: the narrowest part of the object is blocked wherever the words might mean."""
    if isinstance(placement(view, moved, direction, references), Truth):
        return Truth(references=(moved, *references), text="yes")
    if isinstance(found := _for_moving(view, moved, direction, references), Unknown):
        return found
    plan, own, footprints = found
    zone = zones.on_support(plan, direction, footprints, own.radius_m, loosely=True)
    cells = zone & plan.possibly_free(moved, own)
    for each in footprints:
        cells[cells.copy()] = ~each.encloses(plan.xy_m[cells])  # depth shows only its skin, so its inside looks free
    if direction != "between":  # the far side of a third object is not "just left of" the reference
        cells = plan.possibly_in_line_with(footprints[0], cells, (*footprints, own))
    if not zone.any() or not plan.holds(zone) or cells.any():
        return Unknown("fit_unsure")
    return Truth(references=(moved, *references), text="no")


def _surfaces(view: SceneView) -> tuple[Surface, ...]:
    return tuple(each for each in view.scene.surfaces if each.frame_id == view.frame.frame_id)


@functools.lru_cache(maxsize=4)
def _roomy(frame: Frame, surfaces: tuple[Surface, ...]) -> Mask:
    bare = np.any([masks.decode(each.bare) for each in surfaces], axis=0)
    return masks.depth_px(np.pad(bare, 1))[1:-1, 1:-1] >= CLEARANCE_SHARE * max(frame.size)


@functools.lru_cache(maxsize=4)
def _with_shadows(surface: Surface) -> Mask:
    """The dark line where an object meets the table is left out of what is bare."""
    return regions.grown(masks.decode(surface.bare), CONTACT_SHADOW_PX)


def _next_to(plan: FloorPlan, references: Sequence[Footprint], cells: Mask, *lifted: Footprint) -> Mask:
    """A place on the far side of a third object is not "just left of" the reference."""
    for each in references:
        cells = plan.in_line_with(each, cells, (*references, *lifted))
    return cells


def _pixels(plan: FloorPlan, direction: Direction, references: Sequence[SceneObject], cells: Mask) -> Mask:
    return plan.in_image(cells) & zones.past_the_box(plan.support.frame, direction, references)


def _on_one_support(
    view: SceneView, direction: Direction, references: Sequence[SceneObject]
) -> tuple[FloorPlan, list[Footprint]] | Unknown:
    if not (supports := supports_of(view.frame, tuple(view.objects))):
        return Unknown("no_surface")
    for support in supports:
        footprints = [footprint for each in references if (footprint := support.footprint(each))]
        if len(footprints) < len(references):
            continue
        if any(each.hidden_share > MAX_HIDDEN_SHARE_OF_REFERENCE for each in footprints):
            return Unknown("partly_hidden")
        if direction in ("in_front_of", "behind") and not support.faces_up:
            return Unknown("seen_from_above")
        return plan_of(support, _surfaces(view)), footprints
    return Unknown("not_on_surface")


def _for_moving(
    view: SceneView, moved: SceneObject, direction: Direction, references: Sequence[SceneObject]
) -> tuple[FloorPlan, Footprint, list[Footprint]] | Unknown:
    if not depth.has_depth(view.frame):
        return Unknown("no_depth")
    if any(each.mask is None for each in (moved, *references)):
        return Unknown("no_mask")
    if moved in references:
        return Unknown("own_reference")
    if isinstance(found := _on_one_support(view, direction, references), Unknown):
        return found
    plan, footprints = found
    # Only an object that stands here shows which way up it goes.
    if (own := plan.support.footprint(moved)) is None:
        return Unknown("not_on_surface")
    if own.hidden_share > MAX_HIDDEN_SHARE_OF_REFERENCE:  # what is hidden only makes it larger, which keeps a `no`
        return Unknown("partly_hidden")
    above_m = plan.support.plane.camera_height_m - own.height_m
    if own.height_m > MAX_HEIGHT_M or above_m < MIN_SLOPE_OF_SIGHT * np.linalg.norm(own.centre_m):
        return Unknown("size_unknown")
    return plan, own, footprints
