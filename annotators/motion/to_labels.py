"""From what the motion stage saw to labels, roles, contacts, tracks and paths."""

from collections import defaultdict

from groundmill.annotators.motion.naming import InstructionNaming
from groundmill.annotators.motion.relabelling import Objects
from groundmill.annotators.motion.tracks import Tracks
from groundmill.records.labels import Contact, EpisodeLabels, Track
from groundmill.scoring.ambiguity import instances_of, rivals_of

MIN_ROBOT_SHARE = 0.4


def apply_motion(labels: EpisodeLabels) -> None:
    """`labels.objects` must hold each region's own verdict. With no motion rows, they stay as they are."""
    labels.roles, labels.tracks, labels.contacts, labels.image_paths = [], [], [], []
    if not (labels.links or labels.movements or any(each.track_id for each in labels.segments)):
        return
    objects, tracks = Objects({each.object_id: each for each in labels.objects}), Tracks(labels)
    carried = {each for movement in labels.movements if movement.object_id for each in tracks.of(movement.object_id)}
    robot = [each for each in labels.robot_regions if each.object_id not in carried]
    for object_id in _with_their_tracks({each.object_id for each in robot}, labels):
        objects.change(object_id, label="robot", kind="robot", kept=False, drop_reason="robot_or_hand", other_names=())
    for track in tracks:
        objects.vote(track)
    InstructionNaming(labels, objects, tracks).apply()
    _mark_twins(labels, objects)
    for link in tracks.lookalikes:
        if (name := _unique_name(link.object_id, objects)) and name == _unique_name(link.other_id, objects):
            tracks.join(link.object_id, link.other_id)
    labels.tracks = [Track(e.frame_id, e.object_id, min(track)) for track in tracks for e in objects.kept_among(track)]
    labels.contacts = [
        Contact(held.frame_id, each.object_id, held.object_id)
        for each in dict.fromkeys(robot)
        for held in objects.kept_among(tracks.of(each.held_id) if each.held_id in carried else ())
        if held.frame_id == objects[each.object_id].frame_id
    ]
    labels.objects = list(objects.values())


def _with_their_tracks(robot_ids: set[str], labels: EpisodeLabels) -> set[str]:
    """A track is the robot throughout, if it moved like the robot in a good part of its frames."""
    followed = defaultdict(set)
    for each in labels.segments:
        if each.track_id and each.mask:
            followed[each.track_id].add(each.object_id)
    return robot_ids.union(*(ids for ids in followed.values() if len(ids & robot_ids) >= MIN_ROBOT_SHARE * len(ids)))


def _mark_twins(labels: EpisodeLabels, objects: Objects) -> None:
    """An object that has only now got its name may have a twin with none, which a question must count as a rival."""
    was = {each.object_id: (each.kept, each.label) for each in labels.objects}
    pairs = [(link.object_id, link.other_id) for link in labels.links if link.basis == "twin"]
    for named, twin in ((objects[a], b) for pair in pairs for a, b in (pair, pair[::-1])):
        is_new = named.kept and was[named.object_id] != (True, named.label)
        if is_new and named.label and objects[twin].kind == "thing" and not objects[twin].kept:
            objects.change(twin, other_names=tuple(sorted({*objects[twin].other_names, named.label})))


def _unique_name(object_id: str, objects: Objects) -> str | None:
    this = objects[object_id]
    in_frame, name = [each for each in objects.values() if each.frame_id == this.frame_id], this.label or ""
    return name if instances_of(name, in_frame) == [this] and not rivals_of(name, in_frame) else None
