"""When a robot's one gripper is open or closed. Grasps and releases do not say, since it may rest either way."""

import itertools

import numpy as np
from numpy.typing import NDArray

from groundmill.annotators.keyframes.gripper_events import working_grippers
from groundmill.records.labels import GripperSpan
from groundmill.records.recording import Recording

# On the signal scaled to the episode's own range, where 1 is widest.
OPEN_ABOVE, CLOSED_BELOW = 0.8, 0.2
SHUT_BELOW = 0.05
MIN_FULL_TRAVEL = 0.9  # of a signal that runs from 0 to 1
FOLLOWS_WITHIN_S = 0.39  # a command leads the fingers
LEADS_BY_S = 0.1  # and a measured opening may trail them


def gripper_spans(recording: Recording) -> tuple[GripperSpan, ...]:
    """None for a robot with several grippers, or one that is not used."""
    if len(recording.gripper_signals) != 1 or not (working := working_grippers(recording)):
        return ()
    ((gripper, signal),) = working.items()
    scaled = (signal - signal.min()) / np.ptp(signal)
    openness = scaled if gripper.high_means_open else 1 - scaled
    states = (openness > OPEN_ABOVE).astype(int) - (openness < CLOSED_BELOW)
    changes = [0, *(np.flatnonzero(np.diff(states)) + 1).tolist(), len(states)]
    times_s, spans = recording.timestamps_s.tolist(), []
    for first, stop in itertools.pairwise(changes):
        start_s = times_s[first] + FOLLOWS_WITHIN_S * (first > 0)
        end_s = times_s[stop - 1] - LEADS_BY_S * (stop < len(states))
        if states[first] and start_s <= end_s:
            is_shut = _travels_fully(signal) and np.median(openness[first:stop]) < SHUT_BELOW
            spans.append(GripperSpan(bool(states[first] > 0), start_s, end_s, bool(is_shut)))
    return tuple(spans)


def _travels_fully(signal: NDArray[np.float64]) -> bool:
    """An on-off command does. In other units than shares of the travel, its ends are unknown."""
    is_share = signal.min().round(2) >= 0 and signal.max().round(2) <= 1
    return len(np.unique(signal)) == 2 or bool(is_share and np.ptp(signal) >= MIN_FULL_TRAVEL)
