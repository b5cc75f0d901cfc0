"""Building a release in a draft folder, auditing it there, and publishing it by renaming the folder."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from groundmill import names
from groundmill.errors import GroundmillError
from groundmill.hashing import sha256_file
from groundmill.lake.index import connect
from groundmill.lake.labels import Results
from groundmill.lake.releases import REPORT_FILE, mark_latest, releases_folder
from groundmill.lake.scenes import read_scenes
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode
from groundmill.progress import progress_bar, say
from groundmill.qa_templates.wording import WORDINGS
from groundmill.records import Turn, Unasked
from groundmill.release.audit import audit_release
from groundmill.release.funnel import Funnel, annotation_funnel, step_of
from groundmill.release.generate import questions_about
from groundmill.release.manifest import FORMAT_VERSION, Counts, Manifest
from groundmill.release.recipe import Recipe
from groundmill.release.report import Gallery, sample_scenes, write_release_report
from groundmill.release.selection import select_turns
from groundmill.release.shards import gather_shards, write_shard
from groundmill.settings.schema import Settings

_MODELS_BY_STAGE = """
SELECT stage, list(DISTINCT model ORDER BY model)
FROM (SELECT stage, unnest(models) AS model FROM stages WHERE status = 'done' AND stage != 'decide')
GROUP BY stage ORDER BY stage
"""


def build_release(lake: Lake, plan: Sequence[PlannedEpisode], name: str, recipe: Recipe, settings: Settings) -> Path:
    """Returns the published folder. A release that fails its audit is not published."""
    plan = [planned for planned in plan if recipe.takes(planned.dataset)]
    with connect(lake, plan) as database:
        funnel = annotation_funnel(database)
        models = dict(database.execute(_MODELS_BY_STAGE).fetchall())
    results = Results(lake, plan)
    releases_folder(lake.folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=releases_folder(lake.folder)) as scratch:
        draft = Path(scratch, "release")
        draft.mkdir()
        counts, gallery = Counts(), Gallery()
        reasons: Counter[str] = Counter()
        questions = _questions(results, plan, recipe, funnel)
        turns = select_turns(questions, recipe.target_samples, Path(scratch), draft / "unasked-00000.parquet", reasons)
        for number, shard in enumerate(gather_shards(turns, read_scenes(results, plan, images=True))):
            write_shard(draft, number, shard)
            counts.add(shard.samples)
            gallery.consider(shard)
            say(f"write: {counts.samples:,} samples")
        funnel.questions = step_of(counts.answers, reasons)
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            name=name,
            version="",
            published_at=datetime.now(UTC).isoformat(timespec="seconds"),
            recipe=recipe.model_dump(mode="json"),
            settings=settings.model_dump(mode="json", include={"keyframes", "decide"}),
            models=models,
            counts=counts,
            funnel=funnel,
            empty_because=None if counts.samples else funnel.why_empty(),
            wordings=WORDINGS,
            lexicon=names.SHIPPED.content,
            checksums={path.name: sha256_file(path) for path in sorted(draft.glob("*.parquet"))},
        )
        manifest.version = manifest.content_version()
        manifest.write(draft)
        write_release_report(draft / REPORT_FILE, manifest, gallery, sample_scenes(results, plan))
        if not (audit := audit_release(draft)).passed:
            fault = audit.faults[0]
            raise GroundmillError(
                f"Release {name} failed its audit and was not published: {fault.where}: {fault.problem}."
            )
        return _publish(draft, releases_folder(lake.folder) / name / manifest.version)


def _questions(
    results: Results, plan: Sequence[PlannedEpisode], recipe: Recipe, funnel: Funnel
) -> Iterator[Turn | Unasked]:
    names_in_release = frozenset(funnel.labels)
    with progress_bar("questions", funnel.frames.kept, "frame") as bar:
        for scene in read_scenes(results, plan, images=False):
            yield from questions_about(scene, recipe, names_in_release)
            bar.update(len(scene.frames))


def _publish(draft: Path, folder: Path) -> Path:
    folder.parent.mkdir(exist_ok=True)
    try:
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
        # This version was published before, and a published version never changes.
        if not audit_release(folder).passed:
            raise GroundmillError(f"{folder} is damaged. Move it away, and this run will publish it again.") from None
    mark_latest(folder)
    return folder
