"""Any format's recordings, under the dataset's settings and its family's preset."""

import copy
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.records.labels import Guess
from groundmill.records.recording import CameraGeometry, Gripper, Images, Recording
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Assumption, RawEpisode, RecordingReader
from groundmill.sources.files.images import swap_red_and_blue
from groundmill.sources.presets import find_preset, presets
from groundmill.sources.recordings.channels import Curve, Signals, channels_of, gripper_signal, is_command
from groundmill.sources.recordings.grippers import find_grippers
from groundmill.sources.recordings.polarity import partners_of
from groundmill.sources.recordings.signals import as_signal, check_length, hold_commands, per_frame, without_padding
from groundmill.sources.selection import chosen_episodes, is_camera

EPISODES_FOR_GUESSING = 5
_USUALLY_MOVING = ("*wrist*", "*hand*", "*gripper*", "*ego*")
_FROM_PRESET = ("instruction_key", "cameras", "moving_cameras", "bgr_cameras", "picture_lag_frames")


class RecordingSource:
    def __init__(self, reader: RecordingReader) -> None:
        self.reader = reader
        self.format, self.location = reader.format, reader.files.location
        samples = list(itertools.islice(self._readable(), EPISODES_FOR_GUESSING))
        signals = [each for _, each in samples]
        own = {**reader.drafted_settings, **reader.implied_settings, **reader.settings.model_dump(exclude_none=True)}
        columns = [column for each in signals for column in each]
        self.preset = find_preset(DatasetSettings.model_validate(own).preset, reader.family, reader.robot, columns)
        self._settings = DatasetSettings.model_validate(self._preset_settings(samples) | own)
        self._to_fingers_m = self._settings.wrist_to_fingers_m or (self.preset and self.preset.wrist_to_fingers_m)
        is_own = reader.settings.grippers is not None or reader.settings.high_means_open is not None
        self._polarity_set_by = "set by you" if is_own else "its layout"
        self.is_fps_guessed = any(raw.is_fps_guessed for raw, _ in samples)
        self.grippers: tuple[Gripper, ...] = ()  # as the first episodes show them. `read` goes by each episode alone.
        if samples:
            self._check_names([raw for raw, _ in samples])
            self.grippers = self._grippers_in(signals)
        self._cameras = list(dict.fromkeys(camera for raw, _ in samples for camera in raw.cameras))
        self.guesses = tuple(dict.fromkeys(guess for raw, _ in samples for guess in self._guesses(raw)))

    @property
    def identity(self) -> list[object]:
        """Whatever, besides the episode itself, changes the frames that are taken from it."""
        grippers = [(g.arm, g.column, g.indices, g.high_means_open, g.min_travel, g.relative) for g in self.grippers]
        shaping = self._settings.model_dump(mode="json", include={*_FROM_PRESET, "instruction", "fps"})
        return [
            grippers,
            {key: value for key, value in shaping.items() if value or (key, value) == ("moving_cameras", [])},
            *([self._to_fingers_m] if any(self._to_fingers_m or ()) else []),
        ]

    @property
    def is_movement_stated(self) -> bool:
        return self.reader.settings.moving_cameras is not None

    def episodes(self) -> list[str]:
        return chosen_episodes(self.reader)

    def signature(self, episode: str) -> str:
        return self.reader.signature(episode)

    @as_unreadable()
    def fingerprint(self, episode: str) -> str:
        return self.reader.fingerprint(episode)

    @as_unreadable()
    def read(self, episode: str) -> Recording:
        return self._recording(self.reader.read(episode), by_itself=True)

    @as_unreadable()
    def read_both_ways(self, episode: str) -> tuple[Recording, Recording | None]:
        """As `read` gives it, and as `identity` describes it: with the first episodes' grippers, if it has them."""
        raw = self.reader.read(episode)
        own = self._recording(raw, by_itself=True)
        with suppress(Unreadable):
            return own, self._recording(raw, by_itself=False)
        return own, None

    def _recording(self, raw: RawEpisode, *, by_itself: bool) -> Recording:
        signals, length, settings = _mended_signals(raw), len(raw.timestamps_s), self._settings
        grippers = self._own_grippers(signals) if by_itself else self.grippers
        signals = self._as_seen(signals, length)
        texts = settings.instruction or raw.texts.get(settings.instruction_key or "", raw.instructions)
        instructions = per_frame(texts, length)
        changes = [index for index in range(1, length) if instructions[index] not in ("", instructions[index - 1])]
        cameras = [camera for camera in (*raw.cameras, *raw.missing_cameras) if self._is_wanted(camera)]
        moving = _USUALLY_MOVING if settings.moving_cameras is None else settings.moving_cameras
        return Recording(
            fps=settings.fps or raw.fps,
            timestamps_s=np.arange(length) / settings.fps if settings.fps else raw.timestamps_s,
            instructions=instructions,
            actions=_actions(signals, grippers, length),
            gripper_signals={gripper: _opening(gripper, signals, unpadded=by_itself) for gripper in grippers},
            cameras=tuple(camera for camera in cameras if camera not in raw.missing_cameras),
            missing_cameras={camera: why for camera, why in raw.missing_cameras.items() if camera in cameras},
            subtask_starts=tuple(sorted({index for index in (*changes, *raw.subtask_starts) if 0 < index < length})),
            poses={arm: self._at_fingers(as_signal(at, length, f"the pose of {arm}")) for arm, at in raw.poses.items()},
            moving_cameras=frozenset(camera for camera in cameras if is_camera(camera, moving)),
            is_movement_stated=self.is_movement_stated,
            notes=tuple(raw.notes),
        )

    def _as_seen(self, signals: Signals, length: int) -> Signals:
        """Where images trail the signals, what was commanded at one frame is seen a few frames later."""
        earlier = np.clip(np.arange(length) - (self._settings.picture_lag_frames or 0), 0, length - 1)
        return {column: values[earlier] for column, values in signals.items()}

    def assumptions(self) -> list[Assumption]:
        """Only `inspect` asks for these, so they may take time to work out."""
        return [*self.reader.assumptions, *self._camera_assumptions()]

    def with_polarity(self, high_means_open: bool, basis: str) -> "RecordingSource":
        """As it will be read once the dataset's settings say so."""
        settled = copy.copy(self)
        settled._settings = self._settings.model_copy(update={"high_means_open": high_means_open})
        settled._polarity_set_by = basis
        changes: dict[str, Any] = {"high_means_open": high_means_open, "basis": basis, "is_guessed": False}
        settled.grippers = tuple(replace(each, **changes) for each in self.grippers)
        settled.guesses = tuple(guess for guess in self.guesses if guess.about != "polarity")
        return settled

    @as_unreadable()
    def gripper_partners(self, episode: str) -> dict[Gripper, tuple[str, Curve]]:
        """The signal that moves with each gripper's own, turned to count the same way, and where it is."""
        signals = _mended_signals(raw := self.reader.read(episode))
        channels, found = channels_of([signals], self.reader.value_names), {}
        for gripper in self._own_grippers(signals):
            own = gripper.column, gripper.indices[0], _opening(gripper, signals)
            for each in partners_of(*own, channels, [signals], self.preset)[:1]:
                curve = each.channel.curve([self._as_seen(signals, len(raw.timestamps_s))])
                found[gripper] = f"{each.channel.column}:{each.channel.index}", curve if each.counts_alike else -curve
        return found

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self.reader.picture_path(episode, camera, frame_index)

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        images = self.reader.pictures(episode, camera, frame_indices)
        return swap_red_and_blue(images) if is_camera(camera, self._settings.bgr_cameras) else images

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        return self.reader.geometry(episode, camera, frame_index)

    def licence(self, episode: str, camera: str) -> str | None:
        return self.reader.licence(episode, camera)

    def _readable(self) -> Iterator[tuple[RawEpisode, Signals]]:
        """From the whole dataset, so that filtering its episodes never changes a guess."""
        for episode in self.reader.episodes():
            with suppress(Unreadable), as_unreadable():
                raw = self.reader.glance(episode) if self.reader.files.is_remote else self.reader.read(episode)
                yield raw, _mended_signals(raw)

    def _grippers_in(self, episodes: Sequence[Signals]) -> tuple[Gripper, ...]:
        found = find_grippers(channels_of(episodes, self.reader.value_names), episodes, self.preset, self._settings)
        return tuple(replace(each, basis=each.basis.replace("set by you", self._polarity_set_by)) for each in found)

    def _own_grippers(self, signals: Signals) -> tuple[Gripper, ...]:
        for gripper in self.grippers if self._settings.grippers else ():
            _opening(gripper, signals)  # a signal that the settings name costs only the episode that lacks it
        found = self._grippers_in([signals])
        # One push in one direction looks like a level, so a command that is known to be relative stays so.
        relative = {(each.column, each.indices): each for each in self.grippers if each.relative}
        return tuple(each if each.relative else relative.get((each.column, each.indices), each) for each in found)

    def _camera_assumptions(self) -> Iterator[Assumption]:
        own, unsure = self.reader.settings, {guess.camera for guess in self.guesses if guess.about == "colour_order"}
        swapped = {camera for camera in self._cameras if is_camera(camera, self._settings.bgr_cameras)}
        swapped |= set(self.reader.swapped_cameras)
        for camera in self._cameras:
            if not self._is_wanted(camera):
                if own.cameras is None:
                    yield Assumption(f"Camera {camera}", "is left out", "its preset", "cameras: ['*']")
            elif own.bgr_cameras is None and camera in swapped | unsure:
                reading, basis = "is read as RGB", "its files do not say in which order the colours are"
                if camera in swapped:
                    reading, basis = "has red and blue swapped back", "its recorder is known to store them as BGR"
                other_way = f"bgr_cameras: {json.dumps(sorted(swapped ^ {camera}), ensure_ascii=False)}"
                yield Assumption(f"Camera {camera}", reading, basis, other_way)

    def _guesses(self, raw: RawEpisode) -> Iterator[Guess]:
        if raw.poses and not self._to_fingers_m:
            yield Guess("finger_position")
        if any(gripper.is_guessed for gripper in self.grippers):
            yield Guess("polarity")
        if raw.is_fps_guessed and self.grippers and not self._settings.fps:
            yield Guess("frame_rate")
        if self.reader.settings.bgr_cameras is None and not self.reader.states_colour_order:
            # A family that is known for swapped colours also has corrected copies, under the same name.
            swapped = [each for each in (*raw.cameras, *raw.missing_cameras) if is_camera(each, self._may_be_bgr)]
            cameras = filter(self._is_wanted, (*swapped, *raw.unknown_colour_order))
            yield from (Guess("colour_order", camera) for camera in cameras)
        yield from (Guess("depth_unit", camera) for camera in filter(self._is_wanted, raw.unknown_depth_unit))

    @property
    def _may_be_bgr(self) -> tuple[str, ...]:
        """The preset's own entry counts even for a converted copy, which is read as RGB."""
        return (*(self._settings.bgr_cameras or ()), *(presets()[self.preset.name].bgr_cameras if self.preset else ()))

    def _preset_settings(self, samples: Sequence[tuple[RawEpisode, Signals]]) -> dict[str, object]:
        facts = self.preset.model_dump(include=set(_FROM_PRESET), exclude_none=True) if self.preset else {}
        # A family's data gets converted and renamed. Names that this copy lacks are no reason to refuse it.
        if not any(is_camera(camera, facts.get("cameras")) for raw, _ in samples for camera in raw.cameras):
            facts.pop("cameras", None)
        return facts

    def _check_names(self, samples: Sequence[RawEpisode]) -> None:
        own = self.reader.settings
        cameras = list(dict.fromkeys(camera for raw in samples for camera in (*raw.cameras, *raw.missing_cameras)))
        known = ", ".join(cameras)
        for setting in ("cameras", "moving_cameras", "bgr_cameras"):
            for pattern in getattr(own, setting) or ():
                if not any(is_camera(camera, [pattern]) for camera in cameras):
                    raise BadInput(f"Dataset {own.name}: `{setting}` has {pattern!r}; its cameras are {known}.")
        keys = sorted({key for raw in samples for key in raw.texts})
        if (key := own.instruction_key) and key not in keys:
            raise BadInput(f"Dataset {own.name} has no text {key!r}. It has: {', '.join(keys) or 'none'}.")

    def _at_fingers(self, poses: NDArray[np.float64]) -> NDArray[np.float64]:
        if not any(offset_m := self._to_fingers_m or ()):
            return poses
        moved, has_rotation = poses.copy(), poses[:, 3:].any(axis=1)  # an idle arm's rows may be all zeros
        if has_rotation.any():
            moved[has_rotation, :3] += Rotation.from_quat(poses[has_rotation, 3:]).apply(offset_m)
        return moved

    def _is_wanted(self, camera: str) -> bool:
        return self._settings.cameras is None or is_camera(camera, self._settings.cameras)


