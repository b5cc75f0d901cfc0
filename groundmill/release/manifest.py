"""`manifest.json`: what a release holds, and what it was made from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from groundmill import names
from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.releases import MANIFEST_FILE
from groundmill.names import affordances
from groundmill.records.labels import Scene
from groundmill.records.review import REJECTED
from groundmill.release.blind import BlindScores
from groundmill.release.error_rates import ErrorRate
from groundmill.release.mix import MixRow
from groundmill.release.recipe import Recipe, split_of
from groundmill.release.shards import ShardTables
from groundmill.scoring.asks import ASKS, Asks
from groundmill.scoring.asks.base import DeclaredAsk
from groundmill.scoring.context import SceneView
from groundmill.util.hashing import digest, sha256_file
from groundmill.util.text_files import read_json

FORMAT_VERSION = 3
Model = TypeVar("Model", bound=BaseModel)


class Drop(BaseModel):
    reason: str
    count: int
    detail: str  # what the reason means, or one example of it


class FunnelStep(BaseModel):
    kept: int = 0
    drops: list[Drop] = []

    @property
    def total(self) -> int:
        return self.kept + sum(drop.count for drop in self.drops)


class Funnel(BaseModel):
    episodes: FunnelStep
    frames: FunnelStep
    boxes: FunnelStep
    scenes: FunnelStep = FunnelStep()
    questions: FunnelStep = FunnelStep()
    labels: dict[str, int]  # kept boxes by name

    @property
    def steps(self) -> dict[str, FunnelStep]:
        steps = {"episodes": self.episodes, "frames": self.frames, "boxes": self.boxes}
        return steps | ({"scenes": self.scenes} if self.scenes.total else {}) | {"questions": self.questions}

    def why_empty(self) -> str:
        name, step = next((name, step) for name, step in self.steps.items() if not step.kept)
        if not step.drops:
            return {
                "episodes": "No episode is in the lake: run `groundmill annotate`.",
                "boxes": "The detector found no box in any frame.",
            }.get(name, "The recipe's families have nothing to ask about the objects that were kept.")
        worst = step.drops[0]
        return f"All {step.total:,} {name} were dropped, {worst.count:,} of them as {worst.reason} ({worst.detail})."


class Counts(BaseModel):
    samples: int = 0
    answers: int = 0
    images: int = 0
    # Answers, by each of these.
    by_dataset: dict[str, int] = {}
    by_family: dict[str, int] = {}
    by_answer_form: dict[str, int] = {}
    by_split: dict[str, int] = {}

    def add(self, turns: pa.Table) -> None:
        """No sample or image may span two calls."""
        self.samples += len(turns["sample_id"].unique())
        self.answers += len(turns)
        self.images += len(pc.list_flatten(turns["frame_ids"]).unique())
        for column in ("dataset", "family", "answer_form", "split"):
            found = {each["values"]: each["counts"] for each in turns[column].value_counts().to_pylist()}
            tally = Counter(getattr(self, f"by_{column}")) + Counter(found)
            setattr(self, f"by_{column}", dict(sorted(tally.items())))


class Input(BaseModel):
    """A dataset that the release draws on."""

    dataset: str
    episodes: int  # with at least one sample
    fingerprint: str  # of those episodes' content
    images_by_licence: dict[str, int]  # several licences of one image are joined by " AND "; or "not stated"
    label_origins: list[str]  # "dataset", "model" or "review"


class CheckedBenchmark(BaseModel):
    """A benchmark that the release was kept apart from."""

    name: str
    pictures: int  # hashed
    ids: int  # known by name or checksum, with or without their image
    episodes_excluded: int = 0


class OwnAsk(BaseModel):
    """An ask that a family brought. A release declares it, and never holds its code."""

    family: str
    form: str
    needs: tuple[str, ...]


class Manifest(BaseModel):
    format_version: int = 1  # never the current one: a version's hash leaves out fields that have their default
    name: str
    version: str
    published_at: str
    recipe: dict[str, Any]
    settings: dict[str, Any]  # those that shape labels
    models: dict[str, list[str]]  # by stage, each as name@revision
    inputs: list[Input] = []
    benchmarks: list[CheckedBenchmark] = []
    benchmarks_not_checked: list[str] = []  # well-known ones whose images the workspace did not have
    splits_compared_by_looks: bool = False  # and not only byte for byte; the audit holds a release to its own rule
    splits_by_original: bool = False  # it has augmented copies of images, and keeps each image's on one side
    error_rates: list[ErrorRate] = []
    blind_scores: dict[str, BlindScores] = {}  # by family
    guessable_families: dict[str, str] = {}  # those that were left out whole, and how each could be guessed
    counts: Counts
    mix: list[MixRow] = []
    funnel: Funnel
    empty_because: str | None = None
    # The audit uses these four, so that it still holds after the shipped ones change.
    wordings: dict[str, list[str]]
    phrases: dict[str, list[str]] = {}
    lexicon: dict[str, Any]
    affordances: dict[str, Any] = {}
    own_asks: dict[str, OwnAsk] = {}  # by name
    checksums: dict[str, str]  # SHA-256 of each data file

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def is_first_format(self) -> bool:
        """It had no card, provenance or caps, and could deny a name that the lexicon does not know."""
        return self.format_version == 1

    @property
    def has_no_shortcuts(self) -> bool:
        """Formats 1 and 2 balanced only exact pairs, had no shares, and let a turn repeat an earlier one."""
        return self.format_version >= 3

    @property
    def asks(self) -> Asks:
        return {**ASKS, **{name: DeclaredAsk(name, own.form, own.needs) for name, own in self.own_asks.items()}}

    def split_of(self, scene: Scene, recipe: Recipe) -> str:
        return split_of(scene.dataset, scene.episode, scene.task, recipe, by_original=self.splits_by_original)

    def view_of(self, scene: Scene, frame_ids: Sequence[str]) -> SceneView:
        return SceneView.of(scene, frame_ids, vets_names=not self.is_first_format)

    @contextmanager
    def using_its_names(self) -> Iterator[None]:
        """Queries about a release are resolved by the tables that it was made with, and not by today's."""
        with names.using(self.lexicon), affordances.using(self.affordances):
            yield

    def content_version(self) -> str:
        """Of everything but the name and the time. Unset fields stay out, so that adding one changes no version."""
        content = self.model_dump(mode="json", exclude={"name", "version", "published_at"}, exclude_defaults=True)
        return digest(content)[:12]

    def headline(self) -> str:
        if self.empty_because:
            return f"It is empty. {self.empty_because}"
        counts, target = self.counts, self.recipe["target_samples"]
        unasked = {drop.reason: drop.count for drop in self.funnel.questions.drops}
        is_short = counts.samples < target and "over_target" not in unasked
        shortfall = ", which is all that the data gives under the recipe's rules" if is_short else ""
        held = f"{counts.answers:,} answers about {counts.images:,} images"
        waiting = sum(drop.count for drop in self.funnel.episodes.drops if drop.reason in ("pending", "failed"))
        left_out = f" Episodes left out as pending or failed: {waiting:,}." if waiting else ""
        left_out += f" Answers left out as rejected: {unasked[REJECTED]:,}." if REJECTED in unasked else ""
        return " ".join([f"{counts.samples:,} of {target:,} samples{shortfall}: {held}.{left_out}", *self.shortfalls()])

    def shortfalls(self) -> list[str]:
        """A sentence for each share or family that the recipe asks for and the data cannot give."""
        guessable = (f"The family {name} is left out: {how}." for name, how in self.guessable_families.items())
        return [*(row.shortfall() for row in self.mix if row.short_by), *guessable]

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    return read_versioned(folder, Manifest, FORMAT_VERSION, "The release at")


