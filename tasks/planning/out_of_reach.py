"""Telling an episode that was removed or changed from one that cannot be read now, which keeps its labels."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from groundmill.annotators.stage import FileStage
from groundmill.errors import Unreadable, as_unreadable
from groundmill.lake.arrow import to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.repair import invalidate_downstream
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.records.labels import EpisodeLabels, Frame
from groundmill.sources import Source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.sources.selection import filter_episodes
from groundmill.util.progress import log

STILL_BEING_WRITTEN = "it was still being written, and is left for the next run"


def with_those_out_of_reach(
    lake: Lake, source: Source, known: Mapping[str, PlannedEpisode], scanned: Sequence[PlannedEpisode]
) -> list[PlannedEpisode]:
    """One dataset's plan: as `scanned`, but as `known` for each episode that would lose images which the lake has."""
    now = {planned.episode: planned for planned in scanned}
    wanted = filter_episodes(known, source.reader.settings, lambda episode: not known[episode].unreadable)
    changed = (each for each in wanted if each not in now or now[each].fingerprint != known[each].fingerprint)
    suspects = [known[episode] for episode in changed if known[episode].stage_keys]
    if not suspects:
        return list(scanned)
    listed = set(source.reader.episodes())
    stored = StageCache(lake, suspects).read(suspects, ["frames"], images=False)
    for before, labels in zip(suspects, stored, strict=True):
        if not labels.frames:
            continue
        if today := now.get(before.episode):
            if any(source.reader.disowns(before.episode, camera) for camera in {each.camera for each in labels.frames}):
                continue
            is_read_alike = before.dataset_settings == today.dataset_settings
            reason = today.unreadable or _why_unreadable(source, before.episode, labels.frames, is_read_alike)
        elif before.episode in listed:  # newer episodes have pushed it past `max_episodes`
            reason = None
        else:
            reason = _why_unlisted(source.location, labels.frames) if listed else "the dataset lists no episode"
        if reason:
            now[before.episode] = replace(before, out_of_reach=reason)
    if len(now) == len(scanned):
        return list(now.values())
    # In their former places, or the same episodes would give another release.
    return [now[episode] for episode in dict.fromkeys([*known, *now]) if episode in now]


def _why_unreadable(source: Source, episode: str, stored: Sequence[Frame], is_read_alike: bool) -> str | None:
    try:
        with as_unreadable():
            if isinstance(source, LabelledSource):
                source.import_into(EpisodeLabels(source.reader.settings.name, episode))
                return None
            recording, indices = source.read(episode), defaultdict(list)
            for frame in stored:
                indices[frame.camera].append(min(frame.frame_index, recording.length - 1))
            if missing := indices.keys() & recording.missing_cameras.keys():
                return recording.missing_cameras[min(missing)]
            # Where cameras are found by listing files, no metadata says that one is missing.
            if is_read_alike and recording.cameras and set(recording.cameras) < indices.keys():
                return f"the camera {min(indices.keys() - set(recording.cameras))} is no longer there"
            for camera in sorted(indices.keys() & set(recording.cameras)):
                for image in source.pictures(episode, camera, [max(indices[camera])]).values():
                    if isinstance(image, Unreadable):
                        return str(image)
            return None if recording.cameras else "it has no camera"
    except Unreadable as error:
        return str(error)


def _why_unlisted(location: str, stored: Sequence[Frame]) -> str | None:
    """A disk that is not mounted leaves an empty folder or a link to nothing. A deleted episode leaves others."""
    for path in () if "://" in location else sorted({Path(location, frame.source_path) for frame in stored}):
        try:
            nearest = next(each for each in (path, *path.parents) if each.exists() or each.is_symlink())
            if not nearest.exists():
                return f"{nearest} is a link to nothing"
            if nearest.is_dir() and next(nearest.glob("[!.]*"), None) is None:
                return f"the folder {nearest} is empty or may not be read"
        except OSError as error:
            return str(error)
    return None


def summary_of(plan: Sequence[PlannedEpisode]) -> list[str]:
    """One sentence for each dataset that has such episodes."""
    by_dataset = defaultdict(list)
    for planned in plan:
        if planned.out_of_reach not in (None, STILL_BEING_WRITTEN):
            by_dataset[planned.dataset].append(planned)
    return [
        f"Dataset {name}: {len(own):,} episodes cannot be read now, and keep their labels (episode {own[0].episode}: "
        f"{own[0].out_of_reach}). If they are gone for good, say so with `skip_episodes` or `cameras`, or "
        "remove the folder that they left empty."
        for name, own in by_dataset.items()
    ]


_TROUBLED = """
SELECT dataset, episode FROM raw.current WHERE stage = ? AND status != 'failed' AND (
    reason IS NOT NULL
    OR written_as IN (SELECT key || commit_id FROM raw.movements WHERE reason = 'unreadable')
)
"""


def void_what_vanished(
    lake: Lake,
    stage: FileStage,
    episodes: Sequence[PlannedEpisode],
    changed_since_scan: Callable[[str, Sequence[PlannedEpisode]], Sequence[PlannedEpisode]],
) -> None:
    """A disk that went away after the scan must not leave "unreadable" under the key of files that are whole."""
    with connect(lake, episodes) as database:
        troubled = set(database.execute(_TROUBLED, [stage.name]).fetchall())
    voids = []
    for dataset in sorted({dataset for dataset, _ in troubled} & stage.sources.keys()):
        own = [each for each in episodes if each.dataset == dataset and each.id in troubled]
        for each in changed_since_scan(dataset, [each for each in own if not each.out_of_reach]):
            voids.append(StageResult(dataset, each.episode, stage.name, each.stage_keys[stage.name], "void"))
    if voids:
        lake.commit({"results": to_rows(voids, StageResult)})
        invalidate_downstream(lake, episodes)
        log(f"Left for the next run, since their files changed while they were read: {len(voids):,} episodes.")
