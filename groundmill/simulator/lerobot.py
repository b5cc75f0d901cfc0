"""Writes a LeRobot v2.1 dataset."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CHUNK_SIZE = 1000
DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


class LeRobotWriter:
    """Call `add_episode` for each episode, then `finish`. Until then the folder has no `meta/`, so is no dataset."""

    def __init__(self, root: Path, robot_type: str, fps: int, joint_names: Sequence[str]) -> None:
        self._root = root
        self._robot_type = robot_type
        self._fps = fps
        self._joint_names = list(joint_names)
        self._features: dict[str, dict[str, Any]] = {}
        self._task_indices: dict[str, int] = {}
        self._episodes: list[dict[str, Any]] = []
        self._stats: list[dict[str, Any]] = []
        self._num_frames = 0

    def add_episode(
        self, instruction: str, states: np.ndarray, actions: np.ndarray, videos: Mapping[str, Sequence[np.ndarray]]
    ) -> None:
        episode_index, length = len(self._episodes), len(states)
        frame_index = np.arange(length, dtype=np.int64)
        task_index = self._task_indices.setdefault(instruction, len(self._task_indices))
        columns: dict[str, np.ndarray] = {
            "action": actions.astype(np.float32),
            "observation.state": states.astype(np.float32),
            "timestamp": (frame_index / self._fps).astype(np.float32),
            "frame_index": frame_index,
            "episode_index": np.full_like(frame_index, episode_index),
            "index": self._num_frames + frame_index,
            "task_index": np.full_like(frame_index, task_index),
        }
        table = pa.table({key: _to_arrow(values) for key, values in columns.items()})
        pq.write_table(table, self._new_file(DATA_PATH, episode_index))
        stats = {}
        for key, values in columns.items():
            rows = values.reshape(length, -1)
            names = self._joint_names if values.ndim == 2 else None
            self._features[key] = {"dtype": values.dtype.name, "shape": [rows.shape[1]], "names": names}
            stats[key] = _statistics(rows, length)
        for key, frames in videos.items():
            _write_video(self._new_file(VIDEO_PATH, episode_index, video_key=key), frames, self._fps)
            self._features[key] = _video_feature(frames[0].shape, self._fps)
            # LeRobot keeps image statistics from 0 to 1, shaped (3, 1, 1).
            stats[key] = _statistics(np.stack([rgb[::4, ::4] for rgb in frames]).reshape(-1, 3, 1, 1) / 255, length)
        self._episodes.append({"episode_index": episode_index, "tasks": [instruction], "length": length})
        self._stats.append({"episode_index": episode_index, "stats": stats})
        self._num_frames += length

    def finish(self) -> None:
        num_episodes = len(self._episodes)
        info = {
            "codebase_version": "v2.1",
            "robot_type": self._robot_type,
            "total_episodes": num_episodes,
            "total_frames": self._num_frames,
            "total_tasks": len(self._task_indices),
            "total_videos": num_episodes * sum(feature["dtype"] == "video" for feature in self._features.values()),
            "total_chunks": -(-num_episodes // CHUNK_SIZE),
            "chunks_size": CHUNK_SIZE,
            "fps": self._fps,
            "splits": {"train": f"0:{num_episodes}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": self._features,
        }
        meta = self._root / "meta"
        meta.mkdir(parents=True)
        _write_jsonl(meta / "tasks.jsonl", ({"task_index": i, "task": task} for task, i in self._task_indices.items()))
        _write_jsonl(meta / "episodes.jsonl", self._episodes)
        _write_jsonl(meta / "episodes_stats.jsonl", self._stats)
        (meta / "info.json").write_text(json.dumps(info, indent=2) + "\n")

    def _new_file(self, template: str, episode_index: int, **fields: str) -> Path:
        chunk = episode_index // CHUNK_SIZE
        path = self._root / template.format(episode_chunk=chunk, episode_index=episode_index, **fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _to_arrow(values: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else pa.array(values)


def _statistics(rows: np.ndarray, count: int) -> dict[str, list[Any]]:
    reductions = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    return {name: values.tolist() for name, values in reductions.items()} | {"count": [count]}


def _video_feature(shape: tuple[int, ...], fps: int) -> dict[str, Any]:
    info = {
        "video.height": shape[0],
        "video.width": shape[1],
        "video.channels": shape[2],
        "video.codec": "h264",
        "video.pix_fmt": "yuv420p",
        "video.is_depth_map": False,
        "video.fps": fps,
        "has_audio": False,
    }
    return {"dtype": "video", "shape": list(shape), "names": ["height", "width", "channels"], "info": info}


def _write_video(path: Path, frames: Sequence[np.ndarray], fps: int) -> None:
    with av.open(str(path), "w") as container:
        # One thread, because x264's output depends on how many it has.
        stream = container.add_stream("libx264", fps, options={"crf": "16", "g": str(fps), "bf": "0", "threads": "1"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())


def _write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
