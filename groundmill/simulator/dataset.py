"""Writes simulated episodes with their truth, or still images of crowded tables with COCO labels."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from groundmill.imaging import masks
from groundmill.simulator.cameras import Camera, fixed_cameras
from groundmill.simulator.clutter import Clutter, cluttered_table
from groundmill.simulator.episode import Episode, simulate_episode
from groundmill.simulator.lerobot import Videos, write_lerobot
from groundmill.simulator.objects import TABLE_HEIGHT_M, THING_COLOURS
from groundmill.simulator.reader import MIN_VISIBLE_SHARE, outline_area_px
from groundmill.simulator.rendering import View, render
from groundmill.simulator.truth import EpisodeTruth, episode_folder, write_episode, write_view
from groundmill.simulator.world import World

STILLS_PER_SEED = 1_000_000  # so that two seeds never share a layout
_CATEGORY_IDS = {name: number for number, name in enumerate(THING_COLOURS, 1)}
logger = logging.getLogger(__name__)


def write_dataset(root: Path, num_episodes: int, seed: int, cameras: Mapping[str, Camera] | None = None) -> None:
    """Write a LeRobot dataset with a `truth/` folder. An episode depends only on the seed and its own index."""
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise FileExistsError(f"{root} is not an empty folder; remove it or choose another")
    root.mkdir(parents=True, exist_ok=True)
    cameras = cameras or fixed_cameras()
    write_lerobot(root, (_record(root, seed, index, num_episodes, cameras) for index in range(num_episodes)))


def _record(root: Path, seed: int, index: int, count: int, cameras: Mapping[str, Camera]) -> tuple[Episode, Videos]:
    """Simulates and films one episode, and writes its truth."""
    episode = simulate_episode(seed, index)
    logger.info("episode %d of %d: %s", index + 1, count, episode.task.instruction)
    with World(episode.placements) as world:
        frames = [film(world, episode, frame_index, cameras) for frame_index in range(len(episode.states))]
    truth = EpisodeTruth(
        folder=episode_folder(root, index),
        episode_index=index,
        instruction=episode.task.instruction,
        instances=world.instances,
        moved_id=world.thing_ids[0],
        destination_id=world.thing_ids[1],
        grasp_frame=episode.grasp_frame,
        release_frame=episode.release_frame,
        table_height_m=TABLE_HEIGHT_M,
        cameras=dict(cameras),
        end_effector_poses=episode.end_effector_poses,
        object_poses=dict(zip(world.thing_ids, episode.object_poses.swapaxes(0, 1), strict=True)),
    )
    write_episode(truth)
    for key in cameras:
        views = [frame[key] for frame in frames]
        write_view(truth, key, [view.instance_ids for view in views], [view.depth_mm for view in views])
    return episode, {key: [frame[key].rgb for frame in frames] for key in cameras}


def film(world: World, episode: Episode, frame_index: int, cameras: Mapping[str, Camera]) -> dict[str, View]:
    """Pose a world made from the episode's placements as in one frame, and render it."""
    world.arm.set_state(episode.states[frame_index])
    for thing_id, pose in zip(world.thing_ids, episode.object_poses[frame_index], strict=True):
        world.set_pose(thing_id, pose)
    return render(world, cameras)


def write_stills(root: Path, count: int, seed: int) -> None:
    """Many more layouts an hour than episodes give. An image depends only on the seed and its own index."""
    (root / "images").mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index in range(count):
        logger.info("still %d of %d", index + 1, count)
        with cluttered_table(seed * STILLS_PER_SEED + index) as clutter:
            (frame,) = clutter.scene.frames
            name = f"table-{seed}-{index:06d}.jpg"
            (root / "images" / name).write_bytes(frame.image)
            images.append({"id": index, "file_name": name, "width": frame.width, "height": frame.height})
            for outline in _outlines(clutter):
                annotations.append({"id": len(annotations), "image_id": index} | outline)
    categories = [{"id": number, "name": name} for name, number in _CATEGORY_IDS.items()]
    content = {"info": {"complete": True}, "images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content), encoding="utf-8")


def _outlines(clutter: Clutter) -> Iterator[dict[str, Any]]:
    for thing_id in clutter.world.thing_ids:
        thing, seen = clutter.world.instances[thing_id], clutter.instance_image == thing_id
        if not seen.any():
            continue
        rle, whole_px = masks.encode(seen), outline_area_px(thing, clutter.world.pose(thing_id), clutter.camera)
        x1, y1, x2, y2 = masks.bounding_box(rle)
        yield {
            "category_id": _CATEGORY_IDS[thing.name],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": int(seen.sum()),
            "segmentation": {"size": rle.size, "counts": rle.counts},
            # As a crowd, a thing that is barely visible is never asked about, and stops its name being counted.
            "iscrowd": int(seen.sum() < MIN_VISIBLE_SHARE * whole_px),
        }
