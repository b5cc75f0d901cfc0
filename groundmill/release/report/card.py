"""A release's `README.md`: a Hugging Face dataset card, made from the manifest alone."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from ruamel.yaml import YAML

from groundmill.lake.releases import CARD_FILE
from groundmill.release import blind, mix
from groundmill.release.manifest import Input, Manifest
from groundmill.scoring import conventions
from groundmill.util.progress import printable


def text(value: object) -> str:
    """Dataset names, paths and reasons stay text: none can open a link, a tag, a heading or a table cell."""
    return re.sub(r"([\\`*_\[\]<>|!&~:@#$]|(?<=www)\.)", r"\\\1", one_line(value))


def one_line(value: object) -> str:
    return printable(" ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


# Licences are free text: "CC-BY-NC-4.0", a Creative Commons address, or "Attribution-NoDerivs License".
_WARNINGS_BY_PATTERN = {
    r"\bnc\b|non\W?commercial|not for commercial|(research|academic)\W(\w+\W)?only": (
        "Some images are for non-commercial use only."
    ),
    r"\bnd\b|no\W?deriv": "Some images may not be shared in changed form (no derivatives).",
    r"\bsa\b|share\W?alike": "Some images require that what is made from them is shared alike.",
    r"not stated|\bunknown\b": "The licence of some images is not stated, so assume no permission.",
}
_WHOSE_LABELS = {"dataset": "the dataset's own", "model": "model-labelled", "review": "reviewed"}
_SIZE_CATEGORIES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"text": text, "thousands": "{:,}".format}


@dataclass(frozen=True)
class ExportNote:
    """How an export differs from its release."""

    format_name: str
    samples: int
    convention: str
    where: str | None
    max_pixels: int

    @property
    def is_converted(self) -> bool:
        return self.convention != conventions.OWN_CONVENTION

    @property
    def is_resized(self) -> bool:
        return conventions.CONVENTIONS[self.convention].scale == "resized"

    def example(self) -> str:
        return conventions.write_point((161, 119), self.convention, (644, 476))


def write_card(folder: Path, manifest: Manifest, export: ExportNote | None = None) -> None:
    card = _TEMPLATES.get_template("card.md.jinja").render(
        manifest=manifest,
        export=export,
        front_matter=_front_matter(manifest, export),
        count_tables=_count_tables(manifest),
        inputs_table=table(
            ("Dataset", "Episodes", "Labels", "Licence", "Images"),
            (row for each in manifest.inputs for row in _input_rows(each)),
        ),
        restricted=_restricted_images(manifest),
        models_table=table(("Stage", "Models"), ((k, ", ".join(v)) for k, v in manifest.models.items() if v)),
        has_own_labels=any("dataset" in each.label_origins for each in manifest.inputs),
        # The oldest manifests list no inputs, and only their models tell.
        model_labelled=any("model" in each.label_origins for each in manifest.inputs)
        or (not manifest.inputs and any(manifest.models.values())),
        error_rates=[
            (each.statement(), table(("By", "Of", "Right (95% interval)", "Unjudged"), each.rows()))
            for each in manifest.error_rates
        ],
        blind_table=table(blind.HEADER, blind.rows_of(manifest.blind_scores)),
        benchmarks_table=table(
            ("Benchmark", "Pictures hashed", "Ids known", "Episodes excluded"),
            ((b.name, f"{b.pictures:,}", f"{b.ids:,}", f"{b.episodes_excluded:,}") for b in manifest.benchmarks),
        ),
    )
    (folder / CARD_FILE).write_text(card, encoding="utf-8")


def licence_warnings(manifest: Manifest) -> list[str]:
    return [f"{warning} Images: {sources}." for warning, sources in _restricted_images(manifest).items()]


def _front_matter(manifest: Manifest, export: ExportNote | None) -> str:
    stated = any(licence != "not stated" for each in manifest.inputs for licence in each.images_by_licence)
    digits = len(str(export.samples if export else manifest.counts.samples))
    content = {
        "pretty_name": one_line(f"groundmill {manifest.name}"),
        "license": "other" if stated else "unknown",  # each image keeps its source's
        "language": ["en"],
        "task_categories": ["image-text-to-text", "visual-question-answering"],
        "tags": ["groundmill", "grounding", "pointing"],
        "size_categories": [_SIZE_CATEGORIES[min(max(digits - 3, 0), len(_SIZE_CATEGORIES) - 1)]],
    }
    written = io.StringIO()
    YAML().dump(content if export else content | _data_files(manifest), written)
    return written.getvalue().strip()


def _data_files(manifest: Manifest) -> dict[str, object]:
    """For `datasets.load_dataset`, which would otherwise take all the Parquet files for one table.

    Both splits are in the same files, and only a whole config can have a filter. So each split is a config, and
    nobody trains on the validation samples unawares.
    """
    if not (splits := sorted(manifest.counts.by_split)):
        return {}
    samples = [
        {"config_name": split, "data_files": [{"split": split, "path": "samples-*.parquet"}]}
        | {"filters": [["split", "==", split]], "default": split == splits[0]}
        for split in splits
    ]
    tables = [
        {"config_name": kind, "data_files": [{"split": kind, "path": f"{kind}-*.parquet"}]}
        for kind in ("images", "scenes")
    ]
    decoded = [{"name": "frame_id", "dtype": "string"}, {"name": "image", "dtype": "image"}]
    return {"configs": samples + tables, "dataset_info": [{"config_name": "images", "features": decoded}]}


def _count_tables(manifest: Manifest) -> list[str]:
    counts = manifest.counts
    tallies = {
        "Family": {} if manifest.mix else counts.by_family,
        "Dataset": {} if manifest.mix else counts.by_dataset,
        "Split": counts.by_split,
        "Answer form": counts.by_answer_form,
    }
    return [table(mix.HEADER, mix.table_of(manifest.mix))] * bool(manifest.mix) + [
        table((title, "Answers"), ((name, f"{count:,}") for name, count in tally.items()))
        for title, tally in tallies.items()
        if tally
    ]


def _input_rows(source: Input) -> list[tuple[str, ...]]:
    labels = ", ".join(_WHOSE_LABELS.get(origin, origin) for origin in source.label_origins)
    heading = (source.dataset, f"{source.episodes:,}", labels)
    return [
        (*(heading if number == 0 else ("", "", "")), licence, f"{count:,}")
        for number, (licence, count) in enumerate((source.images_by_licence or {"not stated": 0}).items())
    ]


def _restricted_images(manifest: Manifest) -> dict[str, str]:
    """Each warning that applies, with the datasets that it is about."""
    found = {}
    for pattern, warning in _WARNINGS_BY_PATTERN.items():
        by_dataset: Counter[str] = Counter()
        for source in manifest.inputs:
            for licence, count in source.images_by_licence.items():
                if re.search(pattern, licence.replace("_", "-"), re.IGNORECASE):
                    by_dataset[source.dataset] += count
        if by_dataset:
            found[warning] = ", ".join(f"{count:,} from {dataset}" for dataset, count in by_dataset.items())
    return found
