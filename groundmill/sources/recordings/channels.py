"""The single values of a recording's numeric columns: what they are called, and how they move."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Signals = Mapping[str, NDArray[np.float64]]  # column -> frames x values, for one episode
Curve = NDArray[np.float64]  # one value for each frame

JOINT_COLUMN = re.compile(r"(.*?)[_.]?(?:j|joint)_?(\d+)", re.IGNORECASE)  # its arm, and its number
GRIPPER_WORD = re.compile(r"\b(gripper|grip|jaw|claw|knuckle)s?\b|(?<!end )\beffector position\b")
FINGER_WORD = re.compile(r"\b(hand|fingers?|index|middle|ring|pinky|little)\b")
_NOT_AN_OPENING = re.compile(
    r"\b(q?vel|velocity|acc|effort|torque|force|current|temperature|tactile|touch|pressure"
    r"|pose|wrist|thumb|eef|quat|[qr]?[xyzw]|roll|pitch|yaw)\b"
)
MIN_CORRELATION = 0.8  # of a command and the fingers that obey it
_LAGS_FRAMES = (0, 1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Channel:
    """One value of a numeric column."""

    column: str
    index: int
    name: str  # blank where the dataset gives none

    @property
    def words(self) -> str:
        """The column and name as lower-case words: `kRightHandPinky` reads `k right hand pinky`."""
        return _words(f"{self.column} {self.name}")

    @property
    def may_be_an_opening(self) -> bool:
        return not _NOT_AN_OPENING.search(self.words)

    def curve(self, episodes: Sequence[Signals]) -> Curve:
        return np.concatenate([each[self.column][:, self.index] for each in episodes])


@functools.lru_cache(maxsize=8192)
def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def is_command(column: str) -> bool:
    return column.startswith("action")


def channels_of(episodes: Sequence[Signals], value_names: Mapping[str, Sequence[str]]) -> list[Channel]:
    """The values that every one of these episodes has."""
    channels = []
    for column in (column for column in episodes[0] if all(column in each for each in episodes)):
        width = min(each[column].shape[1] for each in episodes)
        names = value_names.get(column, ())
        channels += [Channel(column, index, names[index] if len(names) == width else "") for index in range(width)]
    return channels


def gripper_signal(signals: Signals, column: str, indices: Sequence[int]) -> Curve:
    return signals[column][:, list(indices)].mean(axis=1)


def scaled(curve: Curve) -> Curve:
    """From 0 to 1. A constant curve is all zeros."""
    return (curve - curve.min()) / (np.ptp(curve) or 1)


def correlation(a: Curve, b: Curve) -> float:
    if not (np.ptp(a) and np.ptp(b)):
        return 0.0
    a, b = (each - each.mean() for each in (scaled(a), scaled(b)))
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def following(command: Curve, measured: Curve) -> float:
    """Their correlation, at the delay that fits best. Negative if they count in opposite directions."""
    lags = (lag for lag in _LAGS_FRAMES if lag <= len(command) / 8)
    return max((correlation(command[: len(command) - lag], measured[lag:]) for lag in lags), key=abs)


def share_at_two_levels(curve: Curve, margin: float = 0.05) -> float:
    """Of the frames, those within this margin of the curve's lowest or highest value."""
    return float(np.mean(np.abs(scaled(curve) - 0.5) > 0.5 - margin))
