"""What a whole episode says about the robot's grasps, for each of its scenes to carry."""

import itertools
from collections.abc import Iterator, Sequence

from groundmill.imaging import masks
from groundmill.records.geometry import edges_touched
from groundmill.records.labels import EpisodeLabels, Frame, Grasp, GripperSpan, SceneObject
from groundmill.records.review import REJECTED
from groundmill.scoring.changes import is_still

FINGER_TRAVEL_S = 0.3
FINGERS_SHARE_OF_IMAGE = (0.02, 0.3)  # as a wrist camera sees them
MIN_SHARE_WITH_FINGERS = 0.75  # of its keyframes


def grasps_of(labels: EpisodeLabels) -> Iterator[Grasp]:
    track_of = {row.object_id: row.track_id for row in labels.tracks}
    index_of = {frame.frame_id: frame.frame_index for frame in labels.frames}
    for grasp in (event for event in labels.gripper_events if event.kind == "grasp"):
        later = (e for e in labels.gripper_events if e.arm == grasp.arm and e.frame_index > grasp.frame_index)
        release = next((event for event in later if event.kind == "release"), None)
        seen = [m.object_id for m in labels.movements if (m.arm, m.grasp_index) == (grasp.arm, grasp.frame_index)]
        # A labelled set has contacts alone. So has a movement whose own sighting was not kept.
        seen += [
            row.object_id
            for row in labels.contacts
            if grasp.frame_index <= index_of[row.frame_id]
            and not (release and release.frame_index <= index_of[row.frame_id])
        ]
        tracks = sorted({track_of[each] for each in seen if each in track_of})
        track_ids = tuple(each for each in tracks if not _stays_put(each, grasp.timestamp_s, labels))
        yield Grasp(grasp.arm, grasp.timestamp_s, release.timestamp_s if release else None, track_ids)


def _stays_put(track_id: str, grasp_s: float, labels: EpisodeLabels) -> bool:
    """A fixed camera sees it in one place, from before the grasp to the end. So it was only covered for a while."""
    own_ids = {row.object_id for row in labels.tracks if row.track_id == track_id}
    in_frame = {each.frame_id: each for each in labels.objects if each.object_id in own_ids}
    for frames in labels.frames_by_camera().values():
        seen = [frame for frame in frames if frame.frame_id in in_frame and not frame.camera_moves]
        before = [in_frame[frame.frame_id] for frame in seen if frame.timestamp_s < grasp_s]
        after = [in_frame[frame.frame_id] for frame in seen if frame.timestamp_s > grasp_s]
        if before and after and seen[-1] is frames[-1] and all(is_still(before[-1], each) for each in after):
            return True
    return False


def arm_ids(labels: EpisodeLabels) -> set[str]:
    """A detector's "robot" is often a stove or the robot's base, so a model's region must have moved as an arm does."""
    moving = {each.object_id for each in labels.robot_regions}
    robots = [each for each in labels.objects if each.kind == "robot" and each.drop_reason != REJECTED]
    fixed = {frame.frame_id for frame in labels.frames if not frame.camera_moves}
    sure = (each for each in robots if each.object_id in moving or (each.kept and each.origin != "model"))
    fingers = (_fingers_among(robots, frames) for frames in labels.frames_by_camera().values())
    return {each.object_id for each in sure if each.frame_id in fixed}.union(*fingers)


def _fingers_among(robots: Sequence[SceneObject], frames: Sequence[Frame]) -> set[str]:
    """A wrist camera sees a gripper at the image's edge wherever it goes, or else does not see its own."""
    by_id, (least, most) = {frame.frame_id: frame for frame in frames if frame.camera_moves}, FINGERS_SHARE_OF_IMAGE

    def could_be_fingers(each: SceneObject) -> bool:
        if not (each.label == "gripper" and each.mask and (frame := by_id.get(each.frame_id))):
            return False
        share = masks.area_px(each.mask) / (frame.width * frame.height)
        return least <= share <= most and edges_touched(each.box, frame.size) > 0

    found = list(filter(could_be_fingers, robots))
    is_constant = len({each.frame_id for each in found}) >= MIN_SHARE_WITH_FINGERS * len(frames)
    return {each.object_id for each in found if is_constant}


def spans_of(labels: EpisodeLabels, grasps: Sequence[Grasp]) -> tuple[GripperSpan, ...]:
    """A labelled set has no signal. Its events are the fingers' own, which are open whenever they hold nothing."""
    if not (grasps and any(each.kind == "robot" and each.origin == "dataset" for each in labels.objects)):
        return labels.gripper_spans
    first_s, last_s = labels.frames[0].timestamp_s, labels.frames[-1].timestamp_s
    changes_s = [event.timestamp_s for event in labels.gripper_events]
    bounds_s = itertools.pairwise([first_s - FINGER_TRAVEL_S, *changes_s, last_s + FINGER_TRAVEL_S])
    spans = (GripperSpan(n % 2 == 0, a + FINGER_TRAVEL_S, b - FINGER_TRAVEL_S) for n, (a, b) in enumerate(bounds_s))
    return tuple(spans) if len({grasp.arm for grasp in grasps}) == 1 else ()
