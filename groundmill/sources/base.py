"""The interface that a format implements. A reader only translates files: choosing cameras, guessing grippers,
clipping boxes and the like are done once, for every format, by `RecordingSource` and `LabelledSource`."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import BadInput
from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Box, Point, Size
from groundmill.records.labels import ArmPath, GripperEvent, KeyframeReason, ObjectKind, Rle
from groundmill.records.recording import CameraGeometry, Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.files.base import DatasetFiles


@dataclass(frozen=True)
class Assumption:
    """A choice that the files left open, in words for `inspect`. It changes no key, and withholds no question."""

    subject: str  # "Camera top"
    reading: str  # "moves with the robot"
    basis: str  # "measured in 3 episodes"
    override: str = ""  # the dataset setting, as YAML, that reads it another way: "moving_cameras: []"


class Reader(ABC):
    """Readers are pickled to Ray actors, so they hold no open file, and nothing that grows with episodes read.

    The constructor raises `BadInput` if the dataset cannot be read at all. A method that takes an episode raises
    `Unreadable` for that episode alone.
    """

    format: str
    notes: Sequence[str] = ()  # what `inspect` should tell the user about how the files were understood
    assumptions: Sequence[Assumption] = ()

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        self.files = files
        self.settings = settings

    @classmethod
    @abstractmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        """Quick, and with no optional library."""

    @abstractmethod
    def episodes(self) -> list[str]:
        """Every listed episode in order, absent ones too. A still image is an episode: its path without extension."""

    def is_present(self, episode: str) -> bool:
        """A cheap guess, by which `max_episodes` counts."""
        return True

    @abstractmethod
    def signature(self, episode: str) -> str:
        """Changes whenever the episode might have; usually a digest of `files.stat`. Never raises `Unreadable`."""

    def earlier_signature(self, episode: str) -> str | None:
        """What `signature` gave before the reader last changed, if this episode is still read in the same way."""
        return None

    def disowns(self, episode: str, camera: str) -> bool:
        """Whether images once read under these names were the wrong ones. A camera that is only gone keeps labels."""
        return False


@dataclass(frozen=True)
class RawEpisode:
    """One recorded episode as its files have it."""

    timestamps_s: NDArray[np.float64]  # from the episode's start; one for each frame
    fps: float
    cameras: Sequence[str]
    missing_cameras: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    # Column -> frames x values. Commands' names start with `action`. A row too few or too many is mended later.
    signals: Mapping[str, NDArray] = field(default_factory=dict)
    instructions: Sequence[str] | str = ""  # for each frame, or for the whole episode
    texts: Mapping[str, Sequence[str] | str] = field(default_factory=dict)  # by key, for `instruction_key` to choose
    subtask_starts: Sequence[int] = ()  # beyond the frames at which the instruction changes
    poses: Mapping[str, NDArray] = field(default_factory=dict)  # by arm: x, y, z in metres, quaternion xyzw
    # What the files leave unsaid, and the reader had to assume.
    is_fps_guessed: bool = False
    unknown_colour_order: Sequence[str] = ()  # cameras
    unknown_depth_unit: Sequence[str] = ()
    notes: Sequence[str] = ()  # for `inspect`: what was recovered or left out in this episode alone


class RecordingReader(Reader):
    """Recordings, which go through the annotators."""

    robot: str = ""  # the robot type that the files state
    family: str = ""  # the dataset's own name for itself, such as `bridge_dataset`
    value_names: Mapping[str, Sequence[str]] = {}  # by column, where the files name its values
    # What the reader worked out about a layout that nobody described. `add` saves these dataset settings.
    drafted_settings: Mapping[str, object] = {}
    # Dataset settings that the format itself implies, such as `grippers`. The user's own win over them.
    implied_settings: Mapping[str, object] = {}
    states_colour_order: bool = False  # whether `implied_settings` has `bgr_cameras` from the dataset's own makers
    swapped_cameras: Sequence[str] = ()  # for `inspect`: those whose red and blue the reader itself swaps back
    # How a benchmark in this format is searched for images to keep out of releases.
    reads_image_files: bool = False  # each frame is an image file, so the files are hashed in place of the episodes
    ignores_other_files: bool = False  # it picks its own files out of a folder that may hold anything

    @abstractmethod
    def fingerprint(self, episode: str) -> str:
        """A hash of the episode's own rows and images, unchanged by moving it or by appending others to its file."""

    @abstractmethod
    def read(self, episode: str) -> RawEpisode:
        """Decodes no image."""

    def glance(self, episode: str) -> RawEpisode:
        """For guesses about a remote dataset: the signals, texts and cameras, without fetching the images."""
        return self.read(episode)

    @abstractmethod
    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        """The file that holds the image, relative to the dataset."""

    @abstractmethod
    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        """Decodes those frames, and as few others as the format allows."""

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        return CameraGeometry()

    def licence(self, episode: str, camera: str) -> str | None:
        """Where an image has one of its own."""
        return None


