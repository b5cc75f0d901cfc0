"""Which way a gripper's signal counts: by what is stated of that column, and by the signals that move with it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from groundmill.settings.schema import GripperSettings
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
    scaled,
)
from groundmill.sources.recordings.signals import hold_commands

BY_STALL = "the fingers stop short of the command at one end, as on an object"
# In metres, a gripper opens this far at most. A value that stays under it is no angle, and no share of 0 to 1.
MAX_OPENING_M = 0.11
MIN_OPENING_M = 0.015
# Some small grippers' jaws count from open, but those that slide this far count from the middle.
MIN_SURE_JAW_TRAVEL_M = 0.03
MIN_SHORTFALL = 0.1  # of the fingers' range
MIN_STEADY_FRAMES = 3


@dataclass(frozen=True)
class Polarity:
    high_means_open: bool
    basis: str
    is_guessed: bool = False


@dataclass(frozen=True)
class Partner:
    """A measured value that follows a gripper's command, or the command that a measured gripper follows."""

    channel: Channel
    counts_alike: bool


def polarity_of(
    place: GripperSettings, channels: Sequence[Channel], episodes: Sequence[Signals], preset: Preset | None
) -> Polarity:
    own = next(each for each in channels if (each.column, each.index) == (place.column, place.indices[0]))
    curves = [gripper_signal(each, place.column, place.indices) for each in episodes]
    curves = [hold_commands(curve) for curve in curves] if place.relative else curves
    partners = partners_of(place.column, place.indices[0], np.concatenate(curves), channels, episodes, preset)

    def passed_on(polarity: Polarity, partner: Partner) -> Polarity:
        basis = f"it moves {'with' if partner.counts_alike else 'against'} {_label(partner.channel)}, {polarity.basis}"
        return Polarity(polarity.high_means_open == partner.counts_alike, basis, polarity.is_guessed)

    measured = [passed_on(found, each) for each in partners if (found := _by_units(each.channel, channels, episodes))]
    if len(place.indices) == 1 and (found := _by_units(own, channels, episodes)):
        measured.append(Polarity(found.high_means_open, f"it is {found.basis}", found.is_guessed))
    measured.sort(key=lambda each: each.is_guessed)
    stated = _stated(own, place.arm, preset)
    # Other simulators write robomimic's layout with the opposite command, so a pair of jaws outranks a preset.
    if measured and not measured[0].is_guessed:
        if stated is None:
            return measured[0]
        if stated.high_means_open != measured[0].high_means_open:
            return Polarity(measured[0].high_means_open, f"{measured[0].basis}, in spite of {stated.basis}")
    if stated:
        return stated
    for partner in partners:
        if found := _stated(partner.channel, place.arm, preset):
            said = f"where high means {'open' if found.high_means_open else 'closed'} by {found.basis}"
            return passed_on(Polarity(found.high_means_open, said), partner)
    stalls = {verdict for each in partners for verdict in _by_stall(place, curves, each, episodes)}
    if len(stalls) == 1:
        return Polarity(stalls.pop(), BY_STALL, is_guessed=True)
    return measured[0] if measured else _assumed(place, curves)


def partners_of(
    column: str,
    index: int,
    curve: Curve,
    channels: Sequence[Channel],
    episodes: Sequence[Signals],
    preset: Preset | None,
) -> list[Partner]:
    """The closest first. An arm's joint may move with its gripper by chance, so only likely channels are tried."""
    if not np.ptp(curve):
        return []
    jaws = _jaws(channels, episodes)
    widths = {each.column: each.index + 1 for each in channels}
    found = []
    for each in (each for each in channels if is_command(each.column) != is_command(column)):
        is_named = each.may_be_an_opening and (GRIPPER_WORD.search(each.words) or FINGER_WORD.search(each.words))
        is_stated = preset and preset.speaks_of(each.column) and (is_command(each.column) or widths[each.column] == 1)
        is_in_its_place = each.may_be_an_opening and (each.index, widths[each.column]) == (index, widths[column])
        if is_named or is_stated or (is_in_its_place and index) or each in jaws:
            pair = (curve, each.curve(episodes))
            fit = following(*pair) if is_command(column) else following(*pair[::-1])
            found += [(abs(fit), Partner(each, fit > 0))] if abs(fit) >= MIN_CORRELATION else []
    return [partner for _, partner in sorted(found, key=lambda each: -each[0])]


