"""A release in other tools' formats, written one shard at a time."""

import shutil
from collections import Counter
from pathlib import Path

from groundmill import names
from groundmill.errors import BadInput
from groundmill.lake.releases import CARD_FILE
from groundmill.release.export.batches import Exporter, batches_of
from groundmill.release.export.chat import LlamaFactory, MsSwift, Trl
from groundmill.release.export.coco import Coco
from groundmill.release.export.destination import check_replaceable, replacing
from groundmill.release.manifest import read_intact_manifest
from groundmill.release.report.card import write_card
from groundmill.release.shards import read_shard, shard_numbers
from groundmill.util.progress import progress_bar

EXPORTERS: dict[str, type[Exporter]] = {"llama-factory": LlamaFactory, "ms-swift": MsSwift, "trl": Trl, "coco": Coco}


def export_release(folder: Path, format_name: str, out: Path) -> dict[str, int]:
    """Returns the number of samples in each split that has any."""
    out = out.expanduser().resolve()
    if out.is_relative_to(folder.resolve()):
        raise BadInput(f"{out} is in the release's own folder, which never changes. Give another --out.")
    check_replaceable(out)  # before the checksums, which take minutes
    manifest = read_intact_manifest(folder)
    samples: Counter[str] = Counter()
    origin = {"release": manifest.name, "version": manifest.version, "format": format_name}
    with (
        names.using(manifest.lexicon),
        replacing(out, origin) as draft,
        progress_bar("export", manifest.counts.samples, "sample") as bar,
    ):
        exporter = EXPORTERS[format_name](draft, out, manifest)
        for number in shard_numbers(folder):
            for batch in batches_of(read_shard(folder, number), number):
                exporter.add(batch)
                samples[batch.split] += len(batch.samples)
                bar.update(len(batch.samples))
        exporter.finish(sorted(samples))
        if (folder / CARD_FILE).is_file():
            shutil.copyfile(folder / CARD_FILE, draft / CARD_FILE)
        else:  # format 1 has none
            write_card(draft, manifest)
    return dict(sorted(samples.items()))
