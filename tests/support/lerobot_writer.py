"""Writes small LeRobot datasets whose every image says which episode, camera and frame it is."""

import io
import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

FPS, LENGTH, GRASP, RELEASE = 10, 40, 12, 30
SIZE = (192, 128)
COLOURS = {"banana": (240, 220, 30), "cup": (220, 30, 30), "bowl": (30, 60, 220), "bottle": (30, 200, 60)}
RADIUS = 12
# Even episodes hold a banana and two cups; odd ones a bowl and a bottle.
LAYOUTS = (
    [("banana", 40, 90), ("cup", 95, 50), ("cup", 155, 95)],
    [("bowl", 50, 55), ("bottle", 140, 85)],
)
TASKS = ("put the banana in the cup", "put the bottle in the bowl")
CAMERAS = ("observation.images.front", "observation.images.wrist")


def picture(episode, camera, frame):
    image = Image.new("RGB", SIZE, (120, 120, 120))
    pen = ImageDraw.Draw(image)
    code = (episode << 8) | (camera << 7) | frame
    for bit in range(12):
        pen.rectangle((bit * 16, 0, bit * 16 + 15, 15), fill="white" if code >> bit & 1 else "black")
    for name, x, y in LAYOUTS[episode % 2]:
        pen.circle((x, y), RADIUS, fill=COLOURS[name])
    return image


def identify(image):
    """The episode, camera and frame that an image was drawn for."""
    code = sum((image.getpixel((bit * 16 + 8, 8))[0] > 128) << bit for bit in range(12))
    return code >> 8, code >> 7 & 1, code & 127


def write_video(path, images, codec="libx264", **container_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=FPS, options={"g": "8", "crf": "20"})
        stream.thread_count = 2  # by default the pixels, and so every id and draw, would depend on the number of cores
        stream.width, stream.height, stream.pix_fmt = *SIZE, "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def join_videos(path, parts):
    """Copies the packets, as LeRobot does when it appends an episode to a shared file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream, offset = None, 0
        for part in parts:
            with av.open(str(part)) as source:
                video = source.streams.video[0]
                stream = stream or container.add_stream_from_template(video, opaque=True)
                for packet in (each for each in source.demux(video) if each.dts is not None):
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    container.mux(packet)
                offset += video.duration


def _png(image):
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return encoded.getvalue()


def _rows(episode, cameras, storage):
    frames = np.arange(LENGTH)
    gripper = ((frames < GRASP) | (frames >= RELEASE)).astype(float)
    columns = {
        "action": [[frame / LENGTH, opening] for frame, opening in zip(frames, gripper, strict=True)],
        "timestamp": pa.array(frames / FPS, pa.float32()),
        "frame_index": frames,
        "episode_index": np.full(LENGTH, episode),
        "task_index": np.full(LENGTH, 7 + episode % 2),  # not row positions in the task table
    }
    for number, camera in enumerate(cameras if storage == "image" else ()):
        columns[camera] = [{"bytes": _png(picture(episode, number, frame)), "path": None} for frame in range(LENGTH)]
    return pa.table(columns)


def _write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def _write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_lerobot(root, episodes=2, version="v2.1", storage="video", cameras=CAMERAS[:1], codec="libx264", tasks=TASKS):
    (root / "meta").mkdir(parents=True, exist_ok=True)
    features = {"action": {"dtype": "float32", "shape": [2], "names": ["x", "gripper"]}}
    features |= {camera: {"dtype": storage, "shape": [SIZE[1], SIZE[0], 3]} for camera in cameras}
    write_episodes = _write_v3 if version == "v3.0" else _write_v2
    paths = write_episodes(root, episodes, cameras, storage, codec, tasks)
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 1000, "features": features, **paths}
    (root / "meta/info.json").write_text(json.dumps(info | ({"video_path": None} if storage == "image" else {})))
    return root


def _write_v2(root, episodes, cameras, storage, codec, tasks):
    for episode in range(episodes):
        _write_table(root / f"data/chunk-000/episode_{episode:06d}.parquet", _rows(episode, cameras, storage))
        for number, camera in enumerate(cameras if storage == "video" else ()):
            images = [picture(episode, number, frame) for frame in range(LENGTH)]
            write_video(root / f"videos/chunk-000/{camera}/episode_{episode:06d}.mp4", images, codec)
    listing = [{"episode_index": each, "tasks": [tasks[each % 2]], "length": LENGTH} for each in range(episodes)]
    _write_lines(root / "meta/episodes.jsonl", listing)
    _write_lines(root / "meta/tasks.jsonl", [{"task_index": 8, "task": tasks[1]}, {"task_index": 7, "task": tasks[0]}])
    return {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }


def _write_v3(root, episodes, cameras, storage, codec, tasks):
    """One camera has one file for all episodes. The other starts a new file at episode 1, so its offsets differ."""
    rows = pa.concat_tables(_rows(episode, cameras, storage) for episode in range(episodes))
    _write_table(root / "data/chunk-000/file-000.parquet", rows)
    listing = [
        {"episode_index": each, "length": LENGTH, "data/chunk_index": 0, "data/file_index": 0}
        for each in range(episodes)
    ]
    for number, camera in enumerate(cameras if storage == "video" else ()):
        for file, held in enumerate([range(episodes)] if number == 0 else [range(1), range(1, episodes)]):
            parts = [root / f"part-{episode}.mp4" for episode in held]
            for position, (episode, part) in enumerate(zip(held, parts, strict=True)):
                write_video(part, [picture(episode, number, frame) for frame in range(LENGTH)], codec)
                where = {"chunk_index": 0, "file_index": file, "from_timestamp": position * LENGTH / FPS}
                where["to_timestamp"] = (position + 1) * LENGTH / FPS
                listing[episode] |= {f"videos/{camera}/{key}": value for key, value in where.items()}
            join_videos(root / f"videos/{camera}/chunk-000/file-{file:03d}.mp4", parts)
            for part in parts:
                part.unlink()
    _write_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listing))
    _write_table(root / "meta/tasks.parquet", pa.table({"task_index": [8, 7], "__index_level_0__": tasks[::-1]}))
    return {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }


def videos(root):
    for number, folder in enumerate(("monday", "tuesday", "tuesday")):
        (root / folder).mkdir(parents=True, exist_ok=True)
        write_video(root / folder / f"{number}.mp4", [picture(number, 0, frame) for frame in range(10)])
    return root
