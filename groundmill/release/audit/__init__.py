"""Re-checks a release from its own files alone."""

from collections.abc import Iterator
from pathlib import Path

from groundmill.executor import INLINE, Executor
from groundmill.lake.releases import CARD_FILE, REPORT_FILE
from groundmill.qa_templates.registry import Family, load_family
from groundmill.release.audit.findings import Audit
from groundmill.release.audit.images import RepeatCheck
from groundmill.release.audit.mix import MixCheck
from groundmill.release.audit.shard import UNREADABLE, ShardCheck, record_unreadable
from groundmill.release.blind import BlindQuestion, blind_scores
from groundmill.release.exclusion.matching import Benchmarks
from groundmill.release.manifest import Counts, Manifest, data_files, read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select.duplicates import HeldOutImages, validation_images
from groundmill.release.shards import ShardTables, shard_numbers, shard_tables
from groundmill.scoring.asks import Asks
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import sha256_file
from groundmill.util.progress import progress_bar


def audit_release(folder: Path, executor: Executor = INLINE, workspace: Workspace | None = None) -> Audit:
    """The workspace is read only for the code of the release's `own_asks`."""
    audit = audit_data(folder, executor, workspace)
    for name in (REPORT_FILE,) if read_manifest(folder).is_first_format else (REPORT_FILE, CARD_FILE):
        if not (folder / name).is_file():
            audit.record("files", name, "it is missing")
    return audit


def audit_data(folder: Path, executor: Executor = INLINE, workspace: Workspace | None = None) -> Audit:
    """All but the report and the card, which are written afterwards, since they tell what this finds."""
    manifest = read_manifest(folder)
    audit = Audit(release=manifest.name, version=manifest.version)
    try:
        recipe = Recipe.model_validate(manifest.recipe)
    except ValueError:
        audit.record("files", "manifest.json", "its recipe cannot be read")
        return audit
    _check_files(folder, manifest, audit)
    counts, mix, repeats = Counts(), MixCheck(manifest, recipe, audit), RepeatCheck(recipe, audit)
    benchmarks, held_out = _benchmarks(folder, manifest, audit), _held_out(folder, manifest, audit)
    check = ShardCheck(manifest, recipe, benchmarks, held_out, _asks(folder, manifest, workspace, audit))
    executor = executor if len(shard_numbers(folder)) > 1 else INLINE  # one is checked by the time Ray has started
    to_guess: list[BlindQuestion] = []
    with progress_bar("audit", manifest.counts.answers, "answer") as bar:
        for checked in executor.map_in_order(check, _pieces(folder, audit)):
            audit.include(checked.audit)
            to_guess += checked.to_guess
            for scene in checked.scenes:
                repeats.add(scene)
            if checked.mix:
                mix.add(checked.mix, checked.turns)
                counts.add(checked.turns)
                bar.update(counts.answers - bar.n)
    mix.conclude()
    audit.blind_scores = blind_scores(to_guess)
    for family, scores in audit.blind_scores.items() if manifest.has_no_shortcuts else ():
        for shortcut in scores.shortcuts():
            audit.record("shortcuts", f"family {family}", shortcut)
    if counts != manifest.counts or counts.samples > recipe.target_samples:
        audit.record("counts", "manifest.json", "the samples do not add up to its counts, or exceed its target")
    audit.samples, audit.answers_checked = counts.samples, counts.answers
    return audit


def _asks(folder: Path, manifest: Manifest, workspace: Workspace | None, audit: Audit) -> Asks:
    """A release is data. Code is run only from a workspace, and never from one that came inside the release."""
    asks, families = dict(manifest.asks), dict[str, Family]()
    if manifest.own_asks and workspace and not workspace.folder.is_relative_to(folder.resolve()):
        # Only those that it names, and even where a shipped family or ask has taken the name since.
        named = {own.family for own in manifest.own_asks.values()}
        paths = (workspace.folder / "qa_templates").glob("*.py")
        families = {path.stem: load_family(path) for path in paths if path.stem in named}
    for name, own in manifest.own_asks.items():
        if own.family in families and (ask := families[own.family].own_asks.get(name)):
            asks[name] = ask
        else:
            cure = f"put qa_templates/{own.family}.py, which defines it, in your workspace if you trust that code"
            audit.record("asks", f"ask {name}", f"its answers cannot be worked out again: {cure}")
    return asks


def _pieces(folder: Path, audit: Audit) -> Iterator[tuple[int, ShardTables]]:
    for number in shard_numbers(folder):
        try:
            yield from ((number, piece) for piece in shard_tables(folder, number).pieces())
        except UNREADABLE as error:
            record_unreadable(audit, number, error)


def _check_files(folder: Path, manifest: Manifest, audit: Audit) -> None:
    found = {path.name: sha256_file(path) for path in data_files(folder)}
    for name in sorted(found.keys() | manifest.checksums.keys()):
        if found.get(name) != manifest.checksums.get(name):
            changed = "its checksum differs from the manifest's" if name in manifest.checksums else "it is not listed"
            audit.record("files", name, changed if name in found else "it is missing")
    if manifest.content_version() != manifest.version:
        audit.record("version", "manifest.json", "the version is not the hash of the content")


def _held_out(folder: Path, manifest: Manifest, audit: Audit) -> HeldOutImages:
    try:
        return HeldOutImages(validation_images(folder) if manifest.splits_compared_by_looks else ())
    except UNREADABLE:
        audit.record("split", "validation", "its images cannot all be read")
        return HeldOutImages()


def _benchmarks(folder: Path, manifest: Manifest, audit: Audit) -> Benchmarks:
    try:
        benchmarks = Benchmarks.read(folder)
    except UNREADABLE:
        benchmarks = Benchmarks()
    if benchmarks.checked() != [each.model_copy(update={"episodes_excluded": 0}) for each in manifest.benchmarks]:
        audit.record("leaks", "manifest.json", "the release does not hold the hashes of the benchmarks that it lists")
    return benchmarks
