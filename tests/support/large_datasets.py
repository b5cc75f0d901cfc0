"""Datasets of 200 episodes whose bytes are nearly all images, as real ones' are. The episodes look alike."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.support import layout_writers, lerobot_writer, rlds_writer
from tests.support.lerobot_writer import CAMERAS, FPS, LENGTH, join_videos, picture, write_lerobot, write_video

EPISODES = 200


def _grainy(count=LENGTH, levels=14):
    """With a sensor's noise, so that four seconds of tiny video take about 300 kB."""
    pixels = np.stack([np.asarray(picture(0, 0, frame)) for frame in range(count)])
    noise = np.random.default_rng(0).integers(-levels, levels + 1, (*pixels.shape[:3], 1))
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def _clip(path):
    write_video(path, map(Image.fromarray, _grainy()))
    return path


def lerobot_v2(root):
    write_lerobot(root, EPISODES, cameras=())
    clip = _clip(root / f"videos/chunk-000/{CAMERAS[0]}/episode_000000.mp4")
    for episode in range(1, EPISODES):
        shutil.copy(clip, clip.with_stem(f"episode_{episode:06d}"))
    _declare_camera(root)


def lerobot_v3(root):
    """One video and one Parquet file hold every episode."""
    write_lerobot(root, EPISODES, "v3.0", cameras=())
    join_videos(root / f"videos/{CAMERAS[0]}/chunk-000/file-000.mp4", [_clip(root / "clip.mp4")] * EPISODES)
    (root / "clip.mp4").unlink()
    listing = pq.read_table(path := root / "meta/episodes/chunk-000/file-000.parquet")
    starts_s, zeros = np.arange(EPISODES + 1) * LENGTH / FPS, [0] * EPISODES
    where = {"chunk_index": zeros, "file_index": zeros, "from_timestamp": starts_s[:-1], "to_timestamp": starts_s[1:]}
    for key, values in where.items():
        listing = listing.append_column(f"videos/{CAMERAS[0]}/{key}", pa.array(values))
    pq.write_table(listing, path)
    _declare_camera(root)


def _declare_camera(root):
    info = json.loads((root / "meta/info.json").read_text())
    info["features"][CAMERAS[0]] = {"dtype": "video", "shape": [*lerobot_writer.SIZE[::-1], 3]}
    (root / "meta/info.json").write_text(json.dumps(info))


def videos(root):
    clip = _clip(root / "clip_000.mp4")
    for episode in range(1, EPISODES):
        shutil.copy(clip, clip.with_stem(f"clip_{episode:03d}"))


def paired_videos(root):
    """Two cameras an episode, which only their equal lengths confirm."""
    clip = _clip(root / "clip.mp4")
    for episode in range(EPISODES):
        for camera in ("cam_top", "cam_wrist"):
            shutil.copy(clip, root / f"ep{episode}_{camera}.mp4")
    clip.unlink()


def rlds(root):
    """Ten shards of twenty."""
    images = rlds_writer.Stored(_grainy(rlds_writer.LENGTH), "png")
    episode = rlds_writer.episode(0, {"steps/observation/image": images})
    folder = rlds_writer.write_rlds(root, [episode], shard_lengths=[1])
    shard = next(folder.glob("*.tfrecord*"))
    for number in range(10):
        (folder / f"toy-train.tfrecord-{number:05}-of-00010").write_bytes(shard.read_bytes() * (EPISODES // 10))
    shard.unlink()
    splits = [{"name": "train", "shardLengths": [str(EPISODES // 10)] * 10}]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}))


def _small_frames():
    """Raw pixels are large, so this is only a strip of each image."""
    return _grainy()[:, :20]


def hdf5_files(root):
    """ALOHA's layout: a file for each episode."""
    images = _small_frames()
    commands = layout_writers.actions(14)
    arrays = {"action": commands, "observations/qpos": commands, "observations/images/cam_high": images}
    for episode in range(EPISODES):
        layout_writers.write_hdf5(root / f"episode_{episode}.hdf5", arrays)


def hdf5_groups(root):
    """robomimic's layout: one file for all."""
    demo = {"actions": layout_writers.actions(), "obs/agentview_image": _small_frames()}
    arrays = {f"data/demo_{episode}/{key}": value for episode in range(EPISODES) for key, value in demo.items()}
    layout_writers.write_hdf5(root / "demos.hdf5", arrays)


WRITERS = {
    each.__name__: each for each in (lerobot_v2, lerobot_v3, videos, paired_videos, rlds, hdf5_files, hdf5_groups)
}
