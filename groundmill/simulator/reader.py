"""A simulated dataset's keyframes, with its truth as their labels. It needs no pybullet."""

import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import as_jpeg
from groundmill.records.labels import ArmPath, GripperEvent, KeyframeReason, Rle
from groundmill.records.recording import CameraGeometry
from groundmill.settings.schema import DatasetSettings
from groundmill.simulator.cameras import Camera
from groundmill.simulator.objects import THING_COLOURS, build_model
from groundmill.simulator.truth import EpisodeTruth, Instance, episode_folder, parse_episode, read_view
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.lerobot.dataset import LeRobotDataset
from groundmill.util.hashing import digest

ARM = "arm"
MIN_VISIBLE_SHARE = 0.25  # of a thing's convex outline; a banana in full view fills about 0.7
MIN_PART_PX = 30
PART_NAMES = {"cup": "handle", "bottle": "cap"}  # of the model's second mesh
_PAD_HALF_SIDE_M = 0.01  # of a fingertip
_TOUCH_RADIUS_M = 0.022  # the finger itself hides the first centimetre around a touch
_REFINEMENT = 6  # a cup's rings are 2 cm apart, and its handle is 1 cm thick


class SimulatedDataset(LabelledReader):
    format = "simulator"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        if not files.glob("truth/episode_*/episode.json"):
            raise BadInput(f"{files.location} was not made by the simulator: it has no truth/episode_*/episode.json.")
        self.recording = LeRobotDataset(files, settings)
        self.notes = ["Its labels are the simulator's own truth."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        """Unless this format is asked for, the same folder is a recording for the annotators."""
        return False

    def episodes(self) -> list[str]:
        return self.recording.episodes()

    def is_present(self, episode: str) -> bool:
        return self.files.exists(f"{_truth_folder(episode)}/episode.json")

    def signature(self, episode: str) -> str:
        paths = self.files.glob(f"{_truth_folder(episode)}/*")
        return digest(self.recording.signature(episode), paths, [self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        return _example(self, episode, self.signature(episode))

    def encoded_pictures(self, episode: str, images: Sequence[LabelledPicture]) -> list[bytes]:
        encoded = {}
        for camera in dict.fromkeys(each.camera for each in images):
            indices = [each.frame_index for each in images if each.camera == camera]
            for index, image in self.recording.pictures(episode, camera, indices).items():
                if isinstance(image, Unreadable):
                    raise image
                encoded[camera, index] = as_jpeg(image)
        return [encoded[each.camera, each.frame_index] for each in images]


def _truth_folder(episode: str) -> str:
    return episode_folder(Path(), int(episode)).as_posix()


@dataclass(frozen=True)
class _CameraTruth:
    """One camera's truth at one frame."""

    truth: EpisodeTruth
    camera: Camera
    index: int
    instance_ids: np.ndarray
    points_m: np.ndarray  # (height, width, 3), in the world
    final_ids: np.ndarray  # the same camera's last frame


@functools.lru_cache(maxsize=1)
def _example(reader: SimulatedDataset, episode: str, signature: str) -> LabelledExample:
    """Cached, because planning asks several times and the masks take a second to unpack."""
    folder, times_s = _truth_folder(episode), reader.recording.read(episode).timestamps_s.tolist()
    content = reader.files.read(f"{folder}/episode.json")
    with as_unreadable(f"{folder}/episode.json"):
        truth = parse_episode(content, Path(folder))
        reasons = _keyframes(truth)
    if truth.num_frames != len(times_s):
        raise Unreadable(f"{folder} has {truth.num_frames} frames, but the recording has {len(times_s)}")
    images = []
    for key, camera in truth.cameras.items():
        packed = reader.files.read(f"{folder}/{key}.npz")
        with as_unreadable(f"{folder}/{key}.npz"):
            all_ids, depths_mm = read_view(io.BytesIO(packed), list(reasons))
        for (index, reason), instance_ids, depth_m in zip(reasons.items(), all_ids, depths_mm / 1000, strict=True):
            shot = _CameraTruth(truth, camera, index, instance_ids, camera.back_project(depth_m), all_ids[-1])
            touches = _touches(shot)
            image = LabelledPicture(
                path=reader.recording.picture_path(episode, key, index),
                labels=list(_labels(shot)),
                declared_size=(camera.width, camera.height),
                complete=list(THING_COLOURS),
                contacts=list(touches),
                geometry=CameraGeometry(depth_m, camera.intrinsics, camera.world_to_camera),
                camera=key,
                frame_index=index,
                timestamp_s=times_s[index],
                reason=reason,
                instruction=truth.instruction,
                contact_regions=touches,
            )
            images.append(image)
    return LabelledExample(
        sorted(images, key=lambda each: (each.frame_index, each.camera)),
        gripper_events=[
            GripperEvent(ARM, "grasp", truth.grasp_frame, times_s[truth.grasp_frame]),
            GripperEvent(ARM, "release", truth.release_frame, times_s[truth.release_frame]),
        ],
        arm_paths=[ArmPath(ARM, tuple(times_s), tuple(map(tuple, truth.end_effector_poses.tolist())))],
    )


def _keyframes(truth: EpisodeTruth) -> dict[int, KeyframeReason]:
    grasp, release, last = truth.grasp_frame, truth.release_frame, truth.num_frames - 1
    return {0: "start", grasp: "grasp", (grasp + release) // 2: "middle", release: "release", last: "end"}


def _labels(shot: _CameraTruth) -> Iterator[Label]:
    for instance in shot.truth.instances.values():
        key, seen = str(instance.instance_id), shot.instance_ids == instance.instance_id
        if instance.kind == "thing":
            yield from _thing_and_part(shot, instance, seen)
        elif instance.kind == "robot":
            yield Label(instance.name, key, mask=masks.encode(seen), kind="robot", track=key)
        elif instance.name == "table":
            yield Label(instance.name, key, mask=masks.encode(seen), kind="ignore")


def _thing_and_part(shot: _CameraTruth, thing: Instance, seen: masks.Mask) -> Iterator[Label]:
    truth, key = shot.truth, str(thing.instance_id)
    pose = truth.object_poses[thing.instance_id][shot.index]
    is_moved = thing.instance_id == truth.moved_id
    is_glimpsed = 0 < seen.sum() < MIN_VISIBLE_SHARE * outline_area_px(thing, pose, shot.camera)
    yield Label(
        thing.name,
        key,
        mask=masks.encode(seen),
        attributes=[thing.colour],
        unusable="it is barely visible" if is_glimpsed else None,
        role="moved" if is_moved else "destination" if thing.instance_id == truth.destination_id else None,
        rest=masks.encode(shot.final_ids == truth.moved_id) if is_moved and shot.index < truth.grasp_frame else None,
        track=key,
    )
    if name := PART_NAMES.get(thing.name):
        part = seen.copy()
        part[seen] = is_on_part(shot.points_m[seen], thing, pose)
        if part.any():
            unusable = "it is barely visible" if is_glimpsed or part.sum() < MIN_PART_PX else None
            part_key, mask = f"{key} {name}", masks.encode(part)
            yield Label(name, part_key, mask=mask, kind="part", parent_key=key, unusable=unusable, track=part_key)


def _touches(shot: _CameraTruth) -> dict[tuple[str, str], Rle]:
    truth = shot.truth
    if not truth.grasp_frame <= shot.index < truth.release_frame:
        return {}
    robot_id = next(each.instance_id for each in truth.instances.values() if each.kind == "robot")
    poses = truth.object_poses[truth.moved_id][shot.index], truth.end_effector_poses[shot.index]
    seen = shot.instance_ids == truth.moved_id
    region = seen.copy()
    region[seen] = is_at_fingers(shot.points_m[seen], truth.instances[truth.moved_id], *poses)
    return {(str(robot_id), str(truth.moved_id)): masks.encode(region)}


def outline_area_px(thing: Instance, pose: np.ndarray, camera: Camera) -> float:
    """Of its convex outline, were nothing in front of it and the image endless."""
    points_m = _to_world(build_model(thing.name, thing.colour).points_m, pose)
    return float(ConvexHull(camera.project(points_m)[0]).volume)


def is_on_part(points_m: np.ndarray, thing: Instance, pose: np.ndarray) -> np.ndarray:
    """For points (n, 3) on a thing in `PART_NAMES`."""
    body, part = (mesh.query(_to_local(points_m, pose))[0] for mesh in _meshes(thing.name, thing.colour))
    return part < body


def is_at_fingers(points_m: np.ndarray, thing: Instance, pose: np.ndarray, gripper_pose: np.ndarray) -> np.ndarray:
    """For points (n, 3) on a thing that is held. The fingers close along the gripper's y axis."""
    surface_m = _to_local(_to_world(_meshes(thing.name, thing.colour)[0].data, pose), gripper_pose)
    between_m = surface_m[(np.abs(surface_m[:, [0, 2]]) <= _PAD_HALF_SIDE_M).all(axis=1)]
    if not len(between_m):
        return np.zeros(len(points_m), bool)
    touches_m = between_m[[between_m[:, 1].argmin(), between_m[:, 1].argmax()]]
    return KDTree(touches_m).query(_to_local(points_m, gripper_pose))[0] <= _TOUCH_RADIUS_M


@functools.cache
def _meshes(name: str, colour: str) -> list[KDTree]:
    grids_m = (part.grid_m for part in build_model(name, colour).parts)
    refined_m = (ndimage.zoom(each, (_REFINEMENT, _REFINEMENT, 1), order=1, mode="nearest") for each in grids_m)
    return [KDTree(each.reshape(-1, 3)) for each in refined_m]


def _to_world(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points_m @ Rotation.from_quat(pose[3:]).as_matrix().T + pose[:3]


def _to_local(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return (points_m - pose[:3]) @ Rotation.from_quat(pose[3:]).as_matrix()
