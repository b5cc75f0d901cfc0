"""Finding episodes that were annotated before cameras' movement was measured, and whose cameras were misjudged."""

from collections.abc import Sequence
from dataclasses import replace

from groundmill.annotators.keyframes.camera_movement import with_measured_movement
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode


def with_cameras_checked(lake: Lake, episodes: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    """Reads the lake's own frames, once, and no dataset. The caller gives new keys to those that were misjudged."""
    unchecked = [each for each in episodes if each.is_recording and each.fingerprint and each.camera_check is None]
    if not unchecked:
        return list(episodes)
    cache = StageCache(lake, unchecked)
    stored = sorted(filter(cache.is_started, unchecked), key=cache.stored_at)
    checked = {each.id: replace(each, camera_check="passed") for each in unchecked}
    for planned, labels in zip(stored, cache.read(stored, ["frames", "dropped_frames"], images=True), strict=True):
        if with_measured_movement(labels) != labels.frames:
            checked[planned.id] = replace(planned, camera_check="misjudged")
    return [checked.get(each.id, each) for each in episodes]
