"""Finding each arm's gripper among a recording's signals."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import BadInput
from groundmill.records.recording import Gripper
from groundmill.settings.schema import DatasetSettings, GripperSettings
from groundmill.sources.presets import Preset
from groundmill.sources.recordings.channels import (
    FINGER_WORD,
    GRIPPER_WORD,
    JOINT_COLUMN,
    MIN_CORRELATION,
    Channel,
    Curve,
    Signals,
    correlation,
    following,
    gripper_signal,
    is_command,
    share_at_two_levels,
)
from groundmill.sources.recordings.packing import gripper_indices
from groundmill.sources.recordings.polarity import MIN_OPENING_M, Polarity, polarity_of

# "left finger" is one jaw of a single gripper, unless it moves by itself.
_SIDE = re.compile(r"\b(left|right|l|r|(?:arm|robot) \d+)\b(?! finger)")
# What else tells one arm's name from another's. A joint's or a finger's own number does not.
_ARM_MARK = re.compile(r"(?<!joint )(?<!finger )\b(\d+|[a-d]|left|right|main|first|second|third|front|rear)\b")
_ARM_COLUMN = re.compile(rf"actions?|.*{_ARM_MARK.pattern}.*")
MIN_JOINTS = 6  # of an arm with a column for each joint, the last of which is its gripper


def find_grippers(
    channels: Sequence[Channel], episodes: Sequence[Signals], preset: Preset | None, settings: DatasetSettings
) -> tuple[Gripper, ...]:
    """As these episodes show them. The dataset's settings win over every guess."""
    places = _guess_places(channels, episodes, preset) if settings.grippers is None else settings.grippers
    positions = {(channel.column, channel.index) for channel in channels}
    grippers = []
    for number, place in enumerate(places, start=1):
        if missing := [index for index in place.indices if (place.column, index) not in positions]:
            columns = ", ".join(f"{name} (0-{last})" for name, last in {c.column: c.index for c in channels}.items())
            raise BadInput(f"{settings.path} has no gripper signal {place.column}:{missing[0]}. It has {columns}.")
        chosen = settings.high_means_open if place.high_means_open is None else place.high_means_open
        found = polarity_of(place, channels, episodes, preset) if chosen is None else Polarity(chosen, "set by you")
        grippers.append(
            Gripper(
                place.arm or ("arm" if len(places) == 1 else f"arm{number}"),
                place.column,
                place.indices,
                found.high_means_open,
                found.basis,
                _min_travel(place, episodes, preset),
                place.relative,
                bool(found.is_guessed),
            )
        )
    return tuple(grippers)


def _min_travel(place: GripperSettings, episodes: Sequence[Signals], preset: Preset | None) -> float:
    """A preset's is in the robot's own units, and some exports convert those to radians or to 0..1."""
    if not preset:
        return 0.0
    curve = _curve(place, episodes)
    is_a_share = curve.min() == 0 and 0.5 < curve.max() <= 1
    has_own_units = np.abs(_joined(episodes, place.column)).max() > 2 * np.pi and not is_a_share
    return preset.min_travel if has_own_units or np.abs(curve).max() > preset.min_travel else 0.0


def _guess_places(
    channels: Sequence[Channel], episodes: Sequence[Signals], preset: Preset | None
) -> list[GripperSettings]:
    positions = {(channel.column, channel.index) for channel in channels}
    listed = preset.grippers if preset else None
    known = [place for place in listed or () if all((place.column, index) in positions for index in place.indices)]
    is_named = any(channel.name and GRIPPER_WORD.search(channel.words) for channel in channels)
    if listed == () or (known and not is_named):
        return known
    # Commands come first: measured state lags them, and stops short on an object.
    commands = [channel for channel in channels if is_command(channel.column)]
    commanded = _named_places(commands, episodes)
    measured = _named_places([channel for channel in channels if not is_command(channel.column)], episodes)
    if commanded:
        is_filled_in = any(np.ptp(_curve(place, [each])) for place in commanded for each in episodes)
        is_worked = any(_is_worked(_curve(place, [each])) for place in measured for each in episodes)
        return measured if is_worked and not is_filled_in else commanded
    if measured:
        return _commands_behind(measured, commands, episodes)
    return _nameless_places(commands, episodes) or _last_joints(channels, episodes)


def _curve(place: GripperSettings, episodes: Sequence[Signals]) -> Curve:
    return np.concatenate([gripper_signal(each, place.column, place.indices) for each in episodes])


def _joined(episodes: Sequence[Signals], column: str) -> NDArray[np.float64]:
    width = min(each[column].shape[1] for each in episodes)
    return np.concatenate([each[column][:, :width] for each in episodes])


