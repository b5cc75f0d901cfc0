"""What a whole episode says about the robot's grasps, for each of its scenes to carry."""

import itertools
from collections.abc import Iterator, Sequence

from groundmill.records.labels import EpisodeLabels, Grasp, GripperSpan
from groundmill.records.review import REJECTED

FINGER_TRAVEL_S = 0.3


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
        track_ids = tuple(sorted({track_of[each] for each in seen if each in track_of}))
        yield Grasp(grasp.arm, grasp.timestamp_s, release.timestamp_s if release else None, track_ids)


def arm_ids(labels: EpisodeLabels) -> set[str]:
    """A detector's "robot" is often a stove or the robot's base, so a model's region must have moved as an arm does."""
    moving = {each.object_id for each in labels.robot_regions}
    robots = (each for each in labels.objects if each.kind == "robot" and each.drop_reason != REJECTED)
    return {each.object_id for each in robots if each.object_id in moving or (each.kept and each.origin != "model")}


def spans_of(labels: EpisodeLabels, grasps: Sequence[Grasp]) -> tuple[GripperSpan, ...]:
    """A labelled set has no signal. Its events are the fingers' own, which are open whenever they hold nothing."""
    if not (grasps and any(each.kind == "robot" and each.origin == "dataset" for each in labels.objects)):
        return labels.gripper_spans
    first_s, last_s = labels.frames[0].timestamp_s, labels.frames[-1].timestamp_s
    changes_s = [event.timestamp_s for event in labels.gripper_events]
    bounds_s = itertools.pairwise([first_s - FINGER_TRAVEL_S, *changes_s, last_s + FINGER_TRAVEL_S])
    spans = (GripperSpan(n % 2 == 0, a + FINGER_TRAVEL_S, b - FINGER_TRAVEL_S) for n, (a, b) in enumerate(bounds_s))
    return tuple(spans) if len({grasp.arm for grasp in grasps}) == 1 else ()
