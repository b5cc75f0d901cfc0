"""Finding a layout's mistakes. An episode may lack a place without complaint, so a typing error would go unseen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from groundmill.errors import Unreadable
from groundmill.settings.layout import Layout
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.cameras import open_camera
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles
from groundmill.sources.recordings.layouts.geometry import read_extrinsics, read_intrinsics, read_pose
from groundmill.sources.recordings.layouts.listing import Entry, spread
from groundmill.sources.recordings.layouts.timeline import read_timeline

EPISODES_CHECKED = 5


def never_read(files: DatasetFiles, entries: Sequence[Entry], layout: Layout) -> list[str]:
    """A note for each part of the layout that none of the sampled episodes yields."""
    sampled = []
    for entry in spread(entries, EPISODES_CHECKED):
        with suppress(Unreadable), EpisodeFiles(files, entry) as episode:
            sampled.append(dict(_problems(episode, layout)))
    always = [part for part in (sampled[0] if sampled else ()) if all(part in problems for problems in sampled)]
    return [f"The layout's {part} was not read: {sampled[0][part]}." for part in always]


def _problems(episode: EpisodeFiles, layout: Layout) -> Iterator[tuple[str, str]]:
    for part, read in _readings(episode, layout):
        try:
            read()
        except Unreadable as error:
            yield part, str(error)


def _readings(episode: EpisodeFiles, layout: Layout) -> Iterator[tuple[str, Callable[[], object]]]:
    def calibration(read: Callable[..., object], place: str) -> object:
        return read(episode.rows(place), 0)

    def depth(place: str) -> object:
        return open_camera(episode, place).stored_values(0, timeline.length)

    timeline = read_timeline(episode, layout)
    places = {f"signal {name}": place for name, place in layout.signals.items()}
    for part, place in {**places, "instruction": layout.instruction, "time": layout.time, "fps": layout.fps}.items():
        if isinstance(place, str):
            yield part, partial(episode.rows, place)
    for arm, pose in layout.poses.items():
        yield f"pose of {arm}", partial(read_pose, episode, pose, timeline.length)
    for name, camera in layout.cameras.items():
        yield f"camera {name}", partial(timeline.camera, name)
        if camera.depth:
            yield f"depth of {name}", partial(depth, camera.depth)
        if camera.intrinsics:
            yield f"intrinsics of {name}", partial(calibration, read_intrinsics, camera.intrinsics)
        if extrinsics := camera.camera_to_world or camera.world_to_camera:
            yield f"extrinsics of {name}", partial(calibration, read_extrinsics, extrinsics)
