"""What a dataset's first episodes show of its gripper's polarity, and whether that is enough to save it."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.errors import Unreadable
from groundmill.inspection.carried_object import high_means_open_by_sight
from groundmill.records.recording import Gripper
from groundmill.sources.recordings.polarity import BY_STALL
from groundmill.sources.recordings.source import RecordingSource

BY_SIGHT = "the video shows an object leaving with the gripper"
MIN_AGREEING = 2  # one view of one episode is sometimes mistaken
MAX_EPISODES, MAX_REMOTE_EPISODES = 20, 2
MAX_VIDEOS = 10


@dataclass(frozen=True)
class Sighting:
    episode: str
    gripper: Gripper  # as it is read
    high_means_open: bool  # as it was seen
    basis: str


@dataclass(frozen=True)
class PolarityCheck:
    sightings: tuple[Sighting, ...] = ()
    high_means_open: bool | None = None  # None unless the sightings settle a guess

    @property
    def basis(self) -> str:
        episodes = list(dict.fromkeys(each.episode for each in self.sightings))
        bases = " and ".join(dict.fromkeys(each.basis for each in self.sightings))
        return f"{bases}, in episode{'s' * (len(episodes) > 1)} {', '.join(episodes)}"

    def applied_to(self, source: RecordingSource) -> RecordingSource:
        return source if self.high_means_open is None else source.with_polarity(self.high_means_open, self.basis)


def check_polarity(source: RecordingSource, *, even_if_stated: bool = False) -> PolarityCheck:
    """It decodes video, so `add` saves the result as the dataset's `high_means_open`, and no later run repeats it."""
    is_guessed = all(each.is_guessed for each in source.grippers)
    if not (is_guessed or even_if_stated):
        return PolarityCheck()
    sightings = tuple(itertools.islice(_sightings(source), MIN_AGREEING))
    verdicts = {each.high_means_open for each in sightings}
    # The setting is for every gripper. Two hands may be mirrored, and two kinds of column may count differently.
    grippers = {*source.grippers, *(each.gripper for each in sightings)}
    are_alike = len({each.arm for each in grippers}) == 1 or all(len(each.indices) == 1 for each in grippers)
    if is_guessed and are_alike and len(sightings) == MIN_AGREEING and len(verdicts) == 1:
        return PolarityCheck(sightings, verdicts.pop())
    return PolarityCheck(sightings)


def _sightings(source: RecordingSource) -> Iterator[Sighting]:
    """From the whole dataset, so that choosing among its episodes changes nothing."""
    videos_left, count = MAX_VIDEOS, MAX_REMOTE_EPISODES if source.reader.files.is_remote else MAX_EPISODES
    for episode in itertools.islice(filter(source.reader.is_present, source.reader.episodes()), count):
        if not videos_left:
            return
        with suppress(Unreadable):
            recording = source.read(episode)
            arms = {event.arm for event in gripper_events(recording)}
            working = [each for each in recording.gripper_signals if each.arm in arms]
            yield from (Sighting(episode, g, g.high_means_open, BY_STALL) for g in working if g.basis == BY_STALL)
            # With two arms at work, either may have taken the object.
            cameras = [each for each in recording.cameras if each not in recording.moving_cameras and len(working) == 1]
            for camera in cameras[: min(2, videos_left)]:
                videos_left -= 1
                seen = high_means_open_by_sight(source, episode, camera, recording.gripper_signals[working[0]])
                if seen is not None:
                    yield Sighting(episode, working[0], seen, BY_SIGHT)
