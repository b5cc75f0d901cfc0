"""Working out what the lake should hold: each listed episode's fingerprint, and a key for each of its stages."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from typing import get_args, get_type_hints

from groundmill.annotators.stage_specs import check_reachable, stage_spec
from groundmill.errors import BadInput, DamagedLake, GroundmillError, Unreadable
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.reviewed_images import follow_images
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import Guess
from groundmill.settings.profiles import ANNOTATOR_STAGES
from groundmill.settings.schema import DatasetSettings, Settings
from groundmill.settings.workspace import Workspace
from groundmill.sources import Source, open_source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.sources.recordings.source import RecordingSource
from groundmill.sources.selection import filter_episodes
from groundmill.tasks.keys import annotator_hash, decide_identity, stage_keys
from groundmill.tasks.planning.out_of_reach import with_those_out_of_reach
from groundmill.util.hashing import digest
from groundmill.util.progress import log, progress_bar

_CHOOSING_SETTINGS = {
    "name",
    "path",
    "max_episodes",
    "episodes",
    "skip_episodes",
    "licence",
    "domain",
    "rename",
    "block",
}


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
            with self._costing_one_dataset(dataset.name):
                self.sources[dataset.name] = open_source(dataset)
        needs_models = any(isinstance(source, RecordingSource) for source in self.sources.values())
        own_lake = Storage.of(Workspace.open_or_default(workspace.folder))  # `measure` annotates into a scratch one
        self.specs = {
            stage: stage_spec(workspace, stage, download=download, lake=own_lake)
            for stage in ANNOTATOR_STAGES
            if needs_models
        }
        if download:  # or the models are not pinned
            self.settings.decide.check_models([str(model) for spec in self.specs.values() for model in spec.models])
        self.plan: list[PlannedEpisode] = []
        self._replanned: dict[tuple[str, str], PlannedEpisode] = {}

    def check_servers(self, stages: Sequence[str] = ANNOTATOR_STAGES) -> None:
        for stage in stages:
            if stage in self.specs:
                check_reachable(self.specs[stage])

    @contextmanager
    def _costing_one_dataset(self, name: str) -> Iterator[None]:
        """A gated repository or an expired token may let a dataset be listed, and refuse its files."""
        try:
            yield
        except (GroundmillError, OSError) as error:
            if isinstance(error, DamagedLake) or not self._despite_absent:
                raise
            self.absent[name] = str(error)
            self.sources.pop(name, None)

    def scan(self, *, hash_new: bool = True) -> None:
        """Makes `plan`. Without `hash_new`, episodes that the lake has never seen are only checked for their rows."""
        known: dict[str, dict[str, PlannedEpisode]] = defaultdict(dict)
        for planned in self.lake.plan():
            known[planned.dataset][planned.episode] = planned
        listed, plan, self._replanned = {}, [], {}
        for name, source in list(self.sources.items()):
            with self._costing_one_dataset(name):
                _check_format(source, known[name])
                listed[name] = source.episodes()
        with progress_bar("scan", sum(map(len, listed.values())), "episode") as bar:
            for name, episodes in listed.items():
                with self._costing_one_dataset(name):
                    scanned = list(self._scan_dataset(name, episodes, known[name], hash_new, bar.update))
                    plan += with_those_out_of_reach(self.lake, self.sources[name], known[name], scanned)
        plan += [replace(each, out_of_reach=why) for name, why in self.absent.items() for each in known[name].values()]
        places = {dataset.name: place for place, dataset in enumerate(self.settings.datasets)}
        self.plan = with_decide_keys(sorted(plan, key=lambda each: places[each.dataset]), self.lake, self.settings)

    def _scan_dataset(
        self,
        name: str,
        episodes: Sequence[str],
        known: Mapping[str, PlannedEpisode],
        hash_new: bool,
        advance: Callable[[], object],
    ) -> Iterator[PlannedEpisode]:
        source, annotators = self.sources[name], annotator_hash(self.settings)
        dataset_hash, keys_of = _dataset_hash(source.reader.settings), stage_keys(source, self.specs, self.settings)
        for episode in episodes:
            planned = _describe(name, dataset_hash, source, episode, known.get(episode), hash_new)
            yield replace(
                planned,
                stage_keys={} if planned.unreadable else dict(keys_of(planned)),
                dataset_settings=dataset_hash,
                annotator_settings=annotators,
                format=source.format,
                guesses=source.guesses,
            )
            advance()

    def changed_since_scan(self, dataset: str, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
        settings = self.sources[dataset].reader.settings
        try:  # again, since a reader may keep what it has listed
            source, dataset_hash = open_source(settings), _dataset_hash(settings)
            listed = set(source.episodes())
            return [
                each
                for each in episodes
                if each.episode not in listed or digest(source.signature(each.episode), dataset_hash) != each.signature
            ]
        except (GroundmillError, OSError):
            return episodes

    def follow_reviews(self, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
        """`episodes` as they are planned once reviews have moved to the frames that show their images."""
        if follow_images(self.lake, self.plan):
            self.plan = with_decide_keys(self.plan, self.lake, self.settings)
            self._replanned = {(each.dataset, each.episode): each for each in self.plan}
        return [self._replanned.get((each.dataset, each.episode), each) for each in episodes]


def stored_plan(lake: Lake, settings: Settings) -> list[PlannedEpisode]:
    """The lake's plan for the episodes still listed, under today's `decide` settings. Opens no dataset or model."""
    everything, plan = lake.plan(), []
    for dataset in settings.datasets:
        stored = {planned.episode: planned for planned in everything if planned.dataset == dataset.name}
        if not stored:
            log(f"Dataset {dataset.name} has not been annotated, and is left out.")
        if {planned.dataset_settings for planned in stored.values()} - {None, _dataset_hash(dataset)}:
            raise BadInput(f"The settings of dataset {dataset.name} have changed: run `groundmill annotate` first.")
        readable = {episode for episode, planned in stored.items() if not planned.unreadable}
        plan += [stored[episode] for episode in filter_episodes(stored, dataset, readable.__contains__)]
    if {each.annotator_settings for each in plan if "verify" in each.stage_keys} - {None, annotator_hash(settings)}:
        log("The lake was last annotated with other keyframe or model settings than today's, and is used as it is.")
    return with_decide_keys(_doubting_old_recordings(plan), lake, settings)


def _doubting_old_recordings(plan: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    """A plan that records no format is from before guesses were recorded, so any of them may have been made."""
    if not (old := {each.dataset for each in plan if "keyframes" in each.stage_keys and not each.format}):
        return list(plan)
    log(
        f"Until `groundmill annotate` has recorded what is guessed about {', '.join(sorted(old))}, "
        "no question is asked that could rest on a guess."
    )
    guesses = tuple(map(Guess, get_args(get_type_hints(Guess)["about"])))
    return [replace(each, guesses=guesses) if each.dataset in old else each for each in plan]


def with_decide_keys(plan: Sequence[PlannedEpisode], lake: Lake, settings: Settings) -> list[PlannedEpisode]:
    deciding = {dataset.name: decide_identity(settings.decide_for(dataset.name)) for dataset in settings.datasets}
    reviews, keyed = reviews_by_episode(lake), []
    for planned in plan:
        keys = planned.stage_keys
        # A lake from before the witness stage is decided without it.
        if before := keys.get("witness") or keys.get("verify"):
            verdicts = [astuple(review) for review in reviews.get((planned.dataset, planned.episode), ())]
            keys = keys | {"decide": digest(deciding[planned.dataset], verdicts, before)}
        keyed.append(replace(planned, stage_keys=keys))
    return keyed


def _check_format(source: Source, known: Mapping[str, PlannedEpisode]) -> None:
    """Without its metadata a dataset passes for plain files, in which none of its episodes would be found."""
    dataset, before = source.reader.settings, next((each for each in known.values() if each.format), None)
    if (
        before
        and before.format
        and (before.location, before.dataset_settings) == (source.location, _dataset_hash(dataset))
    ):
        is_same = before.format.partition("-")[0] == source.format.partition("-")[0]  # whatever the version
        if not (is_same or dataset.format):
            raise BadInput(
                f"Dataset {dataset.name} was read as {before.format}, and now looks like {source.format}. Restore its "
                "missing files, or name its new `format` in its settings."
            )


def _dataset_hash(dataset: DatasetSettings) -> str:
    """Of the settings that change what is read from the same files."""
    return digest(dataset.model_dump(mode="json", exclude_defaults=True, exclude=_CHOOSING_SETTINGS))


def _describe(
    dataset: str, dataset_hash: str, source: Source, episode: str, known: PlannedEpisode | None, hash_new: bool
) -> PlannedEpisode:
    hashed = hash_new or known is not None
    signature = digest(source.signature(episode), dataset_hash) if hashed else ""
    if known and known.signature == signature and not known.unreadable:
        return replace(known, location=source.location, out_of_reach=None)
    planned = PlannedEpisode(dataset, episode, source.location, signature, None, None, None, None, {})
    try:
        if isinstance(source, LabelledSource):
            instruction, length = source.instruction(episode), source.length(episode)
        else:
            recording = source.read(episode)
            instruction, length = recording.instruction, recording.length
        fingerprint = source.fingerprint(episode) if hashed else None
    except Unreadable as error:
        return replace(planned, unreadable=str(error))
    return replace(planned, fingerprint=fingerprint, instruction=instruction, length=length)
