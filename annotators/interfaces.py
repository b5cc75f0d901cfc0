"""What each stage asks of a backend. A backend is built from `(settings: StageSettings, model: ModelRef)`.

Pictures are RGB, and boxes are pixel corners in the picture that was passed in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from PIL import Image

from groundmill.geometry import Box
from groundmill.masks import Mask
from groundmill.records import Frame, Term

# Model stages keep every score from here up, so that `decide` can change its thresholds without them.
SCORE_FLOOR = 0.2


@dataclass(frozen=True)
class Found:
    box: Box
    name: str | None
    score: float


@dataclass(frozen=True)
class Region:
    """A detection as a VLM sees it."""

    box: Box
    crop: Image.Image


class Lister(Protocol):
    def list_objects(self, frames: Sequence[Frame]) -> list[Term]:
        """What one camera's frames show. The stage adds the instruction's nouns itself."""


class Detector(Protocol):
    """One with a fixed set of classes also has the attribute `class_names`."""

    def detect(self, picture: Image.Image, terms: Sequence[Term]) -> list[Found]:
        """Boxes scoring at least `SCORE_FLOOR`, one for each thing, best first."""


class Segmenter(Protocol):
    def segment(self, picture: Image.Image, boxes: Sequence[Box]) -> list[tuple[Mask, float]]:
        """For each box, in order, a mask of the picture's size and its predicted IoU."""


class Recogniser(Protocol):
    def recognise(self, picture: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        """Named boxes. A concept detector looks for `terms`; a crop namer looks at `regions`."""


class Verifier(Protocol):
    def verify(self, claims: Sequence[tuple[Region, str]]) -> list[tuple[float | None, str]]:
        """For each region and name, the probability that the name is right (None if unverified) and the raw reply."""
