"""Which frames a sample shows: one, two cameras' at one instant, or one camera's at two instants."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from groundmill.records.labels import Frame, Scene
from groundmill.scoring.changes import has_moved
from groundmill.scoring.context import SceneView
from groundmill.util.hashing import digest

OTHER_VIEWS_PER_FRAME = 2
# Earlier frames that each is paired with, by whether an object has moved since. All pairs would be too many, and alike.
EARLIER_FRAMES = {True: 3, False: 2}
_ROWS_OF_A_FRAME = ("objects", "coverage", "expressions", "contacts", "roles", "tracks", "paths", "carried_paths")


def views_of(scene: Scene, seed: int) -> list[SceneView]:
    """Each frame alone, some pairs where objects are matched across cameras, and each conversation's images."""
    frame_ids, rng = [frame.frame_id for frame in scene.frames], random.Random(digest(seed, scene.scene_id))
    if scene.spans_time:
        return [SceneView.of(scene, frame_ids), SceneView.of(scene, frame_ids[::-1])]
    shown: list[tuple[str, ...]] = [(frame_id,) for frame_id in frame_ids]
    for frame_id in frame_ids if scene.tracks else ():
        others = [other for other in frame_ids if other != frame_id]
        shown += [(other, frame_id) for other in rng.sample(others, min(OTHER_VIEWS_PER_FRAME, len(others)))]
    shown += [row.frame_ids for row in scene.conversations]
    return [SceneView.of(scene, each) for each in dict.fromkeys(shown)]


def scene_pairs(instants: Sequence[Scene]) -> Iterator[Scene]:
    """From one episode's scenes, those of one camera at two instants that have a tracked object in common."""
    by_camera: dict[str, list[SceneView]] = defaultdict(list)
    for scene in instants:
        for frame in scene.frames if scene.tracks else ():
            by_camera[frame.camera].append(SceneView(scene, (frame,)))
    for views in by_camera.values():
        for later in views:
            by_change: dict[bool, list[SceneView]] = defaultdict(list)
            for earlier in (each for each in views if each.frame.timestamp_s < later.frame.timestamp_s):
                if earlier.frame.size == later.frame.size and (shared := earlier.by_track.keys() & later.by_track):
                    is_changed = any(has_moved(earlier.by_track[each], later.by_track[each]) for each in shared)
                    by_change[is_changed].append(earlier)
            for is_changed, found in by_change.items():
                found.sort(key=lambda earlier: digest(earlier.frame_ids, later.frame_ids))
                yield from (pair_of(earlier, later) for earlier in found[: EARLIER_FRAMES[is_changed]])


def pair_of(*views: SceneView) -> Scene:
    """It repeats both frames' evidence, so that it stands alone as any scene does; but not what places need."""
    frames: tuple[Frame, ...] = tuple(replace(view.frame, depth_png_mm=None) for view in views)
    frame_ids, scenes = [frame.frame_id for frame in frames], [view.scene for view in views]
    object_ids = {each.object_id for view in views for each in view.objects}
    fields: dict[str, Any] = {}
    for name in _ROWS_OF_A_FRAME:
        fields[name] = tuple(row for scene in scenes for row in getattr(scene, name) if row.frame_id in frame_ids)
    hashed = (pair for scene in scenes for pair in zip(scene.frames, scene.phashes, strict=False))
    return replace(
        scenes[-1],
        **fields,
        scene_id=digest(frame_ids),
        frames=frames,
        conversations=(),
        surfaces=(),
        looks=tuple(row for scene in scenes for row in scene.looks if row.object_id in object_ids),
        phashes=tuple(phash for frame, phash in hashed if frame.frame_id in frame_ids),
        licences=tuple(sorted({each for scene in scenes for each in scene.licences})),
        guesses=tuple(dict.fromkeys(each for scene in scenes for each in scene.guesses)),
        arm_ids=tuple(each for scene in scenes for each in scene.arm_ids if each in object_ids),
    )
