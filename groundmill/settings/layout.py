"""A dataset's `layout` setting. docs/guides/recordings.md explains it, and how a place is written."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_serializer, model_validator

from groundmill.settings.base import StrictModel, Text, one_is_a_list

PLACEHOLDER = re.compile(r"\{(\w+)\}")
# One pattern alone stays whole, since a folder's name may hold a comma.
Patterns = Annotated[tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class CameraLayout(StrictModel):
    pictures: Text
    upside_down: bool = False  # stored bottom row first, as OpenGL renders
    depth: Text | None = None
    depth_unit_m: float | None = Field(default=None, gt=0)  # None: whole numbers are millimetres, others metres
    intrinsics: Text | None = None
    camera_to_world: Text | None = None
    world_to_camera: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_place_alone_is_the_images(cls, value: Any) -> Any:
        return {"pictures": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.camera_to_world and self.world_to_camera:
            raise ValueError("give camera_to_world or world_to_camera, not both")
        return self

    @model_serializer(mode="wrap")
    def _as_short_as_it_can_be_typed(self, serialise: Callable[[Self], Any]) -> Any:
        return self.pictures if self.model_fields_set == {"pictures"} else serialise(self)

    def places(self) -> list[str]:
        places = (self.pictures, self.depth, self.intrinsics, self.camera_to_world, self.world_to_camera)
        return [place for place in places if place]


class PoseLayout(StrictModel):
    position: Text  # x, y, z in metres
    quaternion_xyzw: Text | None = None
    quaternion_wxyz: Text | None = None
    roll_pitch_yaw: Text | None = None  # radians, about the fixed x, y and z axes
    axis_angle: Text | None = None

    @model_validator(mode="after")
    def _one_rotation(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 2:
            raise ValueError("give one of quaternion_xyzw, quaternion_wxyz, roll_pitch_yaw and axis_angle")
        return self

    @property
    def rotation(self) -> tuple[str, str]:
        """Its convention and its place."""
        return next(iter(self.model_dump(exclude_none=True, exclude={"position"}).items()))


class Layout(StrictModel):
    episodes: Patterns = Field(min_length=1)  # patterns of files
    # Where one file holds many episodes, one of these three parts them.
    groups: Text | None = None
    episode_ends: Text | None = None
    episode_column: Text | None = None
    cameras: dict[Text, CameraLayout] = Field(default_factory=dict)
    signals: dict[Text, Text] = Field(default_factory=dict)
    instruction: Text | None = None
    time: Text | None = None
    fps: float | Text | None = Field(default=None, union_mode="left_to_right")  # a number, or its place
    poses: dict[Text, PoseLayout] = Field(default_factory=dict)  # by arm

    @field_validator("cameras", "signals", mode="before")
    @classmethod
    def _listed_places_name_themselves(cls, value: Any) -> Any:
        value = one_is_a_list(value)
        is_list = isinstance(value, list) and all(isinstance(place, str | int | float) for place in value)
        return {place: place for place in value} if is_list else value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if sum(map(bool, (self.groups, self.episode_ends, self.episode_column))) > 1:
            raise ValueError("give only one of groups, episode_ends and episode_column")
        if isinstance(self.fps, float) and self.fps <= 0:
            raise ValueError("fps must be above 0")
        known = set.intersection(*(set(PLACEHOLDER.findall(pattern)) for pattern in self.episodes))
        known |= set(PLACEHOLDER.findall(self.groups or ""))
        known |= {"index"} if self.episode_ends or self.episode_column else set()
        for place in self.places():
            if unknown := sorted(set(PLACEHOLDER.findall(place)) - known):
                raise ValueError(f"{place} has {{{unknown[0]}}}, which `episodes` does not name")
        return self

    @model_serializer(mode="wrap")
    def _as_short_as_it_can_be_typed(self, serialise: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        content = serialise(self)
        if len(self.episodes) == 1:
            content["episodes"] = self.episodes[0]
        if self.signals and all(name == place for name, place in self.signals.items()):
            content["signals"] = list(self.signals)
        return content

    def places(self) -> Iterator[str]:
        """Everything that is read for an episode."""
        yield from (place for camera in self.cameras.values() for place in camera.places())
        yield from self.signals.values()
        yield from (place for place in (self.instruction, self.time, self.fps) if isinstance(place, str))
        yield from (place for pose in self.poses.values() for place in (pose.position, pose.rotation[1]))
