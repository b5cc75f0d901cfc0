"""What a backend declares, and what each stage asks of it. docs/guides/own-backend.md shows how to write one.

Images are RGB, and boxes are pixel corners in the image that was passed in.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from groundmill.imaging.masks import Mask
from groundmill.models.refs import ModelRef
from groundmill.records.geometry import Box, suppress_duplicates
from groundmill.records.labels import Frame, NameScore, Term
from groundmill.settings.base import Text
from groundmill.settings.schema import Profile, StageSettings

# Unless a backend has its own, it keeps every score from here up, so that `decide` can change its thresholds.
SCORE_FLOOR = 0.2
# Always looked for, so that they take their own boxes and no object's name is put on them.
ABSORBING_NAMES = ("robot arm", "robot gripper", "hand", "table")


@dataclass(frozen=True)
class Found:
    """A box from a detector or a recogniser. `records.Detection` and `records.Concept` explain the optional fields."""

    box: Box
    name: str | None
    score: float
    names: tuple[NameScore, ...] = ()
    mirror: tuple[float, float] | None = None  # score and IoU
    second_score: float | None = None


@dataclass(frozen=True)
class Region:
    """An object as a recogniser or a verifier sees it."""

    box: Box
    crop: Image.Image
    suggested: tuple[str, ...] = ()  # the detector's names for it


def without_duplicates(found: Sequence[Found], max_iou: float) -> list[Found]:
    """One box for each object, best first."""
    best = suppress_duplicates([each.box for each in found], [each.score for each in found], max_iou)
    return [found[index] for index in best]


def with_absorbers(terms: Sequence[Term]) -> list[Term]:
    return [*terms, *(Term("", name, "", "probe") for name in ABSORBING_NAMES)]


class Backend:
    stage: ClassVar[str]
    name: ClassVar[str]  # as `groundmill.yaml` gives it
    version: ClassVar[int] = 1  # raise it when the output changes: this backend's users then run the stage again
    # A subclass gives defaults and adds settings. An added one reruns the stage unless it is in `operating_settings`.
    # One whose name ends in `_model` is pinned like `model`, and passed to the constructor under that name.
    Settings: ClassVar[type[StageSettings]] = StageSettings
    operating_settings: ClassVar[tuple[str, ...]] = ()
    profile_defaults: ClassVar[dict[Profile, dict[str, Any]]] = {}
    needs_model: ClassVar[bool] = False
    model_is_file: ClassVar[bool] = False  # and not a transformers folder
    can_be_served: ClassVar[bool] = False  # it takes `urls`, and can run on vLLM replicas
    needs_actor: ClassVar[bool] = True
    follows_precision: ClassVar[bool] = False  # the `precision` setting; otherwise its model computes in fp32

    def __init__(self, settings: Any, model: Any) -> None:
        self.settings: Any = settings
        self.model: ModelRef = model

    @classmethod
    def data_version(cls) -> str | None:
        """A hash of any data, besides its models, that changes its output."""
        return None


class Lister(Backend, ABC):
    stage = "vocabulary"
    # That a name was not listed does not show it to be absent. So many such names are added, for the detector to try.
    probes: ClassVar[int] = 0

    @abstractmethod
    def list_objects(self, frames: Sequence[Frame]) -> list[Term]:
        """What to look for in one camera's frames. The stage adds the instruction's nouns and the user's list."""


class DetectorSettings(StageSettings):
    proposals_model: Text | None = None  # a SAM that adds nameless boxes


class Detector(Backend, ABC):
    stage = "detect"
    Settings = DetectorSettings
    # Where the segmenter is a `Tracker` and the camera stands still, it sees only every so many keyframes.
    keyframe_stride: ClassVar[int] = 1
    calibration: ClassVar[Path | None] = None  # as `groundmill calibrate` writes it
    rival_floor: ClassVar[float] = 0.0  # a rejected box that scores less casts no doubt on other objects
    episodes_per_batch: ClassVar[int] = 1  # more, if it overrides `detect_each`

    @abstractmethod
    def detect(self, images: Sequence[Image.Image], terms: Sequence[Term]) -> list[list[Found]]:
        """For each image, one box for each object, best first."""

    def detect_each(self, images: Sequence[Image.Image], terms: Sequence[Sequence[Term]]) -> list[list[Found]]:
        """With terms for each image. They are all the same, unless it takes more than one episode for a batch."""
        return self.detect(images, terms[0])

    def looks_for(self, terms: Sequence[Term]) -> Collection[str]:
        """The names that it would have boxed. No other is ever said to be absent."""
        return {term.name for term in terms}

    def wants_proposals(self, terms: Sequence[Term]) -> bool:
        return True


class Segmenter(Backend, ABC):
    stage = "segment"

    @abstractmethod
    def segment(self, image: Image.Image, boxes: Sequence[Box]) -> list[tuple[Mask, float]]:
        """For each box, in order, a mask of the image's size and its predicted IoU."""


class Tracker(Segmenter):
    @abstractmethod
    def follow(self, image: Image.Image, box: Box, others: Sequence[Image.Image]) -> Iterator[tuple[Mask, float]]:
        """The boxed object in each of the other images, nearest first, with an empty mask where it is hidden.

        The stage may stop before the last.
        """


class Recogniser(Backend, ABC):
    stage = "recognise"
    ranks_names: ClassVar[bool] = False  # a region's scores are shares of one, over the whole vocabulary
    reads_crops: ClassVar[bool] = True
    is_trusted = True  # it is worth asking about a detector's own classes

    @abstractmethod
    def recognise(self, image: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        """Named boxes. A concept detector looks for `terms`; a crop namer looks at `regions`."""


class Verifier(Backend, ABC):
    stage = "verify"
    # Its verdicts choose among names, and its "no" is final. Otherwise they only move the confidence.
    is_trusted = True

    @abstractmethod
    def verify(self, claims: Sequence[tuple[Region, str]]) -> list[tuple[float | None, str]]:
        """For each region and name, the probability that the name is right (None if unverified) and the raw reply."""
