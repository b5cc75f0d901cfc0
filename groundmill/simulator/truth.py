"""The ground truth kept in a simulated dataset's `truth/` folder. Reading it needs only NumPy."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from groundmill.simulator.cameras import Camera
from groundmill.util.text_files import parse_json

DEMO_DATASET = Path(__file__).parent.parent / "demo_data" / "tabletop"
InstanceKind = Literal["thing", "robot", "surface"]


@dataclass(frozen=True)
class Instance:
    instance_id: int  # its value in the masks, where 0 is empty space
    name: str
    colour: str
    kind: InstanceKind


@dataclass(frozen=True, eq=False)
class EpisodeTruth:
    """Poses are x, y, z in metres in the world frame (the arm's base, z up), then a quaternion x, y, z, w."""

    folder: Path
    episode_index: int
    instruction: str
    instances: dict[int, Instance]
    moved_id: int
    destination_id: int
    grasp_frame: int  # the first frame in which both fingers touch the moved thing
    release_frame: int  # the first frame after that in which neither does
    table_height_m: float
    cameras: dict[str, Camera]  # by feature key
    end_effector_poses: np.ndarray  # (frames, 7), of the point between the fingertips
    object_poses: dict[int, np.ndarray]  # each thing's centre of mass, (frames, 7)

    @property
    def num_frames(self) -> int:
        return len(self.end_effector_poses)

    @property
    def things(self) -> list[Instance]:
        return [instance for instance in self.instances.values() if instance.kind == "thing"]

    def read_masks(self, camera: str) -> np.ndarray:
        """Instance ids, uint8 (frames, height, width). Each call decodes the whole episode."""
        with np.load(self.folder / f"{camera}.npz") as arrays:
            return arrays["instance_ids"]

    def read_depth_mm(self, camera: str) -> np.ndarray:
        """Depth along the optical axis, uint16 (frames, height, width); 0 in empty space."""
        return read_view(self.folder / f"{camera}.npz", slice(None))[1]


def read_view(file: Path | BinaryIO, frames: list[int] | slice) -> tuple[np.ndarray, np.ndarray]:
    """Those frames' instance ids and depths in millimetres, from one camera's file."""
    with np.load(file) as arrays:
        return arrays["instance_ids"][frames], np.cumsum(arrays["depth_steps_mm"][frames], axis=-1, dtype=np.uint16)


def episode_folder(dataset: Path, episode_index: int) -> Path:
    return dataset / "truth" / f"episode_{episode_index:06d}"


def load_truth(dataset: Path = DEMO_DATASET) -> list[EpisodeTruth]:
    """Every episode's truth, in order. Masks and depth stay on disk until asked for."""
    paths = sorted(dataset.glob("truth/episode_*/episode.json"))
    if not paths:
        raise FileNotFoundError(f"{dataset} has no truth/episode_*/episode.json: only simulated datasets have truth")
    return [parse_episode(path.read_bytes(), path.parent) for path in paths]


def parse_episode(content: bytes, folder: Path) -> EpisodeTruth:
    fields = parse_json(content, folder / "episode.json")
    fields["instances"] = {row["instance_id"]: Instance(**row) for row in fields["instances"]}
    fields["cameras"] = {
        key: Camera(row["width"], row["height"], np.array(row["intrinsics"]), np.array(row["world_to_camera"]))
        for key, row in fields["cameras"].items()
    }
    fields["end_effector_poses"] = np.array(fields["end_effector_poses"])
    fields["object_poses"] = {int(key): np.array(poses) for key, poses in fields["object_poses"].items()}
    return EpisodeTruth(folder=folder, **fields)


def write_episode(truth: EpisodeTruth) -> None:
    fields = asdict(truth)
    del fields["folder"]
    fields["instances"] = list(fields["instances"].values())
    lines = [f"  {json.dumps(key)}: {json.dumps(value, default=_to_list)}" for key, value in fields.items()]
    truth.folder.mkdir(parents=True, exist_ok=True)
    (truth.folder / "episode.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_view(truth: EpisodeTruth, camera: str, masks: Sequence[np.ndarray], depth_mm: Sequence[np.ndarray]) -> None:
    # Steps between neighbours compress far better than depths. They wrap around, and so does their sum.
    steps_mm = np.diff(np.stack(depth_mm), axis=-1, prepend=np.uint16(0))
    # Unlike NumPy's deflate, LZMA looks back a whole frame, so the still part of a scene is stored once.
    with zipfile.ZipFile(truth.folder / f"{camera}.npz", "w", zipfile.ZIP_LZMA) as archive:
        for name, array in (("instance_ids", np.stack(masks)), ("depth_steps_mm", steps_mm)):
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _to_list(array: np.ndarray) -> list[Any]:
    return (array.round(7) + 0.0).tolist()  # adding zero turns -0.0 into 0.0
