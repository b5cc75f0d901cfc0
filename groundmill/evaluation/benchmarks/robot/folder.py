"""RobotGrounding's 14 scoring groups, and its files in the lake's `benchmarks/NAME/`, which need nothing else."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from pydantic import BaseModel

from groundmill.errors import BadInput, GroundmillError
from groundmill.evaluation.benchmark import TruthOrigin
from groundmill.lake.arrow import from_table
from groundmill.records.geometry import area
from groundmill.release.manifest import read_versioned
from groundmill.scoring.judge import AnswerKey
from groundmill.util.hashing import digest, sha256_file

GROUPS = (
    *("name_point", "box_iou_0.5", "box_iou_0.75", "attribute", "position_or_relation", "task_role", "placement"),
    *("spatial_yes_no", "every_instance", "existence", "attribute_existence", "counting", "small_objects"),
    "cross_view",
)
# A kind of question is named as its group is, but for this one, which feeds two.
BOX = "box"
BOX_IOUS = {"box_iou_0.5": 0.5, "box_iou_0.75": 0.75}
MAX_SMALL_SHARE = 0.005  # of the image, for the object's box

_KIND_OF_TEMPLATE = {
    "category.point": "name_point",
    "attribute.point": "attribute",
    "position.point": "position_or_relation",
    "relation.point": "position_or_relation",
    "task_role.point": "task_role",
    **dict.fromkeys(("category.box", "attribute.box", "position.box", "relation.box", "task_role.box"), BOX),
    "destination.point": "placement",
    "free_space.point": "placement",
    "spatial_yes_no.yes_no": "spatial_yes_no",
    "every_instance.points": "every_instance",
    "existence.point_or_none": "existence",
    "attribute_existence.point_or_none": "attribute_existence",
    "count.number": "counting",
    "cross_view.point": "cross_view",
    "cross_view.box": "cross_view",
}
TEMPLATES = frozenset(_KIND_OF_TEMPLATE)
FAMILIES = tuple(dict.fromkeys(template.partition(".")[0] for template in _KIND_OF_TEMPLATE))


def kind_of(template: str, key: AnswerKey) -> str:
    is_small = template == "category.point" and area(key.targets[0].box) < MAX_SMALL_SHARE * key.size[0] * key.size[1]
    return "small_objects" if is_small else _KIND_OF_TEMPLATE[template]


def groups_of(kind: str) -> tuple[str, ...]:
    return tuple(BOX_IOUS) if kind == BOX else (kind,)


FORMAT_VERSION = 1
MANIFEST_FILE, QUESTIONS_FILE, IMAGES_FILE = "manifest.json", "questions.parquet", "images.parquet"
PAGE_FILE = "questions.html"


@dataclass(frozen=True, slots=True)
class StoredQuestion:
    """Stored column for column, so a new field needs a default. Its `repr` is hashed: rename nothing in it."""

    question_id: str
    kind: str
    dataset: str
    episode: str
    frame_ids: tuple[str, ...]
    template: str
    query: str  # JSON
    question: str
    answer: str
    key: AnswerKey
    origin: TruthOrigin


class RobotManifest(BaseModel):
    format_version: int
    name: str
    version: str  # a hash of the episodes, questions and images
    episodes: dict[str, list[str]]  # by dataset
    questions: int
    questions_by_group: dict[str, int]  # all 14
    questions_by_origin: dict[TruthOrigin, int]
    trained_on_by: dict[str, int]  # how many of the episodes each earlier release, as NAME@VERSION, trains on
    checksums: dict[str, str]

    @property
    def empty_groups(self) -> list[str]:
        return [group for group in GROUPS if not self.questions_by_group[group]]

    def notes(self) -> list[str]:
        origins = ", ".join(
            f"{count:,} {'as their dataset labels them' if origin == 'dataset' else origin}"
            for origin, count in self.questions_by_origin.items()
        )
        notes = [f"{self.name}, version {self.version}, has {self.questions:,} questions. Their truth: {origins}."]
        if "model-labelled" in self.questions_by_origin:
            notes.append("A model-labelled truth may be wrong, and favours models that trained on the same annotators.")
        if empty := self.empty_groups:
            notes.append(
                f"The score is a mean over {len(GROUPS) - len(empty)} of the {len(GROUPS)} groups, and is not the "
                f"full score. No question is in: {', '.join(empty)}."
            )
        return notes + [
            f"Release {release} trains on {count:,} of these episodes: a model trained on it scores too well."
            for release, count in self.trained_on_by.items()
        ]


def version_of(episodes: dict[str, list[str]], questions: list[StoredQuestion]) -> str:
    return digest(episodes, [repr(each) for each in questions])[:12]  # a frame's id hashes its image


def find_robot_grounding(lake_folder: Path, name_or_path: str | None) -> Path:
    """None finds the only one that there is."""
    held = {path.parent.name: path.parent for path in lake_folder.glob(f"benchmarks/[!.]*/{QUESTIONS_FILE}")}
    if name_or_path is None and len(held) == 1:
        return next(iter(held.values()))
    if name_or_path in held:
        return held[name_or_path]
    if name_or_path and (Path(name_or_path).expanduser() / QUESTIONS_FILE).is_file():
        return Path(name_or_path).expanduser()
    wanted = f"{name_or_path!r} is not a RobotGrounding benchmark or the folder of one. " if name_or_path else ""
    if not held:
        raise BadInput(f"{wanted}The lake holds no RobotGrounding benchmark: make one with `groundmill hold-out`.")
    raise BadInput(f"{wanted}Choose one with --data: {', '.join(sorted(held))}.")


def read_robot_manifest(folder: Path) -> RobotManifest:
    """It checks the other files against their checksums too."""
    manifest = read_versioned(folder, RobotManifest, FORMAT_VERSION, "The benchmark")
    for name in (QUESTIONS_FILE, IMAGES_FILE):
        if not (folder / name).is_file() or sha256_file(folder / name) != manifest.checksums.get(name):
            raise GroundmillError(f"{folder / name} is missing, or has changed since the benchmark was made.")
    return manifest


def read_questions(folder: Path) -> list[StoredQuestion]:
    return list(from_table(pq.read_table(folder / QUESTIONS_FILE, partitioning=None), StoredQuestion))