def _is_worked(fingers: Curve) -> bool:
    """More than a drift about zero, or the fingers settling as the episode starts."""
    is_sizeable = np.abs(fingers).max() >= 0.1 or abs(fingers[0]) >= MIN_OPENING_M
    return bool(is_sizeable and np.ptp(fingers[len(fingers) // 10 :]) > 0.5 * np.ptp(fingers))


def _named_places(channels: Sequence[Channel], episodes: Sequence[Signals]) -> list[GripperSettings]:
    for pattern in (GRIPPER_WORD, FINGER_WORD):
        by_arm: dict[str | None, list[Channel]] = {}
        for channel in channels:
            if pattern.search(channel.words) and channel.may_be_an_opening:
                by_arm.setdefault(_arm(channel), []).append(channel)
        if by_arm:
            is_hand = pattern is FINGER_WORD
            return [place for arm, found in by_arm.items() for place in _places(arm, found, episodes, is_hand=is_hand)]
    return []


def _arm(channel: Channel) -> str | None:
    side = _SIDE.search(channel.words)
    return {"l": "left", "r": "right"}.get(side[1], side[1].replace(" ", "")) if side else None


def _places(
    arm: str | None, found: list[Channel], episodes: Sequence[Signals], *, is_hand: bool
) -> list[GripperSettings]:
    arms = [found[0]] if arm else _separate_arms(found, episodes, most=2 if is_hand else 4)
    indices = [channel.index for channel in found if channel.column == found[0].column]
    # A parallel gripper's two jaws can have opposite signs, so only a hand's fingers are averaged.
    if is_hand and len(arms) == 1 and (arm is not None or len(indices) > 2):
        column = found[0].column
        return [GripperSettings(arm=arm, column=column, indices=_bending_together(column, indices, episodes))]
    return [_place(arm, channel, episodes) for channel in arms]


def _place(arm: str | None, channel: Channel, episodes: Sequence[Signals]) -> GripperSettings:
    relative = is_command(channel.column) and _is_relative(channel.curve(episodes))
    return GripperSettings(arm=arm, column=channel.column, indices=(channel.index,), relative=relative)


def _separate_arms(found: Sequence[Channel], episodes: Sequence[Signals], most: int) -> list[Channel]:
    """Values that are named alike are the jaws of one gripper if they move as one, and otherwise one for each arm."""
    first = found[0]
    alike = [each for each in found if _ARM_MARK.sub("", each.words) == _ARM_MARK.sub("", first.words)]
    if len(alike) > 2:  # a value for each joint of a linkage
        alike = [each for at, each in enumerate(alike) if all(each.words != other.words for other in alike[:at])]
    as_one = 0.999 if is_command(first.column) else 0.9
    arms = [first]
    for each in alike[1:] if len(alike) <= most else ():
        curve, others = each.curve(episodes), [arm.curve(episodes) for arm in arms]
        is_idle = np.ptp(curve) < 0.1 * np.ptp(others[0])
        is_like_a_gripper = np.ptp(curve) > 0 and share_at_two_levels(curve, margin=0.3) > 0.7
        if (is_idle or is_like_a_gripper) and all(abs(correlation(curve, other)) < as_one for other in others):
            arms.append(each)
    return arms


def _bending_together(column: str, indices: list[int], episodes: Sequence[Signals]) -> tuple[int, ...]:
    """A thumb's joints often count the other way, and would cancel the fingers in an average."""
    values = _joined(episodes, column)[:, indices]
    centred = values - values.mean(axis=0)
    widest = centred[:, centred.std(axis=0).argmax()]
    directions = np.sign(widest @ centred) * (np.ptp(values, axis=0) > 0.1 * np.ptp(widest))
    majority = np.sign(directions.sum()) or 1
    return tuple(index for index, direction in zip(indices, directions, strict=True) if direction != -majority)


def _is_relative(commands: Curve) -> bool:
    """Mostly zero, with pushes towards -1 and towards 1."""
    return bool(np.mean(commands == 0) > 0.5 and -1 <= commands.min() < -0.5 and 0.5 < commands.max() <= 1)


def _commands_behind(
    measured: Sequence[GripperSettings], commands: Sequence[Channel], episodes: Sequence[Signals]
) -> list[GripperSettings]:
    """For each measured gripper, the nameless command that it obeys, wherever that is packed. Or else itself."""
    curves = {each: each.curve(episodes) for each in commands if each.may_be_an_opening}
    curves = {each: curve for each, curve in curves.items() if share_at_two_levels(curve) > 0.9}
    places = []
    for place in measured:
        fingers = _curve(place, episodes)
        fits = {each: abs(following(curve, fingers)) for each, curve in curves.items()}
        if fits and fits[best := max(fits, key=fits.__getitem__)] >= MIN_CORRELATION:
            del curves[best]
            place = GripperSettings(arm=place.arm, column=best.column, indices=(best.index,))
        places.append(place)
    return places


def _nameless_places(commands: Sequence[Channel], episodes: Sequence[Signals]) -> list[GripperSettings]:
    """In the one action, or in an action for each arm."""
    places = []
    for first in (each for each in commands if each.index == 0):
        whole = Channel(first.column, 0, "")
        if whole.may_be_an_opening and _ARM_COLUMN.fullmatch(whole.words):
            indices = gripper_indices([each[whole.column] for each in episodes])
            # Named by its column, an arm keeps its name in an episode where the other is idle.
            arm = _arm(whole) or whole.column if _ARM_MARK.search(whole.words) and len(indices) == 1 else None
            places += [GripperSettings(arm=arm, column=whole.column, indices=(index,)) for index in indices]
    return places


def _last_joints(channels: Sequence[Channel], episodes: Sequence[Signals]) -> list[GripperSettings]:
    """Of each arm that has a column for every joint, and moves."""
    arms: dict[str, dict[int, Channel]] = {}
    for channel in channels:
        if joint := JOINT_COLUMN.fullmatch(channel.column):
            arms.setdefault(joint[1], {})[int(joint[2])] = channel
    lasts = {arm: joints[max(joints)] for arm, joints in arms.items() if len(joints) >= MIN_JOINTS}
    return [
        GripperSettings(arm=arm or "arm", column=last.column)
        for arm, last in lasts.items()
        if last.index == 0 and np.ptp(last.curve(episodes))
    ]
