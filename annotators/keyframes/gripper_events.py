"""Grasps and releases, from each arm's gripper signal."""

import numpy as np
from numpy.typing import NDArray

from groundmill.records.labels import GripperEvent
from groundmill.records.recording import Gripper, Recording

# On a signal scaled to the episode's own range, where 1 is widest. The gap between the two ignores jitter.
CLOSED_BELOW = 0.4
OPEN_ABOVE = 0.6
# An operator opens wide to approach, but only a little to let go.
SMALL_OPENING = 0.3
# A gripper that closes again this soon after letting go has not travelled to another object.
RETURN_TO_REST_S = 2.0
MIN_FINAL_HOLD_S = 0.5


def gripper_events(recording: Recording) -> list[GripperEvent]:
    events = []
    for gripper, signal in working_grippers(recording).items():
        scaled = (signal - signal.min()) / np.ptp(signal)
        for grasp, release in _holds(scaled if gripper.high_means_open else 1 - scaled, recording.fps):
            events.append(GripperEvent(gripper.arm, "grasp", grasp, float(recording.timestamps_s[grasp])))
            if release is not None:
                events.append(GripperEvent(gripper.arm, "release", release, float(recording.timestamps_s[release])))
    return sorted(events, key=lambda event: (event.frame_index, event.arm))


def working_grippers(recording: Recording) -> dict[Gripper, NDArray[np.float64]]:
    """The signals of those that are not idle in this episode."""
    signals, working = recording.gripper_signals, {}
    for gripper, signal in signals.items():
        widest = max(np.ptp(other) for each, other in signals.items() if len(each.indices) == len(gripper.indices))
        if not _is_idle(gripper, signal, float(widest)):
            working[gripper] = signal
    return working


def _is_idle(gripper: Gripper, signal: NDArray[np.float64], widest_travel: float) -> bool:
    """Scaling an unused gripper to its own range would turn its noise into grasps."""
    travel = np.ptp(signal)
    if travel <= max(gripper.min_travel, 0.1 * np.abs(signal).max(), 0.15 * widest_travel):
        return True
    return bool(len(signal) >= 20 and np.median(np.abs(np.diff(signal))) > 0.1 * travel)


def _holds(openness: NDArray[np.float64], fps: float) -> list[tuple[int, int | None]]:
    """The frames of each grasp and its release. Opening on the approach and closing back to rest are neither."""
    rests_closed = bool(openness[0] <= OPEN_ABOVE)
    holds: list[tuple[int, int | None]] = []
    for closes, opens in _closed_spans(openness, rests_closed):
        last_release = holds[-1][1] if holds else None
        if last_release is not None:
            too_soon = (closes - last_release) / fps < RETURN_TO_REST_S
            if opens is None and (rests_closed or too_soon or (len(openness) - closes) / fps < MIN_FINAL_HOLD_S):
                continue
            if rests_closed and too_soon:
                continue
        holds.append((closes, opens))
    return holds


def _closed_spans(openness: NDArray[np.float64], rests_closed: bool) -> list[tuple[int, int | None]]:
    """Each time the gripper closes, and when it next opens. Being closed from the start is no closing."""
    spans: list[tuple[int, int | None]] = []
    frame = _first(openness > OPEN_ABOVE, 0)
    closed_below = CLOSED_BELOW
    while frame is not None and (closes := _first(openness < closed_below, frame)) is not None:
        frame, closed_below = _first(openness > OPEN_ABOVE, closes), CLOSED_BELOW
        # A gripper that rests open lets go by opening fully, so its partial openings are only adjustments.
        if rests_closed and (small := _small_opening(openness[closes:frame], is_last=frame is None)):
            frame, closed_below = closes + small[0], small[1]
        spans.append((closes, frame))
    return spans


def _small_opening(closed: NDArray[np.float64], *, is_last: bool) -> tuple[int, float] | None:
    """The first opening in a closed stretch that never gets wide, and the level under which it has closed again."""
    floor = np.minimum.accumulate(closed)
    rises = _first(closed - floor > SMALL_OPENING, 0)
    if rises is None:
        return None
    falls = _first(closed < floor[rises] + SMALL_OPENING / 2, rises)
    if falls is None and not is_last:
        return None  # the start of a full opening
    swing = closed[rises:falls].max() - floor[rises]
    opens = _first(closed > floor[rises] + OPEN_ABOVE * swing, int(closed[:rises].argmin()))
    return opens or rises, float(floor[rises] + CLOSED_BELOW * swing)


def _first(condition: NDArray[np.bool_], start: int) -> int | None:
    hits = np.flatnonzero(condition[start:])
    return start + int(hits[0]) if len(hits) else None
