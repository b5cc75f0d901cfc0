"""Whether a published release trains on a benchmark's images, as one that was built before it was listed may."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import perceptual_hash
from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.records.labels import Frame, Scene
from groundmill.release.benchmark_names import HELD_OUT
from groundmill.release.exclusion.findings import Findings, open_cache
from groundmill.release.exclusion.loading import load_benchmarks
from groundmill.release.exclusion.matching import Benchmarks
from groundmill.release.exclusion.scored_on import scored_release
from groundmill.release.manifest import read_manifest
from groundmill.release.select.duplicates import HeldOutImages, validation_images
from groundmill.release.shards import first_sightings, read_shard, shard_numbers
from groundmill.settings.workspace import Workspace
from groundmill.util.progress import with_progress


def releases_at_hand(workspace: Workspace, titles: Iterable[str]) -> dict[str, Path]:
    """Those of these `NAME@VERSION`s that the lake has."""
    found = {}
    for title in titles:
        with suppress(BadInput):
            found[title] = find_release(Storage.of(workspace), title)
    return found


def benchmarks_trained_on(workspace: Workspace, release_folders: Iterable[Path]) -> list[str]:
    """A sentence for each release and each of the workspace's benchmarks whose images it trains on."""
    if not (release_folders := list(release_folders)):
        return []
    listed, held_out_of = load_benchmarks(workspace), scored_release(workspace)
    sentences = []
    for folder in release_folders:
        manifest = read_manifest(folder)
        for name, count in sorted(Counter(_seen(folder, manifest.version, listed, held_out_of)).items()):
            sentences.append(f"Release {manifest.title} trains on {count:,} of the images of the benchmark {name}.")
    return sentences


def _seen(folder: Path, version: str, listed: Benchmarks, held_out_of: Path | None) -> list[str]:
    """A benchmark's name for each training image that is one's. What the release's audit checked is passed over."""
    unchecked = listed.without(Benchmarks.read(folder))
    if (held_out_version := held_out_of and read_manifest(held_out_of).version) == version:
        held_out_of = None
    if not (unchecked.checked() or held_out_of):
        return []

    def search() -> Findings:
        held_out, names = HeldOutImages(validation_images(held_out_of) if held_out_of else ()), []
        for scene, frame in _training_frames(folder):
            phash = perceptual_hash(shared_image(frame.image))
            name = unchecked.match_episode("", scene.episode, scene.fingerprint) or unchecked.match_frame(frame, phash)
            if source := scene.augmentation:
                name = name or unchecked.match_frame(frame, source.source_phash)
            if name or held_out.same_as(frame, phash) or (source and held_out.has_episode_of(scene)):
                names.append(name or HELD_OUT)
        return Findings(ids=names)

    with open_cache() as cache:
        return cache.get(["release", version, unchecked.digest(), held_out_version], None, search).ids


def _training_frames(folder: Path) -> Iterator[tuple[Scene, Frame]]:
    for number in with_progress(shard_numbers(folder), "compare with benchmarks", "shard"):
        shard = read_shard(folder, number)
        shown = {frame_id for turn in shard.samples if turn.split == "train" for frame_id in turn.frame_ids}
        images = {each.frame_id: each.image for each in shard.images}
        for scene, frame in first_sightings(shard.scenes):
            if frame.frame_id in shown:
                yield scene, replace(frame, image=images[frame.frame_id])
