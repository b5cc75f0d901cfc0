"""A LeRobot dataset's boxes, masks and tracks, from the lake, as two tables under LeRobot's own keys."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq

from groundmill.errors import BadInput, Unreadable
from groundmill.lake.arrow import schema_of, to_table
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import EpisodeLabels, Rle
from groundmill.release.export.destination import check_replaceable, replacing
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.recordings.lerobot.dataset import LeRobotDataset
from groundmill.sources.recordings.lerobot.metadata import INFO_FILE
from groundmill.util.hashing import digest
from groundmill.util.progress import log, progress_bar

EPISODES_PER_ROW_GROUP = 256


@dataclass(frozen=True)
class _Keyed:
    episode_index: int
    frame_index: int
    camera: str  # the feature's name


@dataclass(frozen=True)
class FrameRow(_Keyed):
    """A frame that was looked at, whether or not anything was found in it."""

    width: int
    height: int
    reason: str
    frame_id: str
    video_time_s: float | None  # from the episode's start; None where the dataset stores images
    matches_timestamp: bool  # so that LeRobot decodes the image that was labelled


@dataclass(frozen=True)
class ObjectRow(_Keyed):
    label: str | None
    kind: str
    x1: float
    y1: float
    x2: float
    y2: float
    mask: Rle | None
    track_id: str | None
    role: str | None
    score: float
    origin: str
    object_id: str


_TABLES = {"frames": FrameRow, "objects": ObjectRow}


def export_labels(
    dataset: DatasetSettings,
    results: StageCache,
    plan: Sequence[PlannedEpisode],
    rejected_frame_ids: Collection[str],
    out: Path,
) -> dict[str, int]:
    """Returns the number of rows in each table."""
    if not isinstance(reader := (source := open_source(dataset)).reader, LeRobotDataset):
        raise BadInput(f"{dataset.name} is read as {source.format}, not LeRobot. `groundmill sql` has its objects.")
    out = out.expanduser().resolve()
    if root := next((each for each in (out, *out.parents) if (each / INFO_FILE).is_file()), None):
        raise BadInput(f"{out} is in the dataset at {root}, and groundmill never writes there. Give another --out.")
    check_replaceable(out)
    episodes = [each for each in plan if each.dataset == dataset.name and not each.unreadable]
    if not (finished := [each for each in episodes if results.is_finished(each)]):
        raise BadInput(f"No episode of {dataset.name} has been annotated: run `groundmill annotate`.")
    _check_unchanged(reader, finished)
    if waiting := len(episodes) - len(finished):
        log(f"Episodes left out as pending or failed: {waiting:,}.")
    counts = Counter(dict.fromkeys(_TABLES, 0))
    off_time = 0
    all_labels = results.read(finished, ("frames", "objects", "tracks", "roles"), images=False)
    with (
        replacing(out, {"dataset": dataset.name, "format": "lerobot"}) as draft,
        pq.ParquetWriter(draft / "frames.parquet", schema_of(FrameRow), compression="zstd") as frames_file,
        pq.ParquetWriter(draft / "objects.parquet", schema_of(ObjectRow), compression="zstd") as objects_file,
        progress_bar("export", len(finished), "episode") as bar,
    ):
        while group := list(islice(all_labels, EPISODES_PER_ROW_GROUP)):
            rows = [row for labels in group for row in _rows(labels, reader, rejected_frame_ids)]
            for (name, row_type), file in zip(_TABLES.items(), (frames_file, objects_file), strict=True):
                file.write_table(table := to_table([row for row in rows if isinstance(row, row_type)], row_type))
                counts[name] += len(table)
            off_time += sum(not row.matches_timestamp for row in rows if isinstance(row, FrameRow))
            bar.update(len(group))
    if off_time:
        log(
            f"Warning: in {off_time:,} of {counts['frames']:,} frames the dataset's `timestamp` is not the time of the "
            "row's image, so LeRobot would decode another or fail. Mend it, or decode at `video_time_s`."
        )
    return dict(counts)


def _check_unchanged(reader: LeRobotDataset, episodes: Sequence[PlannedEpisode]) -> None:
    """LeRobot numbers episodes anew when one is deleted, and the labels would then join the wrong ones."""
    listed = set(reader.episodes())
    for each in episodes:
        try:
            is_same = each.episode in listed and (
                digest(reader.signature(each.episode), each.dataset_settings) == each.signature
                or reader.fingerprint(each.episode) == each.fingerprint
            )
        except Unreadable:
            is_same = False
        if not is_same:
            raise BadInput(
                f"Episode {each.episode} of {each.dataset} has changed or gone since it was annotated: "
                "run `groundmill annotate`."
            )


def _rows(labels: EpisodeLabels, reader: LeRobotDataset, rejected: Collection[str]) -> Iterator[FrameRow | ObjectRow]:
    tracks = {each.object_id: each.track_id for each in labels.tracks}
    roles = {each.object_id: each.role for each in labels.roles}
    for frame in _frame_rows(labels, reader):
        if frame.frame_id in rejected:
            continue
        yield frame
        key = frame.episode_index, frame.frame_index, frame.camera
        for each in (each for each in labels.objects if each.kept and each.frame_id == frame.frame_id):
            yield ObjectRow(
                *key,
                each.label,
                each.kind,
                *each.box,
                mask=each.mask,
                track_id=tracks.get(each.object_id),
                role=roles.get(each.object_id),
                score=each.score,
                origin=each.origin,
                object_id=each.object_id,
            )


def _frame_rows(labels: EpisodeLabels, reader: LeRobotDataset) -> Iterator[FrameRow]:
    """The lake counts an episode's rows from 0, and a trimmed episode's own `frame_index` does not."""
    frame_indices = reader.stated_frame_indices(episode := labels.episode)
    for camera, frames in labels.frames_by_camera().items():
        if not reader.is_where_listed(episode, camera):
            log(f"Episode {episode}, {camera}, is left out: by its metadata, LeRobot would decode other video.")
            continue
        times_s = reader.video_times_s(episode, camera, [each.frame_index for each in frames])
        for each, (time_s, matches) in zip(frames, times_s, strict=True):
            key = int(episode), frame_indices[each.frame_index], camera
            yield FrameRow(*key, each.width, each.height, each.reason, each.frame_id, time_s, matches)
