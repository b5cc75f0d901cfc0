"""Keys for the episodes whose own signals give other grippers than the dataset's first episodes do."""

from dataclasses import asdict

from groundmill.annotators.keyframes.from_actions import choose_keyframes
from groundmill.annotators.keyframes.gripper_events import gripper_events, working_grippers
from groundmill.records.recording import Recording
from groundmill.settings.schema import KeyframeSettings
from groundmill.util.hashing import digest

GUESSED = ":guessed"


def gripper_check(reading: str, own: Recording, usual: Recording | None) -> str:
    """`reading`, a colon and the episode's `departure`; and last, whether its own polarity is only a guess."""
    return f"{reading}:{departure(own, usual)}" + GUESSED * any(each.is_guessed for each in working_grippers(own))


def departure_in(check: str | None) -> str:
    return (check or "").removesuffix(GUESSED).partition(":")[2]


def departure(own: Recording, usual: Recording | None) -> str:
    """Blank if both give the same events and keyframes, and otherwise a hash of its own."""
    if usual and _grippers(own) == _grippers(usual):
        return ""
    outcome = _outcome(own)
    return "" if usual and outcome == _outcome(usual) else digest(outcome)


def _grippers(recording: Recording) -> list[object]:
    return [
        (each.arm, each.column, each.indices, each.high_means_open, each.min_travel, signal.tobytes())
        for each, signal in recording.gripper_signals.items()
    ]


def _outcome(recording: Recording) -> list[object]:
    keyframes = choose_keyframes(recording, KeyframeSettings())
    return [*map(asdict, gripper_events(recording)), *map(asdict, keyframes)]
