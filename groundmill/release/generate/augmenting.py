"""Cropped, shifted and mirrored copies of a frame. Only its evidence is carried over: questions are asked anew."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from PIL import ImageOps

from groundmill import names
from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import as_jpeg, shared_image
from groundmill.imaging.perceptual_hashes import perceptual_hash
from groundmill.records.geometry import Box, Point, area, clip, share_inside
from groundmill.records.labels import Augmentation, Coverage, Frame, ImagePath, Rle, Scene, SceneObject
from groundmill.release.recipe import Augment
from groundmill.util.hashing import digest, frame_id_of

MIN_SHARE_IN_WINDOW = 0.9  # with less, people would disagree on whether an object is there, and on its box
CUT_OFF = "cut_off"
_SIDE = re.compile(r"\b(left|right)(?=\b|most)")
_TURNS_OR_SIDES = re.compile(r"left|right|clockwise|screw", re.IGNORECASE)


def augmented_copies(scene: Scene, frames: Sequence[Frame], settings: Augment, seed: int) -> Iterator[Scene]:
    """A scene of one frame for each copy of those of its frames, which must hold their images."""
    for frame in frames if settings.copies else ():
        objects = [each for each in scene.objects if each.frame_id == frame.frame_id]
        # A bare point does not say how far its object reaches, and so whether a crop still shows it.
        if any(each.kept for each in objects) and all(area(each.box) for each in objects if each.point):
            phash = scene.phashes[scene.frames.index(frame)]
            unchanged = Augmentation(frame.frame_id, phash, (0, 0, *frame.size), is_mirrored=False)
            drawn = (_drawn(unchanged, settings, digest(seed, frame.frame_id, n)) for n in range(settings.copies))
            yield from (augmented(scene, each) for each in dict.fromkeys(drawn) if each != unchanged)


def _drawn(whole: Augmentation, settings: Augment, seed: str) -> Augmentation:
    rng, size = random.Random(seed), whole.window_px[2:]
    scale = rng.uniform(settings.min_scale, 1)
    width, height = (max(1, round(scale * side)) for side in size)
    x, y = rng.randint(0, size[0] - width), rng.randint(0, size[1] - height)
    return replace(whole, window_px=(x, y, x + width, y + height), is_mirrored=settings.mirror and rng.random() < 0.5)


def augmented(scene: Scene, how: Augmentation) -> Scene:
    """It has no depth, tracks, grasps or dataset's own sentences, any of which may concern what is now out of view."""
    (source,) = (each for each in scene.frames if each.frame_id == how.source_frame_id)
    window = _Window(how)
    frame = window.frame(source, scene)
    before = [each for each in scene.objects if each.frame_id == source.frame_id]
    objects = tuple(replace(moved, frame_id=frame.frame_id) for each in before if (moved := window.object(each)))
    whole = {each.object_id for each in objects if each.drop_reason != CUT_OFF}
    contacts = [row for row in scene.contacts if row.frame_id == source.frame_id]
    if not all({row.hand_id, row.object_id} <= whole and window.holds(row.region) for row in contacts):
        contacts = []  # or one that is left would seem to be the only one
    copy = Scene(
        scene_id=digest([frame.frame_id]),
        dataset=scene.dataset,
        episode=scene.episode,
        frames=(replace(frame, instruction=""),),
        objects=objects,
        coverage=tuple(_coverage(scene.coverage, window, frame, objects)),
        contacts=tuple(replace(row, frame_id=frame.frame_id, region=window.mask(row.region)) for row in contacts),
        vocabulary=scene.vocabulary,
        task=scene.task,
        fingerprint=scene.fingerprint,
        phashes=(perceptual_hash(shared_image(frame.image)),),
        domain=scene.domain,
        licences=scene.licences,
        guesses=scene.guesses,
        augmentation=how,
    )
    roles = [row for row in scene.roles if row.frame_id == source.frame_id]
    lost_names = {names.head(each.label) for each in before if each.kept and each.label and each.object_id not in whole}
    if (
        (how.is_mirrored and _TURNS_OR_SIDES.search(source.instruction))
        or not all(row.object_id in whole and window.holds(row.rest) for row in roles)
        or lost_names & {names.head(word) for word in names.words_of(source.instruction)}
    ):
        return copy  # its instruction no longer fits it
    return replace(
        copy,
        frames=(frame,),
        roles=tuple(replace(row, frame_id=frame.frame_id, rest=window.mask(row.rest)) for row in roles),
        paths=tuple(window.paths(scene.paths, frame)),
        carried_paths=tuple(window.paths(scene.carried_paths, frame)),
    )