def _label(channel: Channel) -> str:
    return f"{channel.column}:{channel.index}"


def _stated(channel: Channel, arm: str | None, preset: Preset | None) -> Polarity | None:
    says_open = re.search(r"\b(open|opening|openness|width|aperture)\b", channel.words)
    says_closed = re.search(r"\bclos(e|ed|edness|ure|ing)\b", channel.words)
    if bool(says_open) != bool(says_closed):
        return Polarity(bool(says_open), "the signal's name")
    if not (preset and preset.speaks_of(channel.column)):
        return None
    stated = preset.high_means_open
    stated = stated.get(arm or "") if isinstance(stated, dict) else stated
    return None if stated is None else Polarity(stated, f"the {preset.name} preset")


def _is_a_distance(curve: Curve) -> bool:
    return bool(MIN_OPENING_M <= np.abs(curve).max() <= MAX_OPENING_M and np.ptp(curve) > 0.001)


def _jaws(channels: Sequence[Channel], episodes: Sequence[Signals]) -> set[Channel]:
    """Measured neighbours that slide by the same few centimetres, together or mirrored."""
    jaws = set()
    for a, b in itertools.pairwise(channels):
        if a.column != b.column or is_command(a.column) or not a.may_be_an_opening:
            continue
        if _is_a_distance(first := a.curve(episodes)) and _is_a_distance(second := b.curve(episodes)):
            is_as_far = np.abs(np.abs(first) - np.abs(second)).mean() < 0.1 * np.abs(first).max()
            jaws |= {a, b} if is_as_far and abs(correlation(first, second)) > 0.9 else set()
    return jaws


def _by_units(channel: Channel, channels: Sequence[Channel], episodes: Sequence[Signals]) -> Polarity | None:
    """A distance between fingers, or from one of them to the middle, is furthest from zero when they are open."""
    if not _is_a_distance(curve := channel.curve(episodes)):
        return None
    furthest_m = curve[np.abs(curve).argmax()]
    if channel in _jaws([each for each in channels if each.column == channel.column], episodes):
        return Polarity(bool(furthest_m > 0), "one of two jaws, in metres", abs(furthest_m) < MIN_SURE_JAW_TRAVEL_M)
    return Polarity(bool(furthest_m > 0), "a distance in metres, by its size", is_guessed=True)


def _by_stall(
    place: GripperSettings, curves: Sequence[Curve], partner: Partner, episodes: Sequence[Signals]
) -> Iterator[bool]:
    """Open fingers always end up where they are told to. Closing ones stop where they meet an object."""
    for curve, signals in zip(curves, episodes, strict=True):
        other = partner.channel.curve([signals])
        own, other = scaled(curve), scaled(other if partner.counts_alike else -other)
        command, fingers = (own, other) if is_command(place.column) else (other, own)
        low, high = (_spread_of_shortfalls(command, fingers, end) for end in (command < 0.3, command > 0.7))
        if max(low, high) > max(MIN_SHORTFALL, 3 * min(low, high)):
            yield low > high


def _spread_of_shortfalls(command: Curve, fingers: Curve, is_at_end: np.ndarray) -> float:
    """Between the stretches that the command spends at one end, counting only frames in which both have settled."""
    is_steady = np.ones(len(command), bool)
    for curve in (command, fingers):
        is_steady &= ndimage.maximum_filter1d(curve, 5) - ndimage.minimum_filter1d(curve, 5) < 0.02
    stretches, count = ndimage.label(is_at_end)
    settled = [(fingers - command)[is_steady & (stretches == number + 1)] for number in range(count)]
    shortfalls = [np.median(each) for each in settled if len(each) >= MIN_STEADY_FRAMES]
    return float(np.ptp(shortfalls)) if shortfalls else 0.0


def _assumed(place: GripperSettings, curves: Sequence[Curve]) -> Polarity:
    if JOINT_COLUMN.fullmatch(place.column):  # such arms often rest closed, so where the signal starts is no guide
        return Polarity(True, "assuming that a joint's angle grows as it opens", is_guessed=True)
    if not (starts := [scaled(curve)[0] for curve in curves if np.ptp(curve)]):
        return Polarity(True, "a default, as the signal never moves in the first episodes", is_guessed=True)
    return Polarity(bool(np.median(starts) >= 0.5), "assuming that episodes start with the gripper open", True)
