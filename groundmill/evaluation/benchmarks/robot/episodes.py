"""Which episodes are held out, keeping them out of later releases, and finding the earlier ones that have them."""

import functools
import glob
import math
import re
from collections.abc import Sequence

import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.errors import BadInput
from groundmill.lake.files import Storage
from groundmill.lake.labels import StageCache
from groundmill.lake.releases import latest_releases, stored_shards, versions_of
from groundmill.lake.tables import PlannedEpisode
from groundmill.release.exclusion.loading import hash_benchmark
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import SETTINGS_FILE, Workspace
from groundmill.settings.yaml_files import read_yaml, write_yaml
from groundmill.sources.selection import filter_episodes
from groundmill.util.hashing import digest


def named_episodes(
    dataset: DatasetSettings, own: Sequence[PlannedEpisode], ids: str, results: StageCache
) -> list[PlannedEpisode]:
    """`ids` are ids, ranges or patterns, as in the `episodes` setting, with commas between them."""
    listed, chosen = [planned.episode for planned in own], set()
    for pattern in [ids] if ids in listed else (each.strip() for each in ids.split(",")):
        matched = [pattern] if pattern in listed else filter_episodes(listed, _only(dataset, [pattern]), lambda _: True)
        if not matched:
            raise BadInput(
                f"Dataset {dataset.name} has no episode {pattern!r} in the lake. Its ids look like {listed[0]!r}."
            )
        chosen.update(matched)
    named = [planned for planned in own if planned.episode in chosen]
    if unfinished := [planned.episode for planned in named if not results.is_finished(planned)]:
        raise BadInput(f"Episode {unfinished[0]} of dataset {dataset.name} is not finished: see `groundmill status`.")
    return named


def drawn_episodes(own: Sequence[PlannedEpisode], share: float) -> list[PlannedEpisode]:
    """At least one. The draw is not the validation split's, or it would take that whole split away."""
    ranked = sorted(own, key=lambda planned: digest("hold-out", planned.dataset, planned.episode))
    chosen = {planned.episode for planned in ranked[: math.ceil(round(share * len(own), 6))]}
    return [planned for planned in own if planned.episode in chosen]


def _only(dataset: DatasetSettings, patterns: Sequence[str]) -> DatasetSettings:
    return dataset.model_copy(update={"episodes": tuple(patterns), "skip_episodes": None, "max_episodes": None})


def _pattern_for(episode: str) -> str:
    """As they stand, `3-5` is a range, `a[1]` a pattern, and a space is trimmed."""
    is_misread = re.fullmatch(r"\d+ *- *\d+", episode) or episode != episode.strip()
    bracketed = "".join(each if each in "!^]" else f"[{each}]" for each in episode)
    return bracketed if is_misread else glob.escape(episode)


def exclusions(workspace: Workspace, name: str, episodes: dict[str, list[str]]) -> list[DatasetSettings]:
    """The entries that `benchmarks` still lacks, each checked to cover those episodes and no other."""
    listed, entries = {each.name: each for each in workspace.settings.benchmarks}, []
    for dataset in (each for each in workspace.settings.datasets if each.name in episodes):
        own = episodes[dataset.name]
        entry = _only(dataset, [_pattern_for(episode) for episode in own])
        entry = entry.model_copy(update={"name": f"{name}-{dataset.name}"})
        if listed.get(entry.name, entry) != entry:
            raise BadInput(f"{SETTINGS_FILE} lists other episodes as the benchmark {entry.name}: choose another name.")
        hashed = hash_benchmark(entry.model_copy(update={"path": workspace.resolve(entry.path)}))
        if differing := {episode for _, episode in hashed.episodes} ^ set(own):
            raise BadInput(
                f"Episode {min(differing)!r} of dataset {dataset.name} cannot be told apart from those held out by its "
                "id: hold it out too."
            )
        entries += [] if entry.name in listed else [entry]
    return entries


def list_as_benchmarks(workspace: Workspace, entries: Sequence[DatasetSettings]) -> None:
    """Not through `add_dataset`, which lists a path only once: one dataset may give several benchmarks."""
    if entries:
        content = read_yaml(workspace.folder / SETTINGS_FILE, keep_comments=True)
        content["benchmarks"] = content.get("benchmarks") or []
        content["benchmarks"].extend(each.model_dump(mode="json", exclude_defaults=True) for each in entries)
        write_yaml(workspace.folder / SETTINGS_FILE, content)


def releases_trained_on(storage: Storage, episodes: Sequence[PlannedEpisode]) -> dict[str, int]:
    """For every published version with training samples about them, how many. A renamed dataset's count too."""
    by_id = {(planned.dataset, planned.episode): planned for planned in episodes}
    by_fingerprint = {planned.fingerprint: planned for planned in episodes if planned.fingerprint}
    counts = {}
    for release in (each for name in latest_releases(storage) for each in versions_of(storage, name)):
        seen = set()
        shards = (stored_shards(storage, release, kind) for kind in ("samples", "scenes"))
        read = functools.partial(pq.read_table, partitioning=None, filesystem=storage.filesystem)
        for samples, scenes in zip(*shards, strict=False):
            stored = pq.read_schema(scenes, filesystem=storage.filesystem).names
            # Format 1 has no fingerprints.
            columns = sorted({"scene_id", "dataset", "episode", "fingerprint"} & set(stored))
            held = {}
            for row in read(scenes, columns=columns).to_pylist():
                if planned := by_id.get((row["dataset"], row["episode"])) or by_fingerprint.get(row.get("fingerprint")):
                    held[row["scene_id"]] = (planned.dataset, planned.episode)
            if held:
                wanted = (pc.field("split") == "train") & pc.field("scene_id").isin(set(held))
                trained = read(samples, columns=["scene_id"], filters=wanted)
                seen |= {held[scene_id] for scene_id in trained["scene_id"].to_pylist()}
        if seen:
            counts["@".join(release.split("/")[1:])] = len(seen)
    return counts
