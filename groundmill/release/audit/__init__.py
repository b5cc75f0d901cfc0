"""Re-checks a release from its own files alone."""

from pathlib import Path

import pyarrow as pa

from groundmill import names
from groundmill.errors import GroundmillError
from groundmill.hashing import sha256_file
from groundmill.lake.releases import CARD_FILE, REPORT_FILE
from groundmill.names import affordances
from groundmill.progress import progress_bar
from groundmill.release.audit.findings import Audit
from groundmill.release.audit.mix import MixCheck
from groundmill.release.audit.pictures import PictureCheck
from groundmill.release.audit.turns import check_turns
from groundmill.release.exclusion import Benchmarks
from groundmill.release.manifest import Counts, Manifest, read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.shards import read_shard, shard_numbers

_UNREADABLE = (OSError, ValueError, KeyError, pa.ArrowException, GroundmillError)


def audit_release(folder: Path) -> Audit:
    manifest = read_manifest(folder)
    audit = Audit(release=manifest.name, version=manifest.version)
    try:
        recipe = Recipe.model_validate(manifest.recipe)
    except ValueError:
        audit.record("files", "manifest.json", "its recipe cannot be read")
        return audit
    _check_files(folder, manifest, audit)
    counts, mix = Counts(), MixCheck(manifest, recipe, audit)
    pictures = PictureCheck(manifest, recipe, _benchmarks(folder, manifest, audit), audit)
    with (
        names.using(manifest.lexicon),
        affordances.using(manifest.affordances),
        progress_bar("audit", manifest.counts.answers, "answer") as bar,
    ):
        for number in shard_numbers(folder):
            try:
                shard = read_shard(folder, number)
            except _UNREADABLE as error:
                audit.record("files", f"shard {number}", f"it cannot be read ({str(error).splitlines()[0]})")
                continue
            pictures.add(shard)
            check_turns(shard, manifest, recipe, audit)
            mix.add(shard)
            counts.add(shard.samples)
            bar.update(len(shard.samples))
    mix.conclude()
    if counts != manifest.counts or counts.samples > recipe.target_samples:
        audit.record("counts", "manifest.json", "the samples do not add up to its counts, or exceed its target")
    audit.samples, audit.answers_checked = counts.samples, counts.answers
    return audit


def _check_files(folder: Path, manifest: Manifest, audit: Audit) -> None:
    found = {path.name: sha256_file(path) for path in folder.glob("*.parquet")}
    for name in sorted(found.keys() | manifest.checksums.keys()):
        if found.get(name) != manifest.checksums.get(name):
            changed = "its checksum differs from the manifest's" if name in manifest.checksums else "it is not listed"
            audit.record("files", name, changed if name in found else "it is missing")
    for name in (REPORT_FILE, CARD_FILE) if manifest.format_version > 1 else (REPORT_FILE,):
        if not (folder / name).is_file():
            audit.record("files", name, "it is missing")
    if manifest.content_version() != manifest.version:
        audit.record("version", "manifest.json", "the version is not the hash of the content")


def _benchmarks(folder: Path, manifest: Manifest, audit: Audit) -> Benchmarks:
    try:
        benchmarks = Benchmarks.read(folder)
    except _UNREADABLE:
        benchmarks = Benchmarks()
    held, claimed = (
        [(b.name, b.pictures, b.ids) for b in each] for each in (benchmarks.checked(), manifest.benchmarks)
    )
    if held != claimed:
        audit.record("leaks", "manifest.json", "the release does not hold the hashes of the benchmarks that it lists")
    return benchmarks
