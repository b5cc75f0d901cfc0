"""The motion stage: decodes more frames around each grasp, and stores what moved. It knows no names."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from groundmill.annotators.motion import fixed_camera
from groundmill.annotators.motion.colour_tracking import follow, is_unbroken, paths_from
from groundmill.annotators.motion.fixed_camera import TOUCH_PX, Clip, find_at_rest, resembles, robot_regions
from groundmill.annotators.motion.grasps import Hold, HoldObservation, holds_of, is_alone
from groundmill.annotators.motion.matching import camera_links, keyframe_links, twin_links
from groundmill.annotators.motion.regions import Shot, SmallSegment, likeness, resized, shot_of, supports_of
from groundmill.annotators.motion.thumbnails import Pixels, Shift, Viewpoint, grown, shrink
from groundmill.annotators.motion.wrist_camera import watch_from_the_wrist
from groundmill.annotators.stage import FileStage
from groundmill.errors import Unreadable, is_transient
from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import EpisodeLabels, Link, Looks, Movement, RobotRegion
from groundmill.records.recording import Recordings
from groundmill.scoring import attributes

MAX_HOLDS = 4  # looked at in an episode; each costs about 25 frames a camera
MIN_LINED_UP_SHARE = 0.85  # of the frames, for a camera to count as standing still
WHOLE_LIKENESS = 0.85  # a segment less like the moved object may be only its handle
MAX_SHAKE_PX = 2  # for a path to be drawn in one image


class Motion(FileStage):
    name = "witness"  # its stored name, which is in every key
    reads = ("frames", "dropped_frames", "gripper_events", "detections", "segments")
    writes = ("links", "movements", "robot_regions", "carried_paths")

    def annotate(self, labels: EpisodeLabels) -> None:
        find_motion(self.sources[labels.dataset], labels)


def find_motion(source: Recordings, labels: EpisodeLabels) -> None:
    labels.links, labels.movements, labels.robot_regions, labels.carried_paths = [], [], [], []
    if len(labels.frames) < 2:
        return
    shots = [shot_of(frame, labels) for frame in labels.frames]
    labels.links += [link for shot in shots for link in twin_links(shot)]
    for index in dict.fromkeys(frame.frame_index for frame in labels.frames):
        labels.links += camera_links([shot for shot in shots if shot.frame.frame_index == index])
    for camera in labels.frames_by_camera():
        own = [shot for shot in shots if shot.frame.camera == camera]
        labels.links += keyframe_links(own)
        _watch_holds(source, labels, own)


def _watch_holds(source: Recordings, labels: EpisodeLabels, shots: Sequence[Shot]) -> None:
    last_index = max([each.frame_index for each in labels.frames] + [e.frame_index for e in labels.dropped_frames])
    holds, settled = holds_of(labels.gripper_events, last_index), 0
    for number, hold in enumerate(holds):
        around = [shot for shot in shots if settled <= shot.frame.frame_index <= hold.end]
        if not is_alone(hold, holds):
            seen = HoldObservation("two_grippers")
        elif number >= MAX_HOLDS:
            seen = HoldObservation("too_many_grasps")
        elif not (around and around[0].frame.frame_index < hold.grasp < hold.carry_end <= last_index):
            seen = HoldObservation("no_keyframe")
        else:
            seen = _watch(source, labels.episode, hold, around)
        if seen.reason != "nothing_moved":  # after a failed grasp, the scene is as it was
            settled = hold.carry_end
        labels.links += seen.links
        labels.robot_regions += seen.robot
        labels.carried_paths += seen.paths
        movement = Movement(
            shots[0].frame.camera,
            hold.arm,
            hold.grasp,
            hold.release,
            seen.reason,
            seen.moved.object_id if seen.moved else None,
            seen.confidence,
            None if seen.rest is None else masks.encode(resized(seen.rest, around[0].frame.size)),
            tuple(each.object_id for each in seen.supports),
            tuple(_looks_of([seen.moved, *seen.supports], labels)) if seen.moved else (),
        )
        labels.movements.append(movement)


def _looks_of(regions: Sequence[SmallSegment], labels: EpisodeLabels) -> Iterator[Looks]:
    wanted = {each.object_id for each in regions}
    for frame in labels.frames:
        if segments := [each for _, each in labels.segmented(frame) if each.object_id in wanted]:
            palette = attributes.Palette(frame.decode_image())
            yield from (Looks(e.object_id, *palette.colours_of(masks.patch_of(e.mask))) for e in segments if e.mask)


def _watch(source: Recordings, episode: str, hold: Hold, shots: Sequence[Shot]) -> HoldObservation:
    before, viewpoint = shots[0].frame, shots[0].viewpoint
    images = {shot.frame.frame_index: shot.viewpoint.pixels for shot in shots}
    if len({pixels.shape for pixels in images.values()}) > 1:
        return HoldObservation("unreadable")
    try:
        images |= _decode(source, episode, before.camera, hold.sampled(before.frame_index) - set(images), viewpoint)
    except Unreadable as error:
        if is_transient(error):
            raise
        return HoldObservation("unreadable")
    images = dict(sorted(images.items()))
    found = {} if before.camera_moves else {i: viewpoint.shift_of(Viewpoint.of(each)) for i, each in images.items()}
    shifts = {index: shift for index, shift in found.items() if shift is not None}
    if len(shifts) < MIN_LINED_UP_SHARE * len(images):
        return watch_from_the_wrist(hold, shots, images)
    if not {before.frame_index, hold.grasp, hold.carry_end} <= set(shifts):
        return HoldObservation("view_blocked")
    clip = Clip(hold, {index: viewpoint.lined_up(images[index], shift) for index, shift in shifts.items()})
    return _watch_from_a_stand(clip, [shot for shot in shots if shot.frame.frame_index in shifts], shifts)


def _decode(source: Recordings, episode: str, camera: str, indices: set[int], like: Viewpoint) -> dict[int, Pixels]:
    height, width = like.pixels.shape[:2]
    small = {}
    for index, image in (source.pictures(episode, camera, sorted(indices)) if indices else {}).items():
        if isinstance(image, Unreadable):
            raise image
        small[index] = shrink(image, (width, height))
    return small


def _watch_from_a_stand(clip: Clip, shots: Sequence[Shot], shifts: Mapping[int, Shift]) -> HoldObservation:
    hold, frames = clip.hold, {shot.frame.frame_index: shot.frame for shot in shots}
    regions = {index: shot.regions_moved_by(shifts[index]) for index, shot in zip(frames, shots, strict=True)}
    first, last = min(frames), max(frames)
    final = regions[last] if last >= hold.carry_end else []
    if isinstance(found := fixed_camera.find_moved(clip, regions[first], final), str):
        # From the grasp on, whatever moves may be the unknown object.
        robot = [each for i in frames if i < hold.grasp for each in robot_regions(clip, i, regions[i])]
        return HoldObservation(found, robot=[RobotRegion(each.object_id) for each in robot])
    moved, confidence = found
    seen = HoldObservation(moved=moved, confidence=confidence)
    rest = find_at_rest(moved, clip, final)
    followed = follow(moved, rest, clip)
    rest = rest or find_at_rest(moved, clip, final, followed.get(hold.carry_end))
    if rest and fixed_camera.was_put_down(rest, clip):
        others = [each for each in regions[first] if not each.overlaps(moved)]
        seen.rest, seen.supports = rest.mask, supports_of(rest.mask, others, clip.first)
        if np.abs(list(shifts.values())).max() <= MAX_SHAKE_PX and is_unbroken(followed, moved, rest, clip):
            seen.paths = list(paths_from(followed, moved, rest, [frames[i] for i in frames if hold.is_holding(i)]))
    known = {first: moved} | ({last: rest} if rest else {})
    for index, segments in regions.items():
        thing = known.get(index) or (_segment_at(followed[index], segments, moved, clip) if index in followed else None)
        if thing and thing is not moved and (alike := likeness(moved.palette, thing.palette)) >= WHOLE_LIKENESS:
            seen.links.append(Link(moved.object_id, thing.object_id, "carried", alike))
        lying = moved if index <= hold.grasp else rest if index >= hold.carry_end else None
        places = [each.mask for each in (thing, lying) if each]
        # Where the object has been lost from sight, it could be taken for the robot.
        robot = robot_regions(clip, index, segments) if places or index in followed else []
        robot = [each for each in robot if all(each.share_in(place) < 0.5 for place in places)]
        seen.robot += _with_holder(robot, thing if hold.is_holding(index) else None)
    return seen


def _with_holder(robot: Sequence[SmallSegment], held: SmallSegment | None) -> list[RobotRegion]:
    touching = [each for each in robot if held and each.mask[grown(held.mask, TOUCH_PX)].any()]
    holder = max(touching, key=lambda each: each.area_px, default=None)
    return [RobotRegion(each.object_id, held.object_id if held and each is holder else None) for each in robot]


def _segment_at(pixels: Mask, regions: Sequence[SmallSegment], moved: SmallSegment, clip: Clip) -> SmallSegment | None:
    alike = (each for each in regions if resembles(each, moved, clip) and each.iou(pixels) >= 0.4)
    return max(alike, key=lambda each: (each.mask[pixels].mean().round(1), each.iou(pixels)), default=None)
