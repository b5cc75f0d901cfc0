"""Guessing which signals are grippers, and which way they open."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import BadInput
from groundmill.records.recording import Gripper
from groundmill.settings.schema import DatasetSettings, GripperSettings
from groundmill.sources.presets import Preset
from groundmill.sources.recordings.signals import hold_commands

Signals = Mapping[str, NDArray[np.float64]]  # column -> frames x values, for one episode


@dataclass(frozen=True)
class Channel:
    """One value of a numeric column."""

    column: str
    index: int
    name: str  # blank where the dataset gives none

    @property
    def words(self) -> str:
        """The column and name as lower-case words: `kRightHandPinky` reads `k right hand pinky`."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{self.column} {self.name}")
        return " ".join(re.findall(r"[a-z]+|\d+", spaced.lower()))


_GRIPPER = re.compile(r"\b(gripper|grip|jaw|claw|knuckle)s?\b|(?<!end )\beffector position\b")
_FINGER = re.compile(r"\b(hand|fingers?|index|middle|ring|pinky|little)\b")
_NOT_AN_OPENING = re.compile(
    r"\b(q?vel|velocity|acc|effort|torque|force|current|temperature|tactile|touch|pressure"
    r"|pose|wrist|thumb|eef|quat|[qr]?[xyzw]|roll|pitch|yaw)\b"
)
# "left finger" is one jaw of a single gripper, not an arm.
_SIDE = re.compile(r"\b(left|right|l|r|(?:arm|robot) \d+)\b(?! finger)")
JOINT_COLUMN = re.compile(r"(.*?)[_.]?(?:j|joint)_?(\d+)", re.IGNORECASE)  # its arm, and its number
_BY_NAME = "the signal's name"
# By the width of a nameless action, where its grippers may be. A stop flag or a base's two speeds can follow them.
_USUAL_INDICES = {7: [[6]], 8: [[7], [6]], 14: [[6, 13]], 16: [[7, 15], [6, 13]]}


def find_grippers(
    channels: Sequence[Channel], samples: Sequence[Signals], preset: Preset | None, settings: DatasetSettings
) -> tuple[Gripper, ...]:
    """`samples` are the first few episodes. The user's settings win over every guess."""
    places = _guess_places(channels, samples, preset) if settings.grippers is None else settings.grippers
    by_position = {(channel.column, channel.index): channel for channel in channels}
    grippers = []
    for number, place in enumerate(places, start=1):
        if missing := [index for index in place.indices if (place.column, index) not in by_position]:
            columns = ", ".join(f"{name} (0-{last})" for name, last in {c.column: c.index for c in channels}.items())
            raise BadInput(f"{settings.path} has no gripper signal {place.column}:{missing[0]}. It has {columns}.")
        own = place.high_means_open if settings.grippers else None
        chosen = settings.high_means_open if own is None else own
        if chosen is None:
            words = by_position[place.column, place.indices[0]].words
            stated = _stated_polarity(place, words, preset)
            high_means_open, basis = stated or _assumed_polarity(place, samples)
            is_guessed = not stated or (basis != _BY_NAME and not _is_the_presets_signal(place, preset))
        else:
            high_means_open, basis, is_guessed = chosen, "set by you", False
        arm = place.arm or ("arm" if len(places) == 1 else f"arm{number}")
        # A preset's travel is in the robot's own units, and some exports convert those to radians or 0..1.
        min_travel = preset.min_travel if preset else 0.0
        if not any(np.abs(gripper_signal(each, place.column, place.indices)).max() > min_travel for each in samples):
            min_travel = 0.0
        grippers.append(
            Gripper(arm, place.column, place.indices, high_means_open, basis, min_travel, place.relative, is_guessed)
        )
    return tuple(grippers)


def gripper_signal(signals: Signals, column: str, indices: Sequence[int]) -> NDArray[np.float64]:
    return signals[column][:, list(indices)].mean(axis=1)


def _guess_places(
    channels: Sequence[Channel], samples: Sequence[Signals], preset: Preset | None
) -> list[GripperSettings]:
    positions = {(channel.column, channel.index) for channel in channels}
    listed = preset.grippers if preset else None
    known = [place for place in listed or () if all((place.column, index) in positions for index in place.indices)]
    is_named = any(channel.name and _GRIPPER.search(channel.words) for channel in channels)
    if listed == () or (known and not is_named):
        return known
    # Commands come first: measured state lags them, is sometimes never filled in, and stops short on an object.
    commands = [channel for channel in channels if channel.column.startswith("action")]
    states = [channel for channel in channels if not channel.column.startswith("action")]
    guesses = [places for group in (commands, states) if (places := _named_places(group, samples))]
    guesses = guesses or [_unnamed_places(commands, samples)]
    return next((places for places in guesses if _moves(places, samples)), guesses[0])


def _moves(places: Sequence[GripperSettings], samples: Sequence[Signals]) -> bool:
    return any(np.ptp(gripper_signal(each, place.column, place.indices)) for place in places for each in samples)