@dataclass(frozen=True)
class Label:
    """One annotation, in pixels of the upright image. It needs a box, a mask or a point.

    Stored ids and fingerprints hash the order and names of its fields, and of `LabelledPicture`'s: only add at the end.
    """

    name: str | None  # verbatim
    key: str = ""  # what a part, an expression or a contact calls it; unique in its image
    box: Box | None = None
    mask: Mask | Rle | None = None  # the visible pixels
    point: Point | None = None
    kind: ObjectKind = "thing"  # a crowd region is `ignore`
    parent_key: str | None = None
    attributes: Sequence[str] = ()
    unusable: str | None = None  # why the reader could not use it; its name's set is then not complete
    other_names: Sequence[str] = ()  # what else it might be called: it is a possible rival for each
    role: Literal["moved", "destination"] | None = None  # in the task that the image's instruction sets
    rest: Mask | Rle | None = None  # for the moved thing, before it is moved: the pixels that it will cover in the end
    track: str = ""  # shared by the labels of one physical thing in the example's images


@dataclass(frozen=True)
class LabelledPicture:
    path: str  # relative to the dataset; it may be absent
    labels: Sequence[Label] = ()
    declared_size: Size | None = None  # what the annotations say; it settles EXIF rotation
    complete: Sequence[str] = ()  # names of which every instance, if there is any, is among the labels
    expressions: Sequence[tuple[str, Sequence[str]]] = ()  # text, and its labels' keys (none: it matches nothing)
    contacts: Sequence[tuple[str, str]] = ()  # the keys of a hand and of what it touches
    geometry: CameraGeometry = field(default_factory=CameraGeometry)
    camera: str = "image"
    frame_index: int = 0  # images that share one show the same instant
    timestamp_s: float = 0.0
    reason: KeyframeReason = "start"
    instruction: str = ""
    licence: str | None = None  # the image's own; an SPDX id where there is one
    # For any of `contacts`, the touched thing's pixels at the touch.
    contact_regions: Mapping[tuple[str, str], Mask | Rle] = field(default_factory=dict)
    presumed: Sequence[str] = ()  # labelled names, of which the image may show more


@dataclass(frozen=True)
class LabelledExample:
    pictures: Sequence[LabelledPicture]  # usually one
    conversations: Sequence[Sequence[tuple[str, str]]] = ()  # questions and answers about all of the images
    gripper_events: Sequence[GripperEvent] = ()
    arm_paths: Sequence[ArmPath] = ()


class LabelledReader(Reader):
    """Labelled images, which skip the annotators."""

    labels_every_occurrence: bool = False  # whether the format promises that a name is labelled wherever it occurs

    @abstractmethod
    def read(self, episode: str) -> LabelledExample:
        """Raises `Unreadable` if a file that holds labels is missing or damaged."""

    def encoded_pictures(self, episode: str, images: Sequence[LabelledPicture]) -> list[bytes]:
        """Each image's file. A format whose paths are videos decodes them here."""
        return [self.files.read(each.path) for each in images]


def require(module: str, extra: str) -> Any:
    """Imports a library that only some formats need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BadInput(
            f"This format needs the package {module.partition('.')[0]}. In the checkout, run: pip install '.[{extra}]'"
        ) from error
