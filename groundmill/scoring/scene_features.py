"""What a release measures from a scene's images, and stores as evidence: colours, distances and bare surfaces."""

from collections.abc import Iterator
from dataclasses import replace

from groundmill import names
from groundmill.imaging.frame_encoding import shared_image
from groundmill.names import affordances
from groundmill.records.labels import Looks, Scene
from groundmill.scoring.attributes import Palette
from groundmill.scoring.context import SceneView
from groundmill.scoring.pixels import visible_patch
from groundmill.scoring.places.depth import centre_m
from groundmill.scoring.places.surfaces import find_surfaces


def with_measurements(scene: Scene) -> Scene:
    """The scene's frames must hold their images."""
    views = [SceneView(scene, (frame,)) for frame in scene.frames]
    return replace(
        scene,
        looks=tuple(looks for view in views for looks in _looks_in(view)),
        surfaces=tuple(surface for view in views for surface in find_surfaces(view.frame, view.objects)),
    )


def _looks_in(view: SceneView) -> Iterator[Looks]:
    outlined = [each for each in (view.restored or view).kept_objects if each.mask]
    palette = Palette(shared_image(view.frame.image)) if outlined else None
    for each in outlined:
        looks = Looks(each.object_id, centre_m=centre_m(view.frame, each))
        is_see_through = affordances.is_one_of(each.label, affordances.table("see_through"))
        if palette and each.label and not is_see_through and not names.is_animate(each.label):
            colour, possible_colours = palette.colours_of(visible_patch(each, view))
            looks = replace(looks, colour=colour, possible_colours=possible_colours)
        yield looks