def _named_places(channels: Sequence[Channel], samples: Sequence[Signals]) -> list[GripperSettings]:
    openings = [channel for channel in channels if not _NOT_AN_OPENING.search(channel.words)]
    for pattern in (_GRIPPER, _FINGER):
        by_arm: dict[str | None, list[Channel]] = {}
        for channel in openings:
            if pattern.search(channel.words):
                by_arm.setdefault(_arm(channel), []).append(channel)
        if by_arm:
            return [_place(arm, found, samples, is_hand=pattern is _FINGER) for arm, found in by_arm.items()]
    return []


def _arm(channel: Channel) -> str | None:
    side = _SIDE.search(channel.words)
    return {"l": "left", "r": "right"}.get(side[1], side[1].replace(" ", "")) if side else None


def _place(arm: str | None, found: list[Channel], samples: Sequence[Signals], *, is_hand: bool) -> GripperSettings:
    column = found[0].column
    indices = [channel.index for channel in found if channel.column == column]
    # A parallel gripper's two jaws can have opposite signs, so only a hand's fingers are averaged.
    if is_hand and (arm is not None or len(indices) > 2):
        return GripperSettings(arm=arm, column=column, indices=_bending_together(column, indices, samples))
    relative = column.startswith("action") and _is_relative(_joined(samples, column)[:, indices[0]])
    return GripperSettings(arm=arm, column=column, indices=(indices[0],), relative=relative)


def _joined(samples: Sequence[Signals], column: str) -> NDArray[np.float64]:
    width = min(each[column].shape[1] for each in samples)
    return np.concatenate([each[column][:, :width] for each in samples])


def _bending_together(column: str, indices: list[int], samples: Sequence[Signals]) -> tuple[int, ...]:
    """A thumb's joints often count the other way, and would cancel the fingers in an average."""
    values = _joined(samples, column)[:, indices]
    centred = values - values.mean(axis=0)
    widest = centred[:, centred.std(axis=0).argmax()]
    directions = np.sign(widest @ centred) * (np.ptp(values, axis=0) > 0.1 * np.ptp(widest))
    majority = np.sign(directions.sum()) or 1
    return tuple(index for index, direction in zip(indices, directions, strict=True) if direction != -majority)


def _is_relative(commands: NDArray[np.float64]) -> bool:
    """Mostly zero, with pushes towards -1 and towards 1."""
    return bool(np.mean(commands == 0) > 0.5 and -1 <= commands.min() < -0.5 and 0.5 < commands.max() <= 1)


def _unnamed_places(commands: Sequence[Channel], samples: Sequence[Signals]) -> list[GripperSettings]:
    for column in ("action", "actions"):
        for indices in _USUAL_INDICES.get(sum(channel.column == column for channel in commands), []):
            if switched := [index for index in indices if _is_switched([each[column][:, index] for each in samples])]:
                return [GripperSettings(column=column, indices=(index,)) for index in switched]
    return []


def _is_switched(signals: Sequence[NDArray[np.float64]]) -> bool:
    """Between two levels, and not only in an episode's last steps, as a stop flag is."""
    values = np.concatenate(signals)
    if not any(len(signal) > 2 and np.ptp(signal[:-2]) for signal in signals):
        return False
    return bool(np.mean(np.abs((values - values.min()) / np.ptp(values) - 0.5) > 0.45) > 0.9)


def _is_the_presets_signal(place: GripperSettings, preset: Preset | None) -> bool:
    """A preset speaks of commands, and of the columns that it lists. A measured state often counts the other way."""
    listed = [each.column for each in (preset and preset.grippers) or ()]
    return place.column.startswith("action") or place.column in listed


def _stated_polarity(place: GripperSettings, words: str, preset: Preset | None) -> tuple[bool, str] | None:
    if preset and place.high_means_open is not None:
        return place.high_means_open, f"the {preset.name} preset"
    says_open = re.search(r"\b(open|opening|openness|width|aperture)\b", words)
    says_closed = re.search(r"\bclos(e|ed|edness|ure|ing)\b", words)
    if bool(says_open) != bool(says_closed):
        return bool(says_open), _BY_NAME
    stated = preset.high_means_open if preset else None
    stated = stated.get(place.arm or "") if isinstance(stated, dict) else stated
    return (stated, f"the {preset.name} preset") if preset and stated is not None else None


def _assumed_polarity(place: GripperSettings, samples: Sequence[Signals]) -> tuple[bool, str]:
    if JOINT_COLUMN.fullmatch(place.column):  # such arms often rest closed, so where the signal starts is no guide
        return True, "assuming that a joint's angle grows as it opens"
    signals = [gripper_signal(each, place.column, place.indices) for each in samples]
    signals = [hold_commands(signal) for signal in signals] if place.relative else signals
    starts = [(signal[0] - signal.min()) / np.ptp(signal) for signal in signals if np.ptp(signal)]
    if not starts:
        return True, "a default, as the signal never moves in the first episodes"
    return bool(np.median(starts) >= 0.5), "assuming that episodes start with the gripper open"
