"""What a question is asked about, and what asking can give: a truth, or a reason not to ask."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Point
from groundmill.records.labels import Frame, Looks, Scene, SceneObject

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class SceneView:
    """A scene, and the frames of it that a sample shows. An answer's coordinates are in the last of them."""

    scene: Scene
    frames: tuple[Frame, ...]
    vets_names: bool = True  # releases of format 1 could deny a name that the lexicon does not know
    _worked_out: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, scene: Scene, frame_ids: Sequence[str], *, vets_names: bool = True) -> "SceneView":
        by_id = {frame.frame_id: frame for frame in scene.frames}
        return cls(scene, tuple(by_id[each] for each in frame_ids), vets_names)

    @functools.cached_property
    def frame(self) -> Frame:
        return self.frames[-1]

    @functools.cached_property
    def frame_ids(self) -> tuple[str, ...]:
        return tuple(frame.frame_id for frame in self.frames)

    @functools.cached_property
    def objects(self) -> list[SceneObject]:
        """Every region of the frame, rejected ones included."""
        return [each for each in self.scene.objects if each.frame_id == self.frame.frame_id]

    @functools.cached_property
    def coverage(self) -> dict[str, str]:
        """`complete` or `absent`, by name. `Ask.truth` withholds the answers that need more than a presumption."""
        rows = (row for row in self.scene.coverage if row.frame_id == self.frame.frame_id)
        return {name: "complete" if row.state == "presumed" else row.state for row in rows for name in row.names}

    @functools.cached_property
    def presumed(self) -> frozenset[str]:
        """Names of which the frame may show more than are labelled."""
        rows = (row for row in self.scene.coverage if (row.frame_id, row.state) == (self.frame.frame_id, "presumed"))
        return frozenset(name for row in rows for name in row.names)

    @functools.cached_property
    def kept_objects(self) -> list[SceneObject]:
        return [each for each in self.objects if each.kept and each.kind == "thing"]

    @functools.cached_property
    def restored(self) -> "SceneView | None":
        """As it would be if the user had set no object aside; None if they have not."""
        if not any(each.is_set_aside for each in self.scene.objects):
            return None
        objects = tuple(replace(o, kept=True, drop_reason=None) if o.is_set_aside else o for o in self.scene.objects)
        return SceneView(replace(self.scene, objects=objects), self.frames, self.vets_names)

    @functools.cached_property
    def by_track(self) -> dict[str, SceneObject]:
        """The kept objects that are their track's only one in the frame."""
        track_of = {row.object_id: row.track_id for row in self.scene.tracks}
        tracked = [(track_of[each.object_id], each) for each in self.kept_objects if each.object_id in track_of]
        counts = Counter(track_id for track_id, _ in tracked)
        return {track_id: each for track_id, each in tracked if counts[track_id] == 1}

    @functools.cached_property
    def first(self) -> "SceneView":
        """The first image alone."""
        return SceneView(self.scene, self.frames[:1], self.vets_names)

    @property
    def instants(self) -> int:
        return len({frame.frame_index for frame in self.frames})

    def by_id(self, object_id: str | None) -> SceneObject | None:
        return next((each for each in self.objects if each.object_id == object_id), None)

    def looks(self, each: SceneObject) -> Looks:
        return self._looks.get(each.object_id) or Looks(each.object_id)

    @functools.cached_property
    def _looks(self) -> dict[str, Looks]:
        return {looks.object_id: looks for looks in reversed(self.scene.looks)}


def cached_per_view(function: Callable[[Key, SceneView], Value]) -> Callable[[Key, SceneView], Value]:
    """A hundred questions about a frame ask the same of the same few names and objects."""

    @functools.wraps(function)
    def remembering(key: Key, view: SceneView) -> Value:
        if (found := view._worked_out.get((function, key), view)) is view:
            found = view._worked_out[function, key] = function(key, view)
        return found

    return remembering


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


@dataclass(frozen=True)
class Matches:
    """The objects that surely fit a description, and why there may be more."""

    sure: tuple[SceneObject, ...] = ()
    doubt: str | None = None
    references: tuple[SceneObject, ...] = ()
    rivals: tuple[SceneObject, ...] = field(default=(), compare=False)  # behind a `possible_rival`, for `show` to name

    def the_one(self) -> Truth | Unknown:
        if self.doubt or len(self.sure) != 1:
            return Unknown(self.doubt or ("several_match" if self.sure else "none_match"))
        return Truth(self.sure, self.references)
