"""One dataset's part of a plan, made with as little reading as its purpose allows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from groundmill.annotators.keyframes.gripper_spans import gripper_spans
from groundmill.annotators.stage import Stage
from groundmill.errors import Unreadable
from groundmill.lake.commits import Lake
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import Guess
from groundmill.records.recording import Recording
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import Source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.tasks.planning.camera_check import with_cameras_checked
from groundmill.tasks.planning.gripper_check import GUESSED, departure_in, gripper_check
from groundmill.util.hashing import digest

# These choose episodes, or apply after annotation, and so do not change what is read from an episode's files.
_SELECTING_SETTINGS = {"name", "path", "max_episodes", "episodes", "skip_episodes"}
_LATER_SETTINGS = {"licence", "domain", "rename", "block"}

# How much is read of a new episode. Only with its content does it get a fingerprint, and keys that may be run.
Depth = Literal["listing", "rows", "content"]


def dataset_hash(dataset: DatasetSettings) -> str:
    return digest(dataset.model_dump(mode="json", exclude_defaults=True, exclude=_SELECTING_SETTINGS | _LATER_SETTINGS))


class DatasetScan:
    def __init__(
        self, source: Source, known: Mapping[str, PlannedEpisode], stages: Sequence[Stage], annotator_hash: str
    ) -> None:
        self.source, self.episodes = source, source.episodes()
        self.is_present = source.reader.is_present
        self.planned: dict[str, PlannedEpisode] = {}
        self._known, self._name = known, source.reader.settings.name
        self._dataset_hash, self._annotator_hash = dataset_hash(source.reader.settings), annotator_hash
        self._key_functions = {stage.name: stage.key_function(self._name) for stage in stages}
        self._reading = "" if isinstance(source, LabelledSource) else digest(source.identity)

    def add(self, episode: str, depth: Depth = "content") -> PlannedEpisode:
        """An episode whose files look as they did when it was last hashed is not read at all."""
        known = self._known.get(episode)
        known = known if known and known.signature else None  # a pilot leaves the others without one
        signature = digest(self.source.signature(episode), self._dataset_hash) if known or depth == "content" else ""
        if known and known.signature != signature:
            earlier = self.source.reader.earlier_signature(episode)
            if earlier and known.signature == digest(earlier, self._dataset_hash):
                known = replace(known, signature=signature)
        if known and known.signature == signature and not (known.unreadable and depth != "listing"):
            planned = self._keyed(
                self._rechecked(replace(known, location=self.source.location, out_of_reach=None), depth)
            )
        elif known and depth == "listing":
            planned = known
        else:
            planned = self._read(episode, signature, "content" if known else depth)
            if known and (known.fingerprint, known.dataset_settings) == (planned.fingerprint, self._dataset_hash):
                planned = replace(planned, camera_check=known.camera_check)  # its files were only touched or moved
            planned = self._keyed(planned)
        self.planned[episode] = planned
        return planned

    def checked(self, lake: Lake) -> list[PlannedEpisode]:
        """All that were added, with new keys for those whose cameras the lake has misjudged."""
        episodes = list(self.planned.values())
        if isinstance(self.source, LabelledSource) or self.source.is_movement_stated:
            return episodes
        return [
            replace(each, stage_keys=dict(self._chained_keys(each)))
            if each.camera_check == "misjudged" and each.stage_keys
            else each
            for each in with_cameras_checked(lake, episodes)
        ]

    def _read(self, episode: str, signature: str, depth: Depth) -> PlannedEpisode:
        source = self.source
        planned = PlannedEpisode(self._name, episode, source.location, signature, None, None, None, None, {})
        # Some formats keep their rows among the images, so `status` would download a remote dataset whole.
        stays_unread = depth == "listing" or (depth == "rows" and source.reader.files.is_remote)
        if stays_unread and self.is_present(episode):  # or else the reader says what is missing
            return planned
        try:
            if isinstance(source, LabelledSource):
                instruction, length = source.instruction(episode), source.length(episode)
            else:
                recording, usual = source.read_both_ways(episode)
                instruction, length = recording.instruction, recording.length
                planned = self._with_signals(planned, recording, usual)
            fingerprint = source.fingerprint(episode) if depth == "content" else None
        except Unreadable as error:
            return replace(planned, unreadable=str(error))
        return replace(planned, fingerprint=fingerprint, instruction=instruction, length=length)

    def _rechecked(self, known: PlannedEpisode, depth: Depth) -> PlannedEpisode:
        """Its signals are read again, though nothing is hashed, if the dataset is no longer read as it was."""
        source = self.source
        is_read_alike = (known.gripper_check or "").startswith(self._reading)
        is_current = known.unreadable or (is_read_alike and known.gripper_spans is not None)
        may_read = depth == "content" or (depth == "rows" and not source.reader.files.is_remote)
        if may_read and not is_current and not isinstance(source, LabelledSource):
            with suppress(Unreadable):
                return self._with_signals(known, *source.read_both_ways(known.episode))
        return known

    def _with_signals(self, planned: PlannedEpisode, own: Recording, usual: Recording | None) -> PlannedEpisode:
        check = gripper_check(self._reading, own, usual)
        return replace(planned, gripper_check=check, gripper_spans=gripper_spans(own))

    def _keyed(self, planned: PlannedEpisode) -> PlannedEpisode:
        own_guesses = [Guess("polarity")] if (planned.gripper_check or "").endswith(GUESSED) else []
        return replace(
            planned,
            stage_keys={} if planned.unreadable else dict(self._chained_keys(planned)),
            dataset_settings=self._dataset_hash,
            annotator_settings=self._annotator_hash,
            format=self.source.format,
            guesses=tuple(dict.fromkeys([*self.source.guesses, *own_guesses])),
        )

    def _chained_keys(self, planned: PlannedEpisode) -> Iterator[tuple[str, str]]:
        """Each key covers the one before it, so a change reruns its own stage and those after it."""
        before: object = [planned.dataset, planned.episode, planned.fingerprint]
        before = [before, planned.camera_check] if planned.camera_check == "misjudged" else before
        if own_events := departure_in(planned.gripper_check):
            before = [before, own_events]
        for stage, function in self._key_functions.items():
            yield stage, (before := function(before))
