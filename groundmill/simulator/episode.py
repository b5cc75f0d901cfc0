"""A scripted pick and place. The fingers hold by friction alone, so an attempt can fail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from groundmill.simulator.arm import HOME_M, OPEN_M
from groundmill.simulator.layout import TASKS, Placement, Task, choose_things, spread_out
from groundmill.simulator.world import World, body_id

FPS = 10
_COMMANDS_PER_FRAME = 8
_CARRY_HEIGHT_M = 0.19
_MAX_ATTEMPTS = 30


@dataclass(frozen=True, eq=False)
class Episode:
    task: Task
    placements: list[Placement]  # the moved thing first, then its destination
    states: np.ndarray  # (frames, 8)
    actions: np.ndarray  # (frames, 8), the command reached by the next frame
    end_effector_poses: np.ndarray  # (frames, 7)
    object_poses: np.ndarray  # (frames, placements, 7)
    grasp_frame: int
    release_frame: int


def simulate_episode(seed: int, episode_index: int) -> Episode:
    """A successful episode, without images. Even-numbered ones hold two things of one kind."""
    rng = np.random.default_rng([seed, episode_index])
    task = TASKS[episode_index % len(TASKS)]
    for _ in range(_MAX_ATTEMPTS):
        placements = spread_out(choose_things(task, episode_index % 2 == 0, rng), rng)
        if episode := attempt(task, placements):
            return episode
    where = f"seed {seed}, episode {episode_index}"
    raise RuntimeError(f"could not {task.instruction} in {_MAX_ATTEMPTS} layouts ({where})")


def attempt(task: Task, placements: Sequence[Placement]) -> Episode | None:
    """Move the first placement to the second. None if it does not come to rest there, or anything else is moved."""
    states, actions, end_effector_poses, object_poses, num_fingers = [], [], [], [], []
    with World(placements) as world:
        moved_id, destination_id = world.thing_ids[:2]
        world.step(0.5)
        for waypoints in _script(*placements[:2]):
            states.append(world.arm.state())
            end_effector_poses.append(world.arm.end_effector_pose())
            object_poses.append([world.pose(thing_id) for thing_id in world.thing_ids])
            num_fingers.append(world.arm.num_fingers_on(body_id(moved_id)))
            for waypoint in waypoints:
                command = world.arm.solve(waypoint[:3], waypoint[3], waypoint[4])
                world.arm.command(command)
                world.step(1 / FPS / _COMMANDS_PER_FRAME)
            actions.append(command)
        supported = world.touching(moved_id, destination_id)

    poses = np.array(object_poses)
    positions_m = poses[..., :3]
    centred = np.linalg.norm(positions_m[-1, 0, :2] - positions_m[-1, 1, :2]) < 0.03
    at_rest = np.linalg.norm(positions_m[-1, 0] - positions_m[-2, 0]) < 0.002
    others_still = np.abs(positions_m[:, 1:] - positions_m[0, 1:]).max() < 0.003
    if not (supported and centred and at_rest and others_still and 2 in num_fingers):
        return None
    grasp_frame = num_fingers.index(2)
    release_frame = num_fingers.index(0, grasp_frame)
    signals = np.array(states), np.array(actions), np.array(end_effector_poses), poses
    return Episode(task, list(placements), *signals, grasp_frame, release_frame)


def _script(moved: Placement, destination: Placement) -> Iterator[np.ndarray]:
    """For each frame, the waypoints (x, y, z, yaw, opening) to pass through before the next."""
    # A banana is taken across its middle; the gripper is the same after half a turn.
    yaw_rad = (moved.yaw_rad + np.pi / 2) % np.pi - np.pi / 2 if moved.name == "banana" else 0.0
    pick_m = moved.position_m
    place_m = np.array([destination.x_m, destination.y_m, pick_m[2] + 0.012])  # just above the dish's floor
    above_pick_m, above_place_m = (np.r_[point[:2], _CARRY_HEIGHT_M] for point in (pick_m, place_m))
    moves = [  # frames, position, yaw, opening
        (1, HOME_M, 0.0, OPEN_M),
        (6, above_pick_m, yaw_rad, OPEN_M),
        (4, pick_m, yaw_rad, OPEN_M),
        (2, pick_m, yaw_rad, 0.0),
        (4, above_pick_m, yaw_rad, 0.0),
        (6, above_place_m, yaw_rad, 0.0),
        (4, place_m, yaw_rad, 0.0),
        (2, place_m, yaw_rad, OPEN_M),
        (3, above_place_m, yaw_rad, OPEN_M),
        (5, HOME_M, 0.0, OPEN_M),
        (1, HOME_M, 0.0, OPEN_M),
    ]
    start = np.r_[HOME_M, 0.0, OPEN_M]
    for num_frames, *target in moves:
        end = np.hstack(target)
        time = np.linspace(0, 1, num_frames * _COMMANDS_PER_FRAME + 1)[1:].reshape(num_frames, -1, 1)
        yield from start + (end - start) * time**2 * (3 - 2 * time)
        start = end
