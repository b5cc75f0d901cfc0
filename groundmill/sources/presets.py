"""What is known about dataset families, from `presets.yaml`."""

import difflib
import functools
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import Field

from groundmill.errors import BadInput
from groundmill.settings.base import StrictModel
from groundmill.settings.schema import GripperSettings
from groundmill.settings.yaml_files import read_yaml


class PoseColumn(StrictModel):
    """A column that starts with x, y, z in metres, and then a rotation."""

    column: str
    rotation: Literal["euler_xyz", "quaternion_wxyz"]  # Euler angles are radians about fixed axes


class DepthColumn(StrictModel):
    column: str
    units_per_m: float


class GeometryColumns(StrictModel):
    """Where one camera's `CameraGeometry` is stored. RLDS fingerprints hash the field names of these three models."""

    depth: DepthColumn | None = None
    intrinsics: str | None = None
    world_to_camera: str | None = None


class Preset(StrictModel):
    name: str
    source: tuple[str, ...]  # where these facts came from
    met_real_data: bool
    # Patterns that choose it: the dataset's own name, or else its robot type together with one of its columns.
    family: str | None = None
    robot: str | None = None
    column: str = ""
    # Where the grippers are, if their names do not say. One whose column the dataset lacks is passed over.
    grippers: tuple[GripperSettings, ...] | None = None  # empty: the robot has none
    high_means_open: bool | dict[str, bool] | None = None  # for every arm, or by arm
    # Patterns for the columns that count that way, besides those in `grippers`. No other column takes the polarity.
    polarity_columns: tuple[str, ...] = ()
    min_travel: float = 0.0
    instruction_key: str | None = None
    # Patterns, as in a dataset's own settings.
    cameras: tuple[str, ...] | None = None
    moving_cameras: tuple[str, ...] | None = None
    bgr_cameras: tuple[str, ...] = ()
    picture_lag_frames: int = 0
    # The point between the fingers, in a pose's own axes. None: where on the arm the poses are is unknown.
    wrist_to_fingers_m: tuple[float, float, float] | None = None
    # What the RLDS format cannot say for itself. None of it replaces what another format stores.
    fps: float | None = None
    poses: dict[str, PoseColumn] = Field(default_factory=dict)  # by arm
    geometry: dict[str, GeometryColumns] = Field(default_factory=dict)  # by camera

    def speaks_of(self, column: str) -> bool:
        listed = [each.column for each in self.grippers or ()]
        return column in listed or any(fnmatchcase(column, pattern) for pattern in self.polarity_columns)


@functools.cache
def presets() -> dict[str, Preset]:
    content = read_yaml(Path(__file__).with_name("presets.yaml"))
    return {name: Preset(name=name, **facts) for name, facts in content.items()}


def find_preset(chosen: str | None, family: str, robot: str, columns: Iterable[str]) -> Preset | None:
    """The user's choice, or else the first that fits: by family before robot, since a robot serves many families."""
    if chosen == "none":
        return None
    if chosen:
        if chosen not in presets():
            close = difflib.get_close_matches(chosen, presets(), n=3, cutoff=0.3)
            raise BadInput(f"There is no preset {chosen!r}. The nearest: {', '.join(close) or 'none'}.")
        preset = presets()[chosen]
        return preset if family or preset.robot else _for_a_converted_copy(preset)
    listed, known = " ".join(columns), presets().values()
    by_family = [preset for preset in known if preset.family and re.search(preset.family, family.lower())]
    by_robot = [preset for preset in known if preset.robot and re.search(preset.robot, robot.lower())]
    return next(iter(by_family + [preset for preset in by_robot if re.search(preset.column, listed)]), None)


def _for_a_converted_copy(preset: Preset) -> Preset:
    """Converters reorder actions, invert grippers and correct colours, and the files do not say which did what."""
    grippers = () if preset.grippers == () else None
    return preset.model_copy(update={"grippers": grippers, "high_means_open": None, "bgr_cameras": ()})
