"""The lake's finished episodes, as scenes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from groundmill.lake import handling
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import EpisodeLabels, Scene
from groundmill.scoring.guesses import guesses_at
from groundmill.scoring.paths import projected_paths
from groundmill.util.hashing import digest

SCENE_TABLES = (
    *("frames", "gripper_events", "arm_paths", "vocabulary", "objects", "coverage"),
    *("expressions", "contacts", "conversations", "roles", "tracks", "image_paths", "movements", "robot_regions"),
)


def read_scenes(results: StageCache, episodes: Sequence[PlannedEpisode], *, images: bool) -> Iterator[Scene]:
    for _, scenes in scenes_by_episode(results, episodes, images=images):
        yield from scenes


def scenes_by_episode(
    results: StageCache, episodes: Sequence[PlannedEpisode], *, images: bool
) -> Iterator[tuple[PlannedEpisode, list[Scene]]]:
    finished = [planned for planned in episodes if results.is_finished(planned)]
    for planned, labels in zip(finished, results.read(finished, SCENE_TABLES, images=images), strict=True):
        yield planned, list(scenes_of(labels))


def scenes_of(labels: EpisodeLabels) -> Iterator[Scene]:
    """One scene for each keyframe, holding every camera's frame."""
    frames_by_instant = defaultdict(list)
    for frame in labels.frames:
        frames_by_instant[frame.frame_index].append(frame)
    grasps, arm_ids = tuple(handling.grasps_of(labels)), handling.arm_ids(labels)
    spans = handling.spans_of(labels, grasps)
    for frames in frames_by_instant.values():
        frame_ids = [frame.frame_id for frame in frames]
        objects = _in(labels.objects, frame_ids)
        object_ids = {each.object_id for each in objects}
        yield Scene(
            scene_id=digest(frame_ids),
            dataset=labels.dataset,
            episode=labels.episode,
            frames=tuple(frames),
            objects=objects,
            coverage=_in(labels.coverage, frame_ids),
            expressions=_in(labels.expressions, frame_ids),
            contacts=_in(labels.contacts, frame_ids),
            conversations=tuple(each for each in labels.conversations if set(each.frame_ids) <= set(frame_ids)),
            roles=_in(labels.roles, frame_ids),
            tracks=_in(labels.tracks, frame_ids),
            paths=tuple(path for frame in frames for path in projected_paths(labels, frame)),
            carried_paths=_in(labels.image_paths, frame_ids),
            guesses=guesses_at(frames[0].frame_index, labels),
            vocabulary=tuple(sorted({term.name for term in labels.vocabulary if term.is_expected})),
            grasps=grasps,
            gripper_spans=spans,
            arm_ids=tuple(sorted(arm_ids & object_ids)),
        )


def _in(rows: Sequence[Any], frame_ids: Sequence[str]) -> tuple[Any, ...]:
    return tuple(row for row in rows if row.frame_id in frame_ids)
