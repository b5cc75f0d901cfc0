"""Writes a LeRobot v2.1 dataset."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.simulator.arm import JOINT_NAMES
from groundmill.simulator.episode import FPS, Episode

ROBOT_TYPE = "groundmill_sim_panda"
CHUNK_SIZE = 1000
DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

Videos = Mapping[str, Sequence[np.ndarray]]  # RGB frames, by feature key


def write_lerobot(root: Path, filmed: Iterable[tuple[Episode, Videos]]) -> None:
    """`meta/` comes last: until then the folder is no dataset."""
    features: dict[str, dict[str, Any]] = {}
    task_indices: dict[str, int] = {}
    episodes, all_stats, num_frames = [], [], 0
    for episode_index, (episode, videos) in enumerate(filmed):
        instruction, length, stats = episode.task.instruction, len(episode.states), {}
        frame_index = np.arange(length, dtype=np.int64)
        columns: dict[str, np.ndarray] = {
            "action": episode.actions.astype(np.float32),
            "observation.state": episode.states.astype(np.float32),
            "timestamp": (frame_index / FPS).astype(np.float32),
            "frame_index": frame_index,
            "episode_index": np.full_like(frame_index, episode_index),
            "index": num_frames + frame_index,
            "task_index": np.full_like(frame_index, task_indices.setdefault(instruction, len(task_indices))),
        }
        table = pa.table({key: _to_arrow(values) for key, values in columns.items()})
        pq.write_table(table, _new_file(root, DATA_PATH, episode_index))
        for key, values in columns.items():
            rows, names = values.reshape(length, -1), JOINT_NAMES if values.ndim == 2 else None
            features[key] = {"dtype": values.dtype.name, "shape": [rows.shape[1]], "names": names}
            stats[key] = _statistics(rows, length)
        for key, frames in videos.items():
            _write_video(_new_file(root, VIDEO_PATH, episode_index, video_key=key), frames)
            features[key] = _video_feature(frames[0].shape)
            # LeRobot keeps image statistics from 0 to 1, shaped (3, 1, 1).
            stats[key] = _statistics(np.stack([rgb[::4, ::4] for rgb in frames]).reshape(-1, 3, 1, 1) / 255, length)
        episodes.append({"episode_index": episode_index, "tasks": [instruction], "length": length})
        all_stats.append({"episode_index": episode_index, "stats": stats})
        num_frames += length
    info = {
        "codebase_version": "v2.1",
        "robot_type": ROBOT_TYPE,
        "total_episodes": len(episodes),
        "total_frames": num_frames,
        "total_tasks": len(task_indices),
        "total_videos": len(episodes) * sum(feature["dtype"] == "video" for feature in features.values()),
        "total_chunks": -(-len(episodes) // CHUNK_SIZE),
        "chunks_size": CHUNK_SIZE,
        "fps": FPS,
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }
    (meta := root / "meta").mkdir(parents=True)
    _write_jsonl(meta / "tasks.jsonl", ({"task_index": i, "task": task} for task, i in task_indices.items()))
    _write_jsonl(meta / "episodes.jsonl", episodes)
    _write_jsonl(meta / "episodes_stats.jsonl", all_stats)
    (meta / "info.json").write_text(json.dumps(info, indent=2) + "\n")


def _new_file(root: Path, template: str, episode_index: int, **fields: str) -> Path:
    path = root / template.format(episode_chunk=episode_index // CHUNK_SIZE, episode_index=episode_index, **fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _to_arrow(values: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else pa.array(values)


def _statistics(rows: np.ndarray, count: int) -> dict[str, list[Any]]:
    reductions = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    return {name: values.tolist() for name, values in reductions.items()} | {"count": [count]}


def _video_feature(shape: tuple[int, ...]) -> dict[str, Any]:
    info = {
        "video.height": shape[0],
        "video.width": shape[1],
        "video.channels": shape[2],
        "video.codec": "h264",
        "video.pix_fmt": "yuv420p",
        "video.is_depth_map": False,
        "video.fps": FPS,
        "has_audio": False,
    }
    return {"dtype": "video", "shape": list(shape), "names": ["height", "width", "channels"], "info": info}


def _write_video(path: Path, frames: Sequence[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        # One thread, because x264's output depends on how many it has.
        stream = container.add_stream("libx264", FPS, options={"crf": "16", "g": str(FPS), "bf": "0", "threads": "1"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())


def _write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
