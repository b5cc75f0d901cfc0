"""The keyframes stage: decodes the chosen instants, and drops images that no model should see."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.annotators.keyframes.camera_movement import with_measured_movement
from groundmill.annotators.keyframes.from_actions import keyframes_of
from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.annotators.stage import FileStage, KeyFunction, StageContext
from groundmill.errors import Unreadable, is_transient
from groundmill.imaging.frame_encoding import make_frame
from groundmill.records.labels import ArmPath, DroppedFrame, EpisodeLabels
from groundmill.records.recording import Recordings
from groundmill.settings.schema import KeyframeSettings
from groundmill.util.hashing import digest

THUMBNAIL_SIZE = (128, 96)
# In grey levels of 255. Compression leaves noise even in a black frame, so nothing is compared with zero.
BLANK_SPREAD = 10
CHANGED_LEVELS = 20
# About 25 x 25 pixels of a 640 x 480 image: moving one small object makes a different frame.
MIN_CHANGED_SHARE = 0.002
# Of two near-identical frames, the one that comes first here stays.
_PRIORITY = ("grasp", "release", "start", "end", "middle", "motion")


class Keyframes(FileStage):
    name = "keyframes"
    writes = ("frames", "dropped_frames", "gripper_events", "arm_paths")
    settings: KeyframeSettings

    @classmethod
    def create(cls, context: StageContext) -> Self:
        stage = super().create(context)
        stage.settings = context.workspace.settings.keyframes
        return stage

    def key_function(self, dataset: str) -> KeyFunction:
        reading = self.sources[dataset].identity, self.settings.model_dump()
        return lambda episode: digest(self.name, self.version, episode, *reading)

    def annotate(self, labels: EpisodeLabels) -> None:
        extract_frames(self.sources[labels.dataset], labels, self.settings)


def extract_frames(source: Recordings, labels: EpisodeLabels, settings: KeyframeSettings) -> None:
    recording = source.read(labels.episode)
    keyframes = keyframes_of(source, labels.episode, recording, settings)
    indices = [keyframe.frame_index for keyframe in keyframes]
    labels.gripper_events = gripper_events(recording)
    times_s = tuple(recording.timestamps_s.tolist())
    for arm, poses in recording.poses.items():
        labels.arm_paths.append(ArmPath(arm, times_s, tuple(map(tuple, poses.tolist()))))
    for camera in (*recording.cameras, *recording.missing_cameras):
        try:
            if camera in recording.missing_cameras:
                raise Unreadable(recording.missing_cameras[camera])
            images = source.pictures(labels.episode, camera, indices)
        except Unreadable as error:
            if is_transient(error):
                raise
            images = dict.fromkeys(indices, error)
        thumbnails: dict[int, NDArray[np.int16]] = {}
        for keyframe in sorted(keyframes, key=lambda each: _PRIORITY.index(each.reason)):
            index = keyframe.frame_index
            image = images[index]
            if isinstance(image, Unreadable):
                labels.dropped_frames.append(DroppedFrame(camera, index, "unreadable", str(image)))
                continue
            thumbnail = np.asarray(image.resize(THUMBNAIL_SIZE, Image.Resampling.BOX), dtype=np.int16)
            if _is_blank(thumbnail):
                labels.dropped_frames.append(DroppedFrame(camera, index, "blank", "black or one flat colour"))
            elif twins := [other for other, seen in thumbnails.items() if _near_identical(thumbnail, seen)]:
                labels.dropped_frames.append(DroppedFrame(camera, index, "near_identical", f"like frame {twins[0]}"))
            else:
                thumbnails[index] = thumbnail
                where, moves = (labels.episode, camera, index), camera in recording.moving_cameras
                path, geometry = source.picture_path(*where), source.geometry(*where)
                licence = source.licence(labels.episode, camera)
                frame = make_frame(labels, camera, keyframe, image, path, geometry, camera_moves=moves, licence=licence)
                labels.frames.append(frame)
    labels.frames.sort(key=lambda frame: (frame.frame_index, frame.camera))
    if not recording.is_movement_stated:
        labels.frames = with_measured_movement(labels)


def _is_blank(thumbnail: NDArray[np.int16]) -> bool:
    low, high = np.percentile(thumbnail, [0.1, 99.9], axis=(0, 1))
    return bool((high - low).max() < BLANK_SPREAD)


def _near_identical(a: NDArray[np.int16], b: NDArray[np.int16]) -> bool:
    return bool((np.abs(a - b).max(axis=2) > CHANGED_LEVELS).mean() < MIN_CHANGED_SHARE)
