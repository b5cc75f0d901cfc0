"""From the benchmarks that a workspace lists to their hashes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.release.exclusion.files import TABLE_SUFFIXES, read_episode, read_file, read_video
from groundmill.release.exclusion.findings import Cache, Findings, open_cache
from groundmill.release.exclusion.ids import ANY_IMAGE_SUFFIXES, without_frame_numbers
from groundmill.release.exclusion.matching import BenchmarkHashes, Benchmarks, recognise
from groundmill.release.exclusion.scored_on import scored_benchmarks
from groundmill.release.exclusion.window_hashes import without_repeats
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import SETTINGS_FILE, Workspace
from groundmill.sources import open_source
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.locations import open_files
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.source import RecordingSource
from groundmill.util.progress import log, with_progress

_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class HashedBenchmark:
    hashes: BenchmarkHashes
    episodes: list[tuple[str, str]]  # location and episode
    masks_and_blanks: int
    unreadable: list[str]  # why, for each


def load_benchmarks(workspace: Workspace) -> Benchmarks:
    """Those listed to be excluded, and those that models are scored on. One that cannot be read whole is refused."""
    hashed = []
    sections = {"benchmarks": workspace.benchmarks, "evaluation.benchmarks": scored_benchmarks(workspace)}
    for section, benchmark in ((section, each) for section, listed in sections.items() for each in listed):
        try:
            hashed.append(found := _hashed(benchmark))
            if found.unreadable:
                raise BadInput(f"{_unreadable(found)}\nMend those files, or move them out of {benchmark.path}.")
            # A question file may well be of words alone.
            if section == "benchmarks" and not (found.hashes.pictures or found.hashes.ids or found.episodes):
                raise BadInput(f"{benchmark.path} holds no image, and no id of one.")
        except BadInput as error:
            raise BadInput(
                f"Benchmark {benchmark.name} cannot be kept out of the release: {error} "
                f"Its entry is under `{section}` in {SETTINGS_FILE}."
            ) from error
    episodes = {key: each.hashes.name for each in hashed for key in each.episodes}
    return Benchmarks([each.hashes for each in hashed], episodes)


def hash_benchmark(settings: DatasetSettings) -> HashedBenchmark:
    """For a benchmark that is being listed: it says what would stop a release."""
    found = _hashed(settings)
    if found.unreadable:
        log(f"Warning: no release is built until all of benchmark {settings.name} can be read. {_unreadable(found)}")
    if not found.hashes.pictures:
        left = "only ids are matched" if found.hashes.ids else "it keeps no copy out"
        log(f"Warning: benchmark {settings.name} holds no image, so {left}. Add its images too.")
    return found


def _unreadable(found: HashedBenchmark) -> str:
    shown = list(dict.fromkeys(found.unreadable))[:_PROBLEMS_SHOWN]
    return "\n  ".join([f"Unreadable, {len(found.unreadable):,} in all:", *shown])


def _hashed(settings: DatasetSettings) -> HashedBenchmark:
    """Hashes what the cache lacks."""
    files = open_files(settings.path)
    if not files.find():
        raise BadInput(f"{settings.path} holds no file.")
    is_narrowed = settings.episodes is not None or settings.skip_episodes is not None
    source = _source_of(settings, required=is_narrowed or bool(settings.format or settings.layout))
    episodes = source.episodes() if source else []
    with open_cache() as cache:
        if source and not source.reader.reads_image_files:
            recorded = _read_episodes(source, episodes, cache)
            paths = [] if is_narrowed else _beside_recordings(source, recorded)
        else:
            recorded = []
            stills = _image_paths(source, episodes) if source and (is_narrowed or files.chosen) else []
            paths = stills if is_narrowed else [*files.find(), *stills]
        by_path = _read_files(files, paths, cache)
        if files.chosen in by_path:
            named = _named_images(files, by_path[files.chosen].paths)
            by_path |= _read_files(files, (path for path in named if path not in by_path), cache)
    hashes = _combine(settings, files, recorded, by_path)
    parts = [*recorded, *by_path.values()]
    unreadable = [problem for part in parts for problem in part.unreadable]
    masks_and_blanks = sum(part.masks_and_blanks for part in parts)
    return HashedBenchmark(hashes, [(files.location, episode) for episode in episodes], masks_and_blanks, unreadable)


def _source_of(settings: DatasetSettings, *, required: bool) -> RecordingSource | None:
    """Most benchmarks are in no format that a reader knows, and are then searched file by file."""
    try:
        with as_unreadable():
            source = open_source(settings.model_copy(update={"ignore_labels": True, "max_episodes": None}))
    except (BadInput, Unreadable) as error:
        if required:
            raise BadInput(str(error)) from error
        return None
    return source if isinstance(source, RecordingSource) else None


def _read_episodes(source: RecordingSource, episodes: Sequence[str], cache: Cache) -> list[Findings]:
    shaping = source.reader.settings.model_dump(mode="json", exclude={"name", "episodes", "skip_episodes", "licence"})
    found = []
    for episode in with_progress(episodes, "hash benchmark", "episode"):
        state = [source.signature(episode), source.identity, shaping]
        found.append(cache.get([source.location, "episode", episode], state, partial(read_episode, source, episode)))
    return found


def _read_files(files: DatasetFiles, paths: Iterable[str], cache: Cache) -> dict[str, Findings]:
    found = {}
    for path in with_progress(dict.fromkeys(paths), "hash benchmark", "file"):
        read = read_video if path.lower().endswith(VIDEO_SUFFIXES) else read_file
        found[path] = cache.get([files.location, "file", path], files.stat(path), partial(read, files, path))
    return found


def _beside_recordings(source: RecordingSource, recorded: Sequence[Findings]) -> list[str]:
    """The files that may hold images which the reader did not give."""
    files, covered = source.reader.files, {path for part in recorded for path in part.paths}
    if source.reader.ignores_other_files:
        return [path for path in files.find() if path not in covered]
    # A table of questions can be mistaken for a recording, of which a guessed layout reads only a part.
    tables = files.find(*TABLE_SUFFIXES, ".zip") if source.reader.drafted_settings else []
    return [*tables, *(path for path in files.find(*ANY_IMAGE_SUFFIXES, *VIDEO_SUFFIXES) if path not in covered)]


def _image_paths(source: RecordingSource, episodes: Sequence[str]) -> list[str]:
    paths = []
    for episode in episodes:
        with suppress(Unreadable), as_unreadable():  # a row whose image is absent counts by its id
            raw = source.reader.read(episode)
            frames = range(len(raw.timestamps_s))
            paths += [source.picture_path(episode, camera, index) for camera in raw.cameras for index in frames]
    return paths


def _named_images(files: DatasetFiles, names: Sequence[str]) -> list[str]:
    """Where the user gave one table, the images and videos near it that it names."""
    wanted = {re.sub(r"^(\.*/)+", "", unicodedata.normalize("NFC", name).replace("\\", "/")) for name in names}
    # A path from its author's machine ends like the image's own, and a bare name is how the image's own ends.
    tails = {tail for name in wanted for tail in _tails(name)}
    near = files.find(*ANY_IMAGE_SUFFIXES, *VIDEO_SUFFIXES, beside_chosen=True) if wanted else []
    return [path for path in near if path in tails or not wanted.isdisjoint(_tails(path))]


def _tails(path: str) -> list[str]:
    parts = unicodedata.normalize("NFC", path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _combine(
    settings: DatasetSettings, files: DatasetFiles, recorded: Sequence[Findings], by_path: dict[str, Findings]
) -> BenchmarkHashes:
    parts = [*recorded, *by_path.values()]
    frames = [image[0] for part in recorded for image in part.pictures]
    counted = set(frames)
    others = sum(image[0] not in counted for part in by_path.values() for image in part.pictures)
    with_images = {path for path, part in by_path.items() if part.pictures}
    with_images |= {path for part in recorded if part.pictures for path in part.paths}
    hashes = {each for part in parts for image in part.pictures for each in image}
    windows = {each for part in parts for each in without_repeats(map(bytes.fromhex, part.windows))}
    return BenchmarkHashes(
        name=settings.name,
        known_as=recognise(settings.name, settings.path, files.find(), with_images),
        pictures=len(frames) + others,
        unreadable=sum(len(part.unreadable) for part in parts),
        perceptual_hashes=bytes.fromhex("".join(sorted(hashes))),
        sha256s=tuple(sorted({each for part in parts for each in part.sha256s})),
        ids=tuple(sorted(without_frame_numbers({each for part in parts for each in part.ids}))),
        fingerprints=tuple(sorted({each for part in parts for each in part.fingerprints})),
        window_hashes=b"".join(sorted(windows)),
    )
