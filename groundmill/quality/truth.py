"""What is known about a frame apart from the annotators, and which of its names a predicted name stands for."""

from dataclasses import dataclass, field
from typing import Literal

from groundmill import names
from groundmill.records.labels import Coverage, EpisodeLabels, Role, SceneObject
from groundmill.util.hashing import sha256_bytes

GripperState = Literal["open", "closed", "holding"]  # closed on nothing, or on an object


def plain(label: str) -> str:
    return names.canonical(names.spoken(label))


def goes_by(each: SceneObject, name: str) -> bool:
    """By its label or the synonyms that its set gives. A mug is no cup unless the set says so."""
    return any(plain(label) == plain(name) for label in (each.label, *each.other_names) if label)


@dataclass(frozen=True)
class FrameTruth:
    objects: list[SceneObject]
    coverage: list[Coverage]
    roles: list[Role] = field(default_factory=list)
    # Names that the set labels wherever they occur, outside the regions that it ignores.
    covered_everywhere: frozenset[str] = frozenset()
    gripper: GripperState | None = None
    held_ids: tuple[str, ...] = ()
    task_done: bool | None = None

    @property
    def required(self) -> list[SceneObject]:
        return [each for each in self.objects if each.kept and each.kind == "thing" and each.label]

    def state_of(self, name: str) -> Literal["complete", "absent"] | None:
        """`complete` or `absent`, if the name's instances are all known."""
        labels = {each.label for each in self.objects if goes_by(each, name)}
        states = {label: row.state for row in self.coverage if row.state != "presumed" for label in row.names}
        if labels and any(each.kept for each in self.objects if each.label in labels):
            return "complete" if all(states.get(label or "") == "complete" for label in labels) else None
        return next((state for label, state in states.items() if plain(label) == plain(name)), None)


@dataclass(frozen=True)
class Case:
    """An episode's raw model outputs with its images, and the truth of some of its frames, by frame id."""

    labels: EpisodeLabels
    truths: dict[str, FrameTruth]

    @property
    def name(self) -> str:
        return f"{self.labels.dataset}/{self.labels.episode}"

    @property
    def image_hashes(self) -> set[str]:
        return {sha256_bytes(frame.image)[:7] for frame in self.labels.frames if frame.frame_id in self.truths}
