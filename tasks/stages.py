"""Running the pending stages of some episodes, and committing what they write."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing

from groundmill.annotators.backends import StageSpec
from groundmill.annotators.decide import decide
from groundmill.lake.labels import LabelWriter, Results
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.progress import progress_bar, say
from groundmill.records import STAGE_TABLES, STAGES
from groundmill.settings.schema import Settings
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.planning import Job
from groundmill.tasks.sizing import size_pool
from groundmill.tasks.worker import AnnotatorWorker, Outcome, ReadingWorker, WitnessWorker, Work

ATTEMPTS_AFTER_CRASH = 2
MAX_VIDEOS_WITNESSED_IN_DRIVER = 32  # starting actors would take about as long
Advance = Callable[[int], None]  # told how many stage results were just finished


def stage_groups(job: Job) -> list[tuple[str, ...]]:
    """The stages before `decide`. Neighbours with a model in common share actors, and so its image features."""
    groups: list[tuple[str, ...]] = [("import",), ("keyframes",)]
    previous: StageSpec | None = None
    for stage, spec in job.specs.items():
        if previous and previous.loads_weights and spec.loads_weights and set(previous.models) & set(spec.models):
            groups[-1] += (stage,)
        else:
            groups.append((stage,))
        previous = spec
    return [*groups, ("witness",)]


def _stages_before(stage: str) -> Sequence[str]:
    return STAGES[: STAGES.index(stage)] if stage in STAGES else ()


def _pending(results: Results, episodes: Sequence[PlannedEpisode], group: Sequence[str]) -> list[PlannedEpisode]:
    earlier = _stages_before(group[0])
    return [
        planned
        for planned in episodes
        if results.stages_to_do(planned) & set(group)
        and all(results.is_done(planned, stage) for stage in earlier if stage in planned.stage_keys)
    ]


def _runs_in_driver(job: Job, episodes: Sequence[PlannedEpisode], stage: str) -> bool:
    if stage == "witness":  # it has nothing to do for a single picture
        videos = [planned for planned in episodes if stage in planned.stage_keys and planned.length != 1]
        return len(videos) <= MAX_VIDEOS_WITNESSED_IN_DRIVER
    return stage in job.specs and not job.specs[stage].needs_actor


def run_group(
    job: Job, cluster: Cluster, episodes: Sequence[PlannedEpisode], group: Sequence[str], advance: Advance
) -> None:
    in_place = _runs_in_driver(job, episodes, group[0])
    if not in_place and _pending(Results(job.lake, episodes), episodes, group):
        cluster.start()  # may wait for another job, which may do this very work
    writer = LabelWriter(job.lake)
    unanswered = list(episodes)
    for _ in range(ATTEMPTS_AFTER_CRASH):
        results = Results(job.lake, unanswered)
        if not (pending := _pending(results, unanswered, group)):
            return
        answered = set()
        with (
            writer,
            closing(_outcomes(job, results, pending, group, in_place)) as outcomes,
            progress_bar(" + ".join(group), len(pending), "episode") as bar,
        ):
            for outcome in outcomes:
                if outcome:
                    for result in outcome.results:
                        writer.add(result, outcome.labels if result.status != "failed" else None)
                    if outcome.fatal:
                        raise outcome.fatal
                    answered.add((outcome.labels.dataset, outcome.labels.episode))
                    advance(len(outcome.results))
                bar.update(outcome is not None)
                writer.commit_if_due()
        unanswered = [planned for planned in pending if (planned.dataset, planned.episode) not in answered]
    with writer:
        for planned in unanswered:
            stage = next(stage for stage in group if stage in results.stages_to_do(planned))
            reason = "its worker crashed or ran out of memory, twice"
            writer.add(
                StageResult(planned.dataset, planned.episode, stage, planned.stage_keys[stage], "failed", reason), None
            )


def _outcomes(
    job: Job, results: Results, pending: Sequence[PlannedEpisode], group: Sequence[str], in_place: bool
) -> Generator[Outcome | None]:
    needed = [stage for stage in group if any(stage in results.stages_to_do(planned) for planned in pending)]
    specs = [job.specs[stage] for stage in needed if stage in job.specs]
    tables = [table for stage in _stages_before(needed[-1]) for table in STAGE_TABLES[stage]]
    is_witness = needed == ["witness"]

    def work() -> Iterator[Work]:
        read = results.read(pending, tables, images=is_witness or not in_place)
        for planned, labels in zip(pending, read, strict=True):
            to_do = results.stages_to_do(planned)
            labels.listed_names = job.sources[planned.dataset].reader.settings.vocabulary or ()
            yield Work(labels, {stage: planned.stage_keys[stage] for stage in needed if stage in to_do})

    if in_place:
        worker = WitnessWorker(job.sources) if is_witness else AnnotatorWorker(specs)
        worker.load()
        yield from map(worker.run, work())
        return
    from groundmill.tasks.pools import cluster_nodes, map_over_pool

    size = size_pool(specs, cluster_nodes(), len(pending))
    say(f"{' + '.join(needed)}: {len(pending):,} episode{'s' * (len(pending) != 1)} on {size}")
    if specs:
        yield from map_over_pool(AnnotatorWorker, [specs], size, work())
    elif is_witness:
        yield from map_over_pool(WitnessWorker, [job.sources], size, work())
    else:
        yield from map_over_pool(ReadingWorker, [job.sources, job.settings.keyframes], size, work())


def run_decide(lake: Lake, episodes: Sequence[PlannedEpisode], settings: Settings, advance: Advance) -> None:
    results = Results(lake, episodes)
    settings.decide.check_models(results.models)
    pending, reviews = _pending(results, episodes, ["decide"]), reviews_by_episode(lake)
    tables = [table for stage in STAGES[:-1] for table in STAGE_TABLES[stage]]
    with LabelWriter(lake) as writer, progress_bar("decide", len(pending), "episode") as bar:
        for planned, labels in zip(pending, results.read(pending, tables, images=False), strict=True):
            decide(labels, settings.decide_for(planned.dataset), reviews.get((planned.dataset, planned.episode), ()))
            key, models = planned.stage_keys["decide"], results.models_behind(planned)
            writer.add(StageResult(planned.dataset, planned.episode, "decide", key, "done", None, models), labels)
            writer.commit_if_due()
            bar.update()
            advance(1)
