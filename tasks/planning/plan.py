"""Working out what the lake should hold: each listed episode's fingerprint, and a key for each of its stages."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args, get_type_hints

from groundmill.annotators.decide.corrections import Corrections
from groundmill.annotators.decide.stage import Decide
from groundmill.annotators.import_labels import ImportLabels
from groundmill.annotators.pipeline import annotator_hash, create_stage, pipeline_of
from groundmill.annotators.stage import Stage, StageContext
from groundmill.errors import BadInput, DamagedLake, GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.labels import StageCache
from groundmill.lake.rejections import rejected_objects_by_episode
from groundmill.lake.reviews import follow_images, reviews_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import Guess
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.sources import Source, open_source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.sources.recordings.source import RecordingSource
from groundmill.sources.selection import filter_episodes
from groundmill.tasks.planning.out_of_reach import with_those_out_of_reach
from groundmill.tasks.planning.scan import DatasetScan, dataset_hash
from groundmill.tasks.planning.waves import across_datasets
from groundmill.util.hashing import digest
from groundmill.util.progress import log, progress_bar


class AnnotationJob:
    """A workspace's datasets, models and lake. Making one checks them all, and writes only servers' probes."""

    def __init__(self, workspace: Workspace, *, download: bool = True, despite_absent: bool = False) -> None:
        """With `despite_absent`, a dataset that cannot be read goes in `absent` and keeps its place in the plan."""
        if download and not workspace.datasets:
            raise BadInput(f"The workspace {workspace.folder} lists no dataset: run `groundmill add PATH`.")
        self.workspace, self.settings = workspace, workspace.settings
        self.lake = Lake.of(workspace)
        if download:  # before a server's answers to the probes are stored
            self.lake.check_writer()
        self.sources: dict[str, Source] = {}
        self.absent: dict[str, str] = {}  # each with its reason
        self._despite_absent = despite_absent
        for dataset in workspace.datasets:
            with self._marking_absent_on_error(dataset.name):
                self.sources[dataset.name] = open_source(dataset)
        own_lake = Storage.of(Workspace.open_or_default(workspace.folder))  # `measure` annotates into a scratch one
        context = StageContext(workspace, self.sources, download, own_lake)
        has_recordings = any(isinstance(source, RecordingSource) for source in self.sources.values())
        *earlier, _ = pipeline_of(self.settings)
        self._import, self.decide = ImportLabels.create(context), Decide.create(context)
        self.corrections = Corrections.create(context)
        # Without recordings, no model is fetched.
        self._before_decide = [create_stage(stage, context) for stage in earlier if has_recordings]
        self.stages: list[Stage] = [self._import, self.corrections, *self._before_decide, self.decide]
        if download:  # or the models are not pinned
            self.settings.decide.check_models([str(model) for stage in self.stages for model in stage.models])
        self.plan: list[PlannedEpisode] = []
        self.pilot: set[tuple[str, str]] = set()
        self._replanned: dict[tuple[str, str], PlannedEpisode] = {}

    def pending(self, episodes: Sequence[PlannedEpisode], cache: StageCache) -> list[PlannedEpisode]:
        """Of those that are out of reach, only the last stage is sure to need none of their own files."""
        last = [self.decide.name, self.corrections.name]
        return [
            each for each in episodes if (cache.is_ready(each, last) if each.out_of_reach else cache.stages_to_do(each))
        ]

    @contextmanager
    def _marking_absent_on_error(self, name: str) -> Iterator[None]:
        """A gated repository or an expired token may let a dataset be listed, and refuse its files."""
        try:
            yield
        except (GroundmillError, OSError) as error:
            if isinstance(error, DamagedLake) or not self._despite_absent:
                raise
            self.absent[name] = str(error)
            self.sources.pop(name, None)

    def scan(self, *, hash_new: bool = True, sample: int | None = None) -> None:
        """Makes `plan`. Without `hash_new`, episodes that were never hashed are at most checked for their rows.

        With `sample`, only that many readable episodes are read, which make `pilot`. New ones besides are planned
        unread, and changed ones stay as the lake has them.
        """
        known: dict[str, dict[str, PlannedEpisode]] = defaultdict(dict)
        for planned in self.lake.plan():
            known[planned.dataset][planned.episode] = planned
        scans, plan, self._replanned = {}, [], {}
        for name, source in list(self.sources.items()):
            with self._marking_absent_on_error(name):
                _check_format(source, known[name])
                stages = [self._import] if isinstance(source, LabelledSource) else self._before_decide
                scans[name] = DatasetScan(source, known[name], stages, annotator_hash(self.settings))
        with progress_bar("scan", sum(len(scan.episodes) for scan in scans.values()), "episode") as bar:
            for name, scan in scans.items():
                with self._marking_absent_on_error(name):
                    for episode in scan.episodes:
                        scan.add(episode, "listing" if sample else "content" if hash_new else "rows")
                        bar.update()
        self.pilot = self._draw_pilot(scans, sample) if sample else set()
        for name, scan in scans.items():
            with self._marking_absent_on_error(name):
                if name not in self.absent:
                    plan += with_those_out_of_reach(self.lake, scan.source, known[name], scan.checked(self.lake))
        plan += [replace(each, out_of_reach=why) for name, why in self.absent.items() for each in known[name].values()]
        places = {dataset.name: place for place, dataset in enumerate(self.settings.datasets)}
        plan.sort(key=lambda each: places[each.dataset])
        self.plan = with_decide_keys(plan, self.lake, self.decide, self.corrections)

    def _draw_pilot(self, scans: Mapping[str, DatasetScan], size: int) -> set[tuple[str, str]]:
        """The same episodes each time. One that turns out to be unreadable gives its place to the next."""
        present = [each for scan in scans.values() for each in scan.planned.values() if scan.is_present(each.episode)]
        pilot: set[tuple[str, str]] = set()
        with progress_bar("read the pilot", min(size, len(present)), "episode") as bar:
            for name, episode in (each.id for each in across_datasets(present)):
                with self._marking_absent_on_error(name):
                    if len(pilot) < size and name not in self.absent and not scans[name].add(episode).unreadable:
                        pilot.add((name, episode))
                        bar.update()
        return pilot

    def changed_since_scan(self, dataset: str, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
        settings = self.sources[dataset].reader.settings
        try:  # again, since a reader may keep what it has listed
            source, settings_hash = open_source(settings), dataset_hash(settings)
            listed = set(source.episodes()) & {each.episode for each in episodes}
            now = {episode: digest(source.signature(episode), settings_hash) for episode in listed}
            return [each for each in episodes if now.get(each.episode) != each.signature]
        except (GroundmillError, OSError):
            return episodes

    def follow_reviews(self, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
        """`episodes` as they are planned once reviews have moved to the frames that show their images."""
        if follow_images(self.lake, self.plan):
            self.plan = with_decide_keys(self.plan, self.lake, self.decide, self.corrections)
            self._replanned = {each.id: each for each in self.plan}
        return [self._replanned.get(each.id, each) for each in episodes]


def stored_plan(lake: Lake, settings: Settings) -> list[PlannedEpisode]:
    """The lake's plan for the episodes still listed, under today's `decide` settings. Opens no dataset or model."""
    everything, plan = lake.plan(), []
    for dataset in settings.datasets:
        stored = {planned.episode: planned for planned in everything if planned.dataset == dataset.name}
        if not stored:
            log(f"Dataset {dataset.name} has not been annotated, and is left out.")
        if {planned.dataset_settings for planned in stored.values()} - {None, dataset_hash(dataset)}:
            raise BadInput(f"The settings of dataset {dataset.name} have changed: run `groundmill annotate` first.")
        readable = {episode for episode, planned in stored.items() if not planned.unreadable}
        plan += [stored[episode] for episode in filter_episodes(stored, dataset, readable.__contains__)]
    if {each.annotator_settings for each in plan if each.is_recording} - {None, annotator_hash(settings)}:
        log("The lake was last annotated with other keyframe or model settings than today's, and is used as it is.")
    return with_decide_keys(_doubting_old_recordings(plan), lake, Decide(settings), Corrections(settings))


def _doubting_old_recordings(plan: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    """A plan that records no format is from before guesses were recorded, so any of them may have been made."""
    if not (old := {each.dataset for each in plan if each.is_recording and not each.format}):
        return list(plan)
    log(
        f"Until `groundmill annotate` has recorded what is guessed about {', '.join(sorted(old))}, "
        "no question is asked that could rest on a guess."
    )
    guesses = tuple(map(Guess, get_args(get_type_hints(Guess)["about"])))
    return [replace(each, guesses=guesses) if each.dataset in old else each for each in plan]


def with_decide_keys(
    plan: Sequence[PlannedEpisode], lake: Lake, decide: Decide, corrections: Corrections
) -> list[PlannedEpisode]:
    """The last key is made apart from the others: it follows reviews, and needs no dataset or model to be opened."""
    decide.reviews = corrections.reviews = reviews_by_episode(lake)
    decide.rejections = corrections.rejections = rejected_objects_by_episode(lake)
    key_function, keyed = functools.cache(decide.key_function), []
    for planned in plan:
        keys = dict(planned.stage_keys)
        if planned.is_recording:
            keys.pop(decide.name, None)
            keys[decide.name] = key_function(planned.dataset)([*keys.values()][-1], planned.episode)
        elif imported := keys.get(ImportLabels.name):
            keys.pop(corrections.name, None)
            if key := corrections.key_of(planned.dataset, planned.episode, imported):
                keys[corrections.name] = key
        keyed.append(replace(planned, stage_keys=keys))
    return keyed


def _check_format(source: Source, known: Mapping[str, PlannedEpisode]) -> None:
    """Without its metadata a dataset passes for plain files, in which none of its episodes would be found."""
    dataset, before = source.reader.settings, next((each for each in known.values() if each.format), None)
    if dataset.format or not (before and before.format):
        return
    is_read_alike = (before.location, before.dataset_settings) == (source.location, dataset_hash(dataset))
    if is_read_alike and before.format.partition("-")[0] != source.format.partition("-")[0]:  # whatever the version
        raise BadInput(
            f"Dataset {dataset.name} was read as {before.format}, and now looks like {source.format}. Restore its "
            "missing files, or name its new `format` in its settings."
        )
