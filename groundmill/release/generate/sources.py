"""All that a release draws on, gathered from the lake and the workspace."""

from collections.abc import Collection, Sequence
from pathlib import Path

from groundmill.lake.commits import Lake
from groundmill.lake.index import connect, keep_small
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.registry import families_of
from groundmill.release.exclusion.loading import load_benchmarks
from groundmill.release.exclusion.scored_on import scored_release
from groundmill.release.generate.batch import BatchGenerator
from groundmill.release.generate.draft import Drafting, name_counts_in, pixels_in
from groundmill.release.recipe import Recipe
from groundmill.release.rejected import RejectedAnswers
from groundmill.release.report.funnel import annotation_funnel
from groundmill.release.select.duplicates import validation_images
from groundmill.release.select.episodes import Admission
from groundmill.release.select.validation import stratified
from groundmill.settings.workspace import Workspace

_MODELS_BY_STAGE = """
SELECT stage, list(DISTINCT model ORDER BY model)
FROM (SELECT stage, unnest(models) AS model FROM stages WHERE status = 'done' AND stage != 'decide')
GROUP BY stage ORDER BY stage
"""


class Sources:
    def __init__(
        self,
        lake: Lake,
        plan: Sequence[PlannedEpisode],
        recipe: Recipe,
        workspace: Workspace,
        *,
        stratifies: bool = True,
    ) -> None:
        settings = workspace.settings
        self.families, self.benchmarks = families_of(workspace.folder), load_benchmarks(workspace)
        self.taken = [planned for planned in plan if recipe.takes(planned.dataset)]
        with keep_small(connect(lake, self.taken)) as database:
            self.funnel, self._pixels = annotation_funnel(database), pixels_in(database)
            self.models = dict(database.execute(_MODELS_BY_STAGE).fetchall())
            name_counts = name_counts_in(database)
        self.results, self.rejected = StageCache(lake, plan), RejectedAnswers.of(lake, settings)
        if stratifies:
            allowed = Admission(self.results, (), Recipe(licences=recipe.licences), settings, self.benchmarks)
            recipe = stratified(recipe, self.results, self.taken, allowed, self.families)
        self.recipe = recipe  # with the episodes that were added to validation
        scored_on = validation_images(scored) if (scored := scored_release(workspace)) else ()
        admission = Admission(self.results, plan, recipe, settings, self.benchmarks, scored_on)
        self._generator = BatchGenerator(admission, recipe, self.families, name_counts, self.rejected.concerned_ids)

    def drafting(self, scratch: Path, guessable: Collection[str] = ()) -> Drafting:
        return Drafting(self.results, self.taken, self._pixels, self._generator, self.rejected, scratch, guessable)
