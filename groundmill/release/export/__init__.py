"""A release in other tools' formats, written one shard at a time."""

from collections import Counter
from pathlib import Path

from groundmill import names
from groundmill.errors import BadInput
from groundmill.release.export.batches import DEFAULT_MAX_PIXELS, Exporter, batches_of
from groundmill.release.export.chat import LlamaFactory, Llava, MsSwift, QwenVl, Trl
from groundmill.release.export.coco import Coco
from groundmill.release.export.destination import check_replaceable, replacing
from groundmill.release.export.where import matching
from groundmill.release.manifest import read_intact_manifest
from groundmill.release.report.card import ExportNote, write_card
from groundmill.release.shards import read_shard, shard_numbers
from groundmill.scoring.conventions import CONVENTIONS, check_convention
from groundmill.util.progress import progress_bar

EXPORTERS: dict[str, type[Exporter]] = {
    "llama-factory": LlamaFactory,
    "ms-swift": MsSwift,
    "trl": Trl,
    "qwen-vl": QwenVl,
    "llava": Llava,
    "coco": Coco,
}


def export_release(
    folder: Path,
    format_name: str,
    out: Path,
    *,
    convention: str | None = None,
    where: str | None = None,
    max_pixels: int | None = None,
) -> dict[str, int]:
    """Returns the number of samples in each split that has any."""
    out = out.expanduser().resolve()
    if out.is_relative_to(folder.resolve()):
        raise BadInput(f"{out} is in the release's own folder, which never changes. Give another --out.")
    # All this comes before the checksums, which take minutes.
    convention = _checked_convention(format_name, convention, max_pixels)
    if where is not None:
        matching([], {}, where)
    check_replaceable(out)
    manifest, max_pixels = read_intact_manifest(folder), max_pixels or DEFAULT_MAX_PIXELS
    samples: Counter[str] = Counter()
    origin = {"release": manifest.name, "version": manifest.version, "format": format_name, "convention": convention}
    with (
        names.using(manifest.lexicon),
        replacing(out, origin) as draft,
        progress_bar("export", manifest.counts.samples, "sample") as bar,
    ):
        exporter = EXPORTERS[format_name](draft, out, manifest)
        for number in shard_numbers(folder):
            shard = read_shard(folder, number)
            for batch in batches_of(shard, number, where):
                exporter.add(batch.in_convention(convention, max_pixels))
                samples[batch.split] += len(batch.samples)
            bar.update(len({turn.sample_id for turn in shard.samples}))
        if where is not None and not samples:
            raise BadInput(f"No question of {manifest.title} matches --where, so nothing was exported.")
        exporter.finish(sorted(samples))
        write_card(draft, manifest, ExportNote(format_name, samples.total(), convention, where, max_pixels))
    return dict(sorted(samples.items()))


def _checked_convention(format_name: str, convention: str | None, max_pixels: int | None) -> str:
    if convention is not None and format_name == "coco":
        raise BadInput("--convention does not go with coco, whose boxes and masks are always in pixels.")
    check_convention(convention := EXPORTERS[format_name].convention if convention is None else convention)
    resizing = [name for name, rules in CONVENTIONS.items() if rules.scale == "resized"]
    if max_pixels and convention not in resizing:
        raise BadInput(f"--max-pixels goes only with --convention {' or '.join(resizing)}.")
    return convention
