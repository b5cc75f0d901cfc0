"""What `inspect` says about the grippers of all the episodes together."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.inspection.polarity_check import PolarityCheck
from groundmill.records.recording import Gripper, Recording
from groundmill.sources.base import Assumption
from groundmill.sources.recordings.source import RecordingSource

MAX_NAMED_EPISODES = 3


def reading_of(gripper: Gripper) -> str:
    place = f"{gripper.column}:{','.join(map(str, gripper.indices))}"
    return f"{place}, {'relative, ' * gripper.relative}high means {_sense(gripper.high_means_open)}"


class GripperSurvey:
    """Each episode is read by itself, so a later one may show another arm, or suggest the other polarity."""

    def __init__(self, source: RecordingSource, check: PolarityCheck) -> None:
        self._check = check
        self._first = source.grippers
        self._by_place = {_place(each): each for each in source.grippers}
        self._episodes: dict[tuple[object, bool], list[str]] = defaultdict(list)  # by place and polarity

    def describe(self, episode: str, recording: Recording) -> dict[str, object]:
        events = gripper_events(recording)
        for gripper in (each for each in recording.gripper_signals if each.arm in {event.arm for event in events}):
            if not any(self._episodes[_place(gripper), sense] for sense in (True, False)):
                self._by_place[_place(gripper)] = gripper
            self._episodes[_place(gripper), gripper.high_means_open].append(episode)
        return {"gripper_events": [asdict(each) for each in events]}

    @property
    def odd_episodes(self) -> list[str]:
        """For each gripper, the first of the few that are read the other way."""
        return [fewer[0] for _, fewer, _ in self._read_both_ways()]

    def readings(self) -> Iterator[Assumption]:
        grippers = list(self._by_place.values())
        for gripper in grippers:
            other_way = f"high_means_open: {json.dumps(not gripper.high_means_open)}"
            if len(grippers) > 1:
                other_way = f"grippers: [{', '.join(_setting(each, turned=each is gripper) for each in grippers)}]"
            seen = {each.high_means_open for each in self._check.sightings if _place(each.gripper) == _place(gripper)}
            is_confirmed = seen == {gripper.high_means_open} and self._check.high_means_open is None
            basis = f"{gripper.basis}; also, {self._check.basis}" if is_confirmed else gripper.basis
            subject = f"Gripper {gripper.arm}" if len(grippers) > 1 else "Gripper"
            yield Assumption(subject, reading_of(gripper), basis, other_way)
        if not grippers:
            example = "grippers: [{column: action, indices: [6]}]"
            yield Assumption("Gripper", "none", "no signal is named like one, or moves like one", example)

    def found_later(self) -> Iterator[Assumption]:
        """What the first episodes' grippers do not already say."""
        first = {(_place(each), each.high_means_open) for each in self._first}
        for place, gripper in self._by_place.items():
            if (place, gripper.high_means_open) not in first:
                episode = self._episodes[place, gripper.high_means_open][0]
                yield Assumption(f"Gripper {gripper.arm} in episode {episode}", reading_of(gripper), gripper.basis)

    def disagreements(self) -> Iterator[Assumption]:
        for gripper, fewer, usual in self._read_both_ways():
            reading = f"high means {_sense(usual)} in most episodes, but {_sense(not usual)} in {len(fewer):,}"
            basis = f"one of the two is wrong: see {', '.join(fewer[:MAX_NAMED_EPISODES])}"
            yield Assumption(f"Gripper {gripper.arm}", reading, basis, f"high_means_open: {json.dumps(usual)}")

    def doubts(self) -> Iterator[Assumption]:
        """Where what was seen contradicts how the gripper is read."""
        for each in self._check.sightings:
            gripper = self._by_place.get(_place(each.gripper), each.gripper)
            if each.high_means_open != gripper.high_means_open:
                reading = f"high is read as {_sense(gripper.high_means_open)}, but looks {_sense(each.high_means_open)}"
                other_way = f"high_means_open: {json.dumps(each.high_means_open)}"
                yield Assumption(f"Gripper {gripper.arm}", reading, self._check.basis, other_way)
                return

    def _read_both_ways(self) -> Iterator[tuple[Gripper, list[str], bool]]:
        for place, gripper in self._by_place.items():
            opening, closing = self._episodes[place, True], self._episodes[place, False]
            if opening and closing:
                yield gripper, min(closing, opening, key=len), len(opening) >= len(closing)


def _place(gripper: Gripper) -> object:
    """Which of a hand's fingers bend differs between episodes."""
    return gripper.column, gripper.arm if len(gripper.indices) > 1 else gripper.indices


def _sense(high_means_open: bool) -> str:
    return "open" if high_means_open else "closed"


def _setting(gripper: Gripper, *, turned: bool) -> str:
    """Another arm's guessed polarity is left out, so that pasting this does not confirm it."""
    values: dict[str, object] = {"arm": gripper.arm, "column": gripper.column, "indices": gripper.indices}
    values |= {"relative": True} if gripper.relative else {}
    values |= {"high_means_open": gripper.high_means_open != turned} if turned or not gripper.is_guessed else {}
    return "{" + ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()) + "}"
