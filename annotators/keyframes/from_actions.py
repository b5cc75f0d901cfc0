"""Choosing an episode's keyframes from its action signal."""

import functools
from collections.abc import Callable

import numpy as np

from groundmill.annotators.keyframes.from_video import most_changed_frames
from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.records.labels import Keyframe, KeyframeReason
from groundmill.records.recording import Recording, Recordings
from groundmill.settings.schema import KeyframeSettings

SAME_EVENT_S = 0.1  # two arms that grasp together share a keyframe
MOTION_WINDOW_S = 0.25
MOTION_GAP_S = 1.0  # from any other keyframe
LARGE_CHANGE = 2.0  # times the episode's median change
FrameChooser = Callable[[list[int], int], list[int]]  # given the frames taken, up to so many more


def keyframes_of(source: Recordings, episode: str, recording: Recording, settings: KeyframeSettings) -> list[Keyframe]:
    """Footage with no action signal is looked at, and its keyframes are where the image changes."""
    has_signal = recording.actions.size or recording.gripper_signals
    by_sight = None if has_signal else functools.partial(most_changed_frames, source, episode, recording)
    return choose_keyframes(recording, settings, by_sight)


def choose_keyframes(
    recording: Recording, settings: KeyframeSettings, by_sight: FrameChooser | None = None
) -> list[Keyframe]:
    """In frame order. The budget goes to start and end, grasps and releases, the middle, and then large changes.

    Subtask boundaries come on top of the budget: each brings an instruction that no other keyframe may have.
    """
    last = recording.length - 1
    chosen: dict[int, KeyframeReason] = {0: "start"}
    if settings.budget > 1:
        chosen.setdefault(last, "end")
    chosen |= _spread(_event_frames(recording), settings.budget - len(chosen))
    if len(chosen) < settings.budget:
        chosen.setdefault(last // 2, "middle")
    boundaries = [frame for frame in recording.subtask_starts if frame not in chosen]
    chosen |= _spread([(frame, "motion") for frame in boundaries], settings.max_subtasks)
    room = max(0, settings.budget - len(chosen))
    if by_sight:
        changes = by_sight(list(chosen), room)
    else:
        changes = _motion_frames(recording, list(chosen), min(settings.max_motion, room))
    chosen |= dict.fromkeys(changes, "motion")
    return [
        Keyframe(frame, float(recording.timestamps_s[frame]), reason, recording.instructions[frame])
        for frame, reason in sorted(chosen.items())
    ]


def _event_frames(recording: Recording) -> list[tuple[int, KeyframeReason]]:
    frames: list[tuple[int, KeyframeReason]] = []
    for event in gripper_events(recording):
        repeats = frames and frames[-1][1] == event.kind
        if not (repeats and (event.frame_index - frames[-1][0]) / recording.fps <= SAME_EVENT_S):
            frames.append((event.frame_index, event.kind))
    return frames


def _spread(frames: list[tuple[int, KeyframeReason]], room: int) -> dict[int, KeyframeReason]:
    positions = np.linspace(0, len(frames) - 1, min(room, len(frames))).round().astype(int)
    return dict(frames[position] for position in positions)


def _motion_frames(recording: Recording, taken: list[int], count: int) -> list[int]:
    ranges = np.ptp(recording.actions, axis=0)
    actions = recording.actions[:, ranges > 0] / ranges[ranges > 0]
    # Comparing across a window, and not neighbouring frames, keeps a noisy joint from looking like motion.
    reach = max(1, round(MOTION_WINDOW_S * recording.fps / 2))
    frames = np.arange(recording.length)
    later, earlier = np.minimum(frames + reach, recording.length - 1), np.maximum(frames - reach, 0)
    change = np.linalg.norm(actions[later] - actions[earlier], axis=1)
    large = LARGE_CHANGE * np.median(change)
    chosen: list[int] = []
    for frame in np.argsort(-change, kind="stable").tolist():
        if len(chosen) >= count or change[frame] <= large:
            break
        if all(abs(frame - other) >= MOTION_GAP_S * recording.fps for other in taken + chosen):
            chosen.append(frame)
    return chosen