def _coverage(
    rows: Sequence[Coverage], window: "_Window", frame: Frame, objects: Sequence[SceneObject]
) -> Iterator[Coverage]:
    """A name of which every instance is known, and none is left, is absent."""
    still_there = {each.label for each in objects}
    for row in (row for row in rows if row.frame_id == window.how.source_frame_id):
        all_names = tuple(map(window.name, row.names))
        gone = () if row.state == "absent" else tuple(name for name in all_names if name not in still_there)
        if remaining := tuple(name for name in all_names if name not in gone):
            yield replace(row, frame_id=frame.frame_id, names=remaining)
        if gone and row.state == "complete":
            yield replace(row, frame_id=frame.frame_id, names=gone, state="absent")


class _Window:
    """Takes things from a frame to its copy."""

    def __init__(self, how: Augmentation) -> None:
        self.how = how
        x1, y1, x2, y2 = how.window_px
        self._size, self._slices = (x2 - x1, y2 - y1), (slice(y1, y2), slice(x1, x2))

    def frame(self, source: Frame, scene: Scene) -> Frame:
        cropped = shared_image(source.image).crop(self.how.window_px)
        image = as_jpeg(ImageOps.mirror(cropped) if self.how.is_mirrored else cropped)
        return replace(
            source,
            frame_id=frame_id_of(scene.dataset, scene.episode, source.camera, source.frame_index, image),
            width=cropped.width,
            height=cropped.height,
            image=image,
            depth_png_mm=None,
            intrinsics=None,
            world_to_camera=None,
        )

    def point(self, point: Point) -> Point:
        x, y = point[0] - self.how.window_px[0], point[1] - self.how.window_px[1]
        return self._size[0] - x if self.how.is_mirrored else x, y

    def box(self, box: Box) -> Box:
        (xa, y1), (xb, y2) = self.point(box[:2]), self.point(box[2:])
        return clip((min(xa, xb), y1, max(xa, xb), y2), self._size)

    def mask(self, mask: Rle | None) -> Rle | None:
        if mask is None:
            return None
        pixels = masks.patch_of(mask).seen_in(self._slices)
        return masks.encode(pixels[:, ::-1] if self.how.is_mirrored else pixels)

    def name(self, name: str) -> str:
        """In a mirror, a left hand is a right hand."""
        if not self.how.is_mirrored:
            return name
        return _SIDE.sub(lambda side: "right" if side[0] == "left" else "left", name)

    def holds(self, region: Rle | None) -> bool:
        return region is None or self._share_of(region) >= MIN_SHARE_IN_WINDOW

    def _share_of(self, region: Rle) -> float:
        return int(masks.patch_of(region).seen_in(self._slices).sum()) / max(masks.area_px(region), 1)

    def object(self, each: SceneObject) -> SceneObject | None:
        """None where it is out of view. One that is cut off stays as a rival, so that its kind cannot be counted."""
        mask, box = self.mask(each.mask), self.box(each.box)
        if each.mask and mask and masks.area_px(each.mask):
            share = self._share_of(each.mask)
            box = masks.bounding_box(mask) if share < 1 else box
        else:
            share = share_inside(each.box, self.how.window_px)
        if not share:
            return None
        if each.point and not self._has(each.point):
            share = 0
        is_cut_off = each.kept and share < MIN_SHARE_IN_WINDOW
        return replace(
            each,
            label=each.label and self.name(each.label),
            box=box,
            mask=mask,
            point=self.point(each.point) if each.point and share else None,
            kept=each.kept and not is_cut_off,
            drop_reason=CUT_OFF if is_cut_off else each.drop_reason,
            attributes=tuple(map(self.name, each.attributes)),
            other_names=tuple(map(self.name, each.other_names)),
        )

    def paths(self, rows: Sequence[ImagePath], frame: Frame) -> Iterator[ImagePath]:
        """Not of a named arm in a mirror: "the left arm" may be the robot's own left, or the viewer's."""
        for row in rows:
            is_own = row.frame_id == self.how.source_frame_id and not (row.arm and self.how.is_mirrored)
            if is_own and all(map(self._has, row.points)):
                yield replace(row, frame_id=frame.frame_id, points=tuple(map(self.point, row.points)))

    def _has(self, point: Point) -> bool:
        x1, y1, x2, y2 = self.how.window_px
        return x1 <= point[0] < x2 and y1 <= point[1] < y2
