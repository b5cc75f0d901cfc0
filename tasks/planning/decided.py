"""The lake's labels under today's thresholds, lists, reviews and rejections, for a command that runs no flow."""

from groundmill.annotators.decide.corrections import Corrections
from groundmill.annotators.decide.stage import Decide
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.settings.schema import Settings
from groundmill.tasks.executors.stage_loop import StageLoop
from groundmill.tasks.planning.plan import stored_plan, with_decide_keys


def decided_plan(lake: Lake, settings: Settings) -> list[PlannedEpisode]:
    """It writes only if something is pending. The plan is not stored, so `settings` may list only some datasets."""
    decide, corrections = Decide(settings), Corrections(settings)
    plan = with_decide_keys(stored_plan(lake, settings), lake, decide, corrections)
    settings.decide.check_models(StageCache(lake, plan).models)
    for stage in (decide, corrections):
        StageLoop(lake).run_group([stage], [each for each in plan if stage.name in each.stage_keys])
    return plan