def _actions(signals: Signals, grippers: Sequence[Gripper], length: int) -> NDArray[np.float64]:
    """The commands, or for a recording with none but its gripper's, the robot's state."""
    without_grippers = {}
    for column, values in signals.items():
        gripper_indices = {index for each in grippers if each.column == column for index in each.indices}
        without_grippers[column] = values[:, [i for i in range(values.shape[1]) if i not in gripper_indices]]
    commands = [values for name, values in without_grippers.items() if is_command(name) and values.size]
    states = [values for column, values in without_grippers.items() if re.search("state|joint|pos", column)]
    return np.hstack([np.empty((length, 0)), *(commands or states)])


def _mended_signals(raw: RawEpisode) -> Signals:
    length = len(raw.timestamps_s)
    if not length:
        raise Unreadable("it has no frames")
    check_length(length)
    return {column: as_signal(values, length, column) for column, values in raw.signals.items()}


def _opening(gripper: Gripper, signals: Signals, *, unpadded: bool = True) -> NDArray[np.float64]:
    try:
        signal = gripper_signal(signals, gripper.column, gripper.indices)
    except (KeyError, IndexError) as error:
        raise Unreadable(f"it lacks the gripper signal {gripper.column}:{gripper.indices[0]}") from error
    if unpadded and is_command(gripper.column) and not gripper.relative:
        signal = without_padding(signal, signals[gripper.column])
    return hold_commands(signal) if gripper.relative else signal
