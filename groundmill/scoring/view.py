"""What a question is asked about, and the two things that asking can give: a truth, or a reason not to ask."""

import functools
from dataclasses import dataclass, field

from groundmill.geometry import Point
from groundmill.masks import Mask
from groundmill.records import Frame, Looks, Scene, SceneObject


@dataclass(frozen=True, eq=False)
class View:
    """A scene, and the frames of it that a sample shows. An answer's coordinates are in the last of them."""

    scene: Scene
    frames: tuple[Frame, ...]

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @functools.cached_property
    def objects(self) -> list[SceneObject]:
        """Every region of the frame, rejected ones included."""
        return [each for each in self.scene.objects if each.frame_id == self.frame.frame_id]

    @functools.cached_property
    def coverage(self) -> dict[str, str]:
        """`complete` or `absent`, by name."""
        rows = (row for row in self.scene.coverage if row.frame_id == self.frame.frame_id)
        return {name: row.state for row in rows for name in row.names}

    def by_id(self, object_id: str | None) -> SceneObject | None:
        return next((each for each in self.objects if each.object_id == object_id), None)

    def looks(self, each: SceneObject) -> Looks:
        return next((looks for looks in self.scene.looks if looks.object_id == each.object_id), Looks(each.object_id))


@dataclass(frozen=True)
class Truth:
    objects: tuple[SceneObject, ...] = ()  # those that answer the question; none where it is known that none does
    references: tuple[SceneObject, ...] = ()  # others that the answer depends on
    region: Mask | None = field(default=None, compare=False)  # where a point is right, if that is not on an object
    path: tuple[Point, ...] = ()
    text: str | None = None  # a yes or no that does not follow from `objects`, or a dataset's own answer


@dataclass(frozen=True)
class Unknown:
    reason: str
