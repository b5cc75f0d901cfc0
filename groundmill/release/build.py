"""Building a release in a draft folder, auditing it there, and publishing it by renaming the folder."""

import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from groundmill import names
from groundmill.errors import GroundmillError
from groundmill.executor import INLINE, Executor
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.releases import MANIFEST_FILE, REPORT_FILE, publish, releases_folder
from groundmill.lake.tables import PlannedEpisode
from groundmill.names import affordances
from groundmill.qa_templates.registry import FAMILIES, wordings_of
from groundmill.qa_templates.wording import SHIPPED_PHRASES
from groundmill.records.labels import Scene
from groundmill.release.audit import audit_data, audit_release
from groundmill.release.blind import BlindScores
from groundmill.release.error_rates import Measurement, enforce
from groundmill.release.generate.sources import Sources
from groundmill.release.manifest import FORMAT_VERSION, Counts, InputTally, Manifest, OwnAsk, data_files
from groundmill.release.mix import MixTally, with_domains
from groundmill.release.recipe import Recipe, original_of
from groundmill.release.report.card import licence_warnings, write_card
from groundmill.release.report.page import Gallery, sample_scenes, write_release_report
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.util.atomic import move_into_place
from groundmill.util.hashing import sha256_file
from groundmill.util.progress import log


def build_release(
    lake: Lake,
    plan: Sequence[PlannedEpisode],
    name: str,
    recipe: Recipe,
    workspace: Workspace,
    measurements: Sequence[Measurement] = (),
    executor: Executor = INLINE,
) -> Path:
    """Returns the published folder. A release that fails its audit or its `min_accuracy` is not published."""
    releases_folder(lake.folder).mkdir(parents=True, exist_ok=True)
    guessable: dict[str, str] = {}
    while True:
        with lake.in_use(), tempfile.TemporaryDirectory(prefix=".draft-", dir=releases_folder(lake.folder)) as scratch:
            draft, sources = Path(scratch, "release"), Sources(lake, plan, recipe, workspace)
            manifest, gallery, scenes = _write_draft(draft, sources, name, guessable, workspace, measurements, executor)
            del sources
            pa.default_memory_pool().release_unused()  # or the audit's memory would come on top
            model_labelled = [each.dataset for each in manifest.inputs if "model" in each.label_origins]
            if recipe.min_accuracy and model_labelled:
                enforce(recipe.min_accuracy, manifest.error_rates, model_labelled, name)
            audit = audit_data(draft, executor, workspace)
            # Balancing foresees most guesses, but not all. A user can mend their own family, and not a shipped one.
            if found := _shipped_shortcuts(audit.blind_scores):
                log(f"Drafting again without {', '.join(found)}, which this data lets a guesser answer.")
                guessable |= found
                continue
            if not audit.passed:
                fault = f"{audit.faults[0].where}: {audit.faults[0].problem}"
                raise GroundmillError(f"Release {name} failed its audit and was not published: {fault}.")
            manifest.blind_scores = audit.blind_scores
            manifest.version = manifest.content_version()
            manifest.write(draft)
            write_card(draft, manifest)
            write_release_report(draft / REPORT_FILE, manifest, gallery, scenes)
            for warning in licence_warnings(manifest):
                log(f"Warning: {warning} A recipe's `licences` chooses which to take.")
            return _publish(draft, lake.storage, name, manifest.version, executor, workspace)


def _shipped_shortcuts(scores: Mapping[str, BlindScores]) -> dict[str, str]:
    """How each shipped family that a guesser can do is done."""
    return {family: found[0] for family, each in scores.items() if family in FAMILIES and (found := each.shortcuts())}


def _write_draft(
    draft: Path,
    sources: Sources,
    name: str,
    guessable: Mapping[str, str],
    workspace: Workspace,
    measurements: Sequence[Measurement],
    executor: Executor,
) -> tuple[Manifest, Gallery, list[Scene]]:
    """The data and the manifest. It also returns what the report shows."""
    draft.mkdir()
    drafting, recipe, funnel = sources.drafting(draft.parent, guessable), sources.recipe, sources.funnel
    benchmarks = sources.benchmarks
    counts, mix, inputs, gallery = Counts(), MixTally(), InputTally(), Gallery()
    for number, shard in enumerate(drafting.shards(draft / "unasked-00000.parquet", funnel, executor)):
        shard.write(draft, number)
        counts.add(shard.samples)
        mix.add(with_domains(shard.samples, shard.scenes))
        inputs.add(shard)
        gallery.consider(shard)
    benchmarks.write(draft)
    for family, lost in drafting.guessable_by_family.items():
        if family not in FAMILIES and lost > (kept := counts.by_family.get(family, 0)):
            log(f"Warning: your family {family} keeps {kept:,} answers. {lost:,} could be guessed without the image.")
    used = [sources.families[family] for family in counts.by_family]
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=name,
        version="",
        published_at=datetime.now(UTC).isoformat(timespec="seconds"),
        recipe=recipe.model_dump(mode="json"),
        settings=_settings_behind(workspace.settings, recipe),
        models=sources.models,
        inputs=inputs.inputs(),
        benchmarks=[
            each.model_copy(update={"episodes_excluded": drafting.episodes_by_benchmark[each.name]})
            for each in benchmarks.checked()
        ],
        benchmarks_not_checked=benchmarks.not_checked(),
        splits_compared_by_looks=True,
        splits_by_original=any(original_of(planned.episode) != planned.episode for planned in sources.taken),
        error_rates=[each.error_rate(counts.by_family) for each in measurements],
        guessable_families=dict(guessable),
        counts=counts,
        mix=mix.rows(recipe),
        funnel=funnel,
        empty_because=None if counts.samples else funnel.why_empty(),
        wordings=wordings_of(used),
        own_asks={
            name: OwnAsk(family=family.name, form=ask.form, needs=ask.needs)
            for family in used
            for name, ask in family.own_asks.items()
        },
        phrases=SHIPPED_PHRASES,
        lexicon=names.SHIPPED.content,
        affordances=affordances.SHIPPED,
        checksums={path.name: sha256_file(path) for path in data_files(draft)},
    )
    manifest.version = manifest.content_version()
    manifest.write(draft)
    # Of admitted episodes only, or the report itself would leak a benchmark's images.
    return manifest, gallery, sources.rejected.without_frames(sample_scenes(sources.results, drafting.admitted))


def _settings_behind(settings: Settings, recipe: Recipe) -> dict[str, Any]:
    """Those that shape the labels, with the lists of each dataset that has its own."""
    found = settings.model_dump(mode="json", include={"keyframes", "decide"})
    for each in (each for each in settings.datasets if (each.rename or each.block) and recipe.takes(each.name)):
        found.setdefault("datasets", {})[each.name] = each.model_dump(mode="json", include={"rename", "block"})
    return found


def _publish(draft: Path, storage: Storage, name: str, version: str, executor: Executor, workspace: Workspace) -> Path:
    folder = releases_folder(storage.folder) / name / version
    if storage.exists(f"releases/{name}/{version}/{MANIFEST_FILE}"):
        storage.download(f"releases/{name}/{version}")
    folder.parent.mkdir(exist_ok=True)
    try:
        move_into_place(draft, folder)
    except OSError:
        if not folder.is_dir():
            raise
        # This version was published before, and a published version never changes.
        if not audit_release(folder, executor, workspace).passed:
            raise GroundmillError(
                f"{storage}/releases/{name}/{version} is damaged. Move it away, with any copy of it in lake-copies/, "
                "and this run will publish it again."
            ) from None
    publish(storage, folder)
    return folder
