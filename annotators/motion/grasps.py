"""The stretches of an episode in which a gripper is closed, and the frames that are looked at around each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from groundmill.annotators.motion.regions import SmallSegment
from groundmill.imaging.masks import Mask
from groundmill.records.labels import GripperEvent, ImagePath, Link, RobotRegion

FRAMES_BEFORE, FRAMES_DURING, FRAMES_AFTER = 8, 14, 3


@dataclass(frozen=True)
class Hold:
    arm: str
    grasp: int  # frame indices
    release: int | None
    end: int  # the last frame before the next grasp

    @property
    def carry_end(self) -> int:
        return self.end if self.release is None else self.release

    def is_holding(self, index: int) -> bool:
        return self.grasp <= index and (self.release is None or index < self.release)

    def sampled(self, start: int) -> set[int]:
        legs = (
            (start, self.grasp, FRAMES_BEFORE),
            (self.grasp, self.carry_end, FRAMES_DURING),
            (self.carry_end, self.end, FRAMES_AFTER),
        )
        return {round(index) for first, last, count in legs for index in np.linspace(first, last, count + 1).tolist()}


@dataclass
class HoldObservation:
    """What one camera saw of a hold. Masks are small, and lie in the keyframe before the grasp."""

    reason: str | None = None  # why no moved object is known
    moved: SmallSegment | None = None
    confidence: float = 0.0
    rest: Mask | None = None
    supports: Sequence[SmallSegment] = ()
    links: list[Link] = field(default_factory=list)
    robot: list[RobotRegion] = field(default_factory=list)
    paths: list[ImagePath] = field(default_factory=list)


def holds_of(events: Sequence[GripperEvent], last_index: int) -> list[Hold]:
    grasps = [event for event in events if event.kind == "grasp"]
    holds = []
    for grasp, following in zip(grasps, [*grasps[1:], None], strict=False):
        later = (e for e in events if e.arm == grasp.arm and e.frame_index > grasp.frame_index)
        release = next((event.frame_index for event in later if event.kind == "release"), None)
        end = following.frame_index - 1 if following else last_index
        holds.append(Hold(grasp.arm, grasp.frame_index, release, end))
    return holds


def is_alone(hold: Hold, holds: Sequence[Hold]) -> bool:
    """With two grippers closed at once, which of them moved an object is unknown."""
    return not any(other.is_holding(hold.grasp) or hold.is_holding(other.grasp) for other in holds if other is not hold)
