"""What the annotators see of a recording, whatever its file format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable

MAX_EPISODE_FRAMES = 2_000_000  # 18 hours at 30 frames a second
MAX_IMAGE_PIXELS = 50_000_000  # 8K is 33 million

Images = dict[int, Image.Image | Unreadable]  # by frame index; RGB and upright


@dataclass(frozen=True)
class Gripper:
    """Where one arm's gripper signal is, and how to read it."""

    arm: str
    column: str
    indices: tuple[int, ...]  # averaged, for a hand with several fingers
    high_means_open: bool
    basis: str  # why this polarity, for the user to judge
    min_travel: float = 0.0  # in the signal's units; an episode with less never used this gripper
    relative: bool = False  # the signal says "open", "close" or "hold", and not how far open
    is_guessed: bool = False  # whether its polarity is only an assumption


@dataclass(frozen=True)
class CameraGeometry:
    """What is known of one image in 3D. Axes are OpenCV's: x right, y down, z forward."""

    depth_m: NDArray[np.floating] | None = None  # the image's height x width, along z; 0 or NaN where unknown
    intrinsics: NDArray[np.floating] | None = None  # 3 x 3, in pixels
    world_to_camera: NDArray[np.floating] | None = None  # 4 x 4, in metres


@dataclass(frozen=True)
class Recording:
    """One episode's signals. Every array has a row for each frame."""

    fps: float
    timestamps_s: NDArray[np.float64]
    instructions: Sequence[str]  # the one in force at each frame; may be blank
    actions: NDArray[np.float64]  # frames x values, without the grippers
    gripper_signals: dict[Gripper, NDArray[np.float64]]  # how far open or closed, never relative
    cameras: tuple[str, ...]
    missing_cameras: dict[str, str]  # each with its reason
    subtask_starts: tuple[int, ...] = ()  # frame indices
    poses: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # by arm: x, y, z in metres, quaternion xyzw
    moving_cameras: frozenset[str] = frozenset()  # going by names and presets, which the video may overrule
    is_movement_stated: bool = False  # whether they are the user's own word, which it may not
    notes: tuple[str, ...] = ()  # what the reader recovered or left out

    @property
    def length(self) -> int:
        return len(self.timestamps_s)

    @property
    def instruction(self) -> str:
        return next((text for text in self.instructions if text), "")


class Recordings(Protocol):
    """A dataset of recordings. Each method raises `Unreadable` for that episode or camera alone."""

    def read(self, episode: str) -> Recording: ...

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str: ...

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images: ...

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry: ...

    def licence(self, episode: str, camera: str) -> str | None: ...