def read_versioned(folder: Path, model: type[Model], newest_format: int, subject: str) -> Model:
    try:
        content = read_json(folder / MANIFEST_FILE)
        if (found := content["format_version"]) > newest_format:
            raise BadInput(f"{subject} {folder} has format {found}; this groundmill reads up to {newest_format}.")
        return model.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GroundmillError(f"{folder / MANIFEST_FILE} is missing or damaged.") from error


def data_files(folder: Path, pattern: str = "*.parquet") -> list[Path]:
    """Not hidden ones, which nothing reads: macOS leaves a `._NAME` beside each file that it copies."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def read_intact_manifest(folder: Path, pattern: str = "*.parquet") -> Manifest:
    """Having checked the data files that match `pattern`."""
    manifest = read_manifest(folder)
    if manifest.content_version() != manifest.version:
        raise GroundmillError(f"The release at {folder} is damaged: its manifest has changed since it was published.")
    found = {path.name for path in data_files(folder, pattern)}
    for name in sorted(found | {name for name in manifest.checksums if Path(name).match(pattern)}):
        if name not in found:
            raise GroundmillError(f"The release at {folder} is damaged: {name} is missing.")
        if sha256_file(folder / name) != manifest.checksums.get(name):
            raise GroundmillError(f"The release at {folder} is damaged: {name} has no matching checksum.")
    return manifest


class InputTally:
    def __init__(self) -> None:
        self._fingerprints: dict[str, dict[str, str]] = defaultdict(dict)
        self._licences: dict[str, Counter[str]] = defaultdict(Counter)
        self._origins: dict[str, set[str]] = defaultdict(set)

    def add(self, shard: ShardTables) -> None:
        scenes, images = (
            shard.scenes,
            np.bincount(shard.images_by_scene()["scene"], minlength=len(shard.scenes)).tolist(),
        )
        rows = scenes.select(["dataset", "episode", "fingerprint", "licences"]).to_pylist()
        for row, count in zip(rows, images, strict=True):
            self._fingerprints[row["dataset"]][row["episode"]] = row["fingerprint"]
            self._licences[row["dataset"]][" AND ".join(row["licences"]) or "not stated"] += count
        for dataset in scenes["dataset"].unique().to_pylist():
            own = scenes.filter(pc.field("dataset") == dataset)
            objects = pc.list_flatten(own["objects"]).combine_chunks()
            self._origins[dataset].update(objects.field("origin").filter(objects.field("kept")).unique().to_pylist())
            if any(len(pc.list_flatten(own[column])) for column in ("conversations", "expressions")):
                self._origins[dataset].add("dataset")

    def inputs(self) -> list[Input]:
        return [
            Input(
                dataset=dataset,
                episodes=len(fingerprints),
                fingerprint=digest(fingerprints),
                images_by_licence=dict(sorted(self._licences[dataset].items())),
                label_origins=sorted(self._origins[dataset]),
            )
            for dataset, fingerprints in sorted(self._fingerprints.items())
        ]
