"""Working out what the lake should hold: each listed episode's fingerprint, and a key for each of its stages."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from groundmill.annotators.stage_specs import check_reachable, stage_spec
from groundmill.errors import BadInput, Unreadable
from groundmill.hashing import digest
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.storage import Storage
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode
from groundmill.progress import progress_bar, say
from groundmill.settings.profiles import ANNOTATOR_STAGES
from groundmill.settings.schema import DatasetSettings, Settings
from groundmill.settings.workspace import Workspace
from groundmill.sources import Source, open_source
from groundmill.sources.labelled_source import LabelledSource
from groundmill.sources.recording_source import RecordingSource
from groundmill.sources.selection import filter_episodes
from groundmill.tasks.keys import annotator_hash, decide_identity, stage_keys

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


class Job:
    """A workspace's datasets, models and lake. Making one checks them all, and writes nothing."""

    def __init__(self, workspace: Workspace, *, download: bool = True, despite_absent: bool = False) -> None:
        """With `despite_absent`, a dataset that will not open goes in `absent` and keeps its place in the plan."""
        if download and not workspace.datasets:
            raise BadInput(f"The workspace {workspace.folder} lists no dataset: run `groundmill add PATH`.")
        self.workspace, self.settings = workspace, workspace.settings
        self.lake = Lake.of(workspace)
        self.sources: dict[str, Source] = {}
        self.absent: dict[str, str] = {}  # each with its reason
        for dataset in workspace.datasets:
            try:
                source = open_source(dataset)
                if despite_absent:
                    source.episodes()
                self.sources[dataset.name] = source
            except BadInput as error:
                if not despite_absent:
                    raise
                self.absent[dataset.name] = str(error)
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

    def check_servers(self, stages: Sequence[str] = ANNOTATOR_STAGES) -> None:
        for stage in stages:
            if stage in self.specs:
                check_reachable(self.specs[stage])

    def scan(self, *, hash_new: bool = True) -> None:
        """Makes `plan`. Without `hash_new`, episodes that the lake has never seen are only checked for their rows."""
        known = {(planned.dataset, planned.episode): planned for planned in self.lake.plan()}
        listed = {name: source.episodes() for name, source in self.sources.items()}
        plan, annotators = [], annotator_hash(self.settings)
        with progress_bar("scan", sum(map(len, listed.values())), "episode") as bar:
            for name, source in self.sources.items():
                dataset_hash = _dataset_hash(source.reader.settings)
                keys_of = stage_keys(source, self.specs, self.settings)
                for episode in listed[name]:
                    planned = _describe(name, dataset_hash, source, episode, known.get((name, episode)), hash_new)
                    planned = replace(planned, guesses=source.guesses)
                    keys = {} if planned.unreadable else dict(keys_of(planned))
                    plan.append(
                        replace(planned, stage_keys=keys, dataset_settings=dataset_hash, annotator_settings=annotators)
                    )
                    bar.update()
        plan += [planned for planned in known.values() if planned.dataset in self.absent]
        places = {dataset.name: place for place, dataset in enumerate(self.settings.datasets)}
        self.plan = _with_decide_keys(sorted(plan, key=lambda each: places[each.dataset]), self.lake, self.settings)

    def changed_since_scan(self, dataset: str, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
        settings = self.sources[dataset].reader.settings
        try:  # again, since a reader may keep what it has listed
            source, dataset_hash = open_source(settings), _dataset_hash(settings)
            listed = set(source.episodes())
        except BadInput:
            return episodes
        return [
            each
            for each in episodes
            if each.episode not in listed or digest(source.signature(each.episode), dataset_hash) != each.signature
        ]


def stored_plan(lake: Lake, settings: Settings) -> list[PlannedEpisode]:
    """The lake's plan for the episodes still listed, under today's `decide` settings. Opens no dataset or model."""
    everything, plan = lake.plan(), []
    for dataset in settings.datasets:
        stored = {planned.episode: planned for planned in everything if planned.dataset == dataset.name}
        if not stored:
            say(f"Dataset {dataset.name} has not been annotated, and is left out.")
        if {planned.dataset_settings for planned in stored.values()} - {None, _dataset_hash(dataset)}:
            raise BadInput(f"The settings of dataset {dataset.name} have changed: run `groundmill annotate` first.")
        readable = {episode for episode, planned in stored.items() if not planned.unreadable}
        plan += [stored[episode] for episode in filter_episodes(stored, dataset, readable.__contains__)]
    if {each.annotator_settings for each in plan if "verify" in each.stage_keys} - {None, annotator_hash(settings)}:
        say("The lake was last annotated with other keyframe or model settings than today's, and is used as it is.")
    return _with_decide_keys(plan, lake, settings)


def _with_decide_keys(plan: Sequence[PlannedEpisode], lake: Lake, settings: Settings) -> list[PlannedEpisode]:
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


def _dataset_hash(dataset: DatasetSettings) -> str:
    """Of the settings that change what is read from the same files."""
    return digest(dataset.model_dump(mode="json", exclude_defaults=True, exclude=_CHOOSING_SETTINGS))


def _describe(
    dataset: str, dataset_hash: str, source: Source, episode: str, known: PlannedEpisode | None, hash_new: bool
) -> PlannedEpisode:
    hashed = hash_new or known is not None
    signature = digest(source.signature(episode), dataset_hash) if hashed else ""
    if known and known.signature == signature and not known.unreadable:
        return replace(known, location=source.location)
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
