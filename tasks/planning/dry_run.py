"""A dry run: what is pending, why, and how long it should take."""

from collections import Counter, defaultdict

from pydantic import BaseModel

from groundmill.annotators.model_stage import ModelStage
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.tasks.planning.plan import AnnotationJob

# Of a stage's latest results, those of today's models first.
_PACE = """
SELECT avg(seconds), avg(coalesce(clock_seconds, seconds / coalesce(at_once, 1))), same FROM (
    SELECT *, models = $models AS same FROM raw.results WHERE stage = $stage AND status = 'done'
    QUALIFY same = max(same) OVER () ORDER BY commit_id DESC LIMIT 1000
) GROUP BY same
"""


class StageForecast(BaseModel):
    stage: str
    episodes: int
    because: dict[str, int]
    actor_seconds: float | None = None
    seconds: float | None = None  # with as many actors as it last had
    timed_on_other_models: bool = False


class Forecast(BaseModel):
    episodes: int
    pending: int
    stages: list[StageForecast]
    seconds: float | None  # None until every pending stage has run here once


def forecast(job: AnnotationJob) -> Forecast:
    stored = {each.id: each for each in job.lake.plan()}
    results, because, stages = StageCache(job.lake, job.plan), defaultdict[str, Counter[str]](Counter), []
    for planned in job.plan:
        for name in results.stages_to_do(planned):
            because[name][_why(planned, stored.get(planned.id), name)] += 1
    with connect(job.lake, job.plan) as database:
        for stage in (each for each in job.stages if each.name in because):
            why, models = because[stage.name], list(map(str, stage.models))
            stages.append(found := StageForecast(stage=stage.name, episodes=why.total(), because=why))
            if pace := database.execute(_PACE, {"stage": stage.name, "models": models}).fetchone():
                found.actor_seconds, found.seconds = pace[0] * found.episodes, pace[1] * found.episodes
                found.timed_on_other_models = isinstance(stage, ModelStage) and not pace[2]
    timed = [each.seconds for each in stages if each.seconds is not None]
    seconds = sum(timed) if len(timed) == len(stages) else None
    pending = sum(bool(results.stages_to_do(each)) for each in job.plan)
    return Forecast(episodes=len(job.plan), pending=pending, stages=stages, seconds=seconds)


def _why(planned: PlannedEpisode, stored: PlannedEpisode | None, stage: str) -> str:
    if stored is None or stored.fingerprint is None:
        return "new"
    if stored.dataset_settings in (None, planned.dataset_settings) and stored.fingerprint != planned.fingerprint:
        return "files changed"
    return "unfinished" if stored.stage_keys.get(stage) == planned.stage_keys[stage] else "settings changed"
