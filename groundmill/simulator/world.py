"""One physics world: a table, an arm and some things."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pybullet
from PIL import Image

from groundmill.simulator.arm import Arm, Bullet
from groundmill.simulator.layout import Placement
from groundmill.simulator.objects import ObjectModel, build_model
from groundmill.simulator.shapes import hull_obj, surface_obj
from groundmill.simulator.truth import Instance, InstanceKind

STEPS_PER_S = 240


class World:
    """Use as a context manager. Things have a mass and a collision shape, and move only in `step`."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        self.bullet = Bullet()
        self.bullet.setPhysicsEngineParameter(
            fixedTimeStep=1 / STEPS_PER_S, deterministicOverlappingPairs=1, enableFileCaching=0
        )
        self.bullet.setGravity(0, 0, -9.81)
        self._files = tempfile.TemporaryDirectory(prefix="groundmill-simulator-")
        self.instances: dict[int, Instance] = {}
        self.gloss: dict[int, float] = {}
        for name, colour in (("table", "brown"), ("wall", "white")):
            self._register(self._load(name, colour), name, colour, "surface")
        self.arm = Arm(self.bullet)
        self._register(self.arm.body, "robot arm", "white", "robot")
        self.thing_ids: list[int] = []
        for placement in placements:
            self.add(placement)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bullet.disconnect()
        self._files.cleanup()

    def add(self, placement: Placement) -> int:
        """Stand a thing on the table and return its instance id. Overlaps are the caller's to avoid."""
        body = self._load(placement.name, placement.colour)
        # Some resistance to rolling, or fruit never comes to rest.
        self.bullet.changeDynamics(body, -1, lateralFriction=1.0, spinningFriction=0.002, rollingFriction=0.0005)
        thing_id = self._register(body, placement.name, placement.colour, "thing")
        self.gloss[thing_id] = build_model(placement.name, placement.colour).gloss
        self.thing_ids.append(thing_id)
        self.set_pose(thing_id, np.r_[placement.position_m, pybullet.getQuaternionFromEuler((0, 0, placement.yaw_rad))])
        return thing_id

    def step(self, duration_s: float) -> None:
        for _ in range(round(duration_s * STEPS_PER_S)):
            self.bullet.stepSimulation()

    def pose(self, thing_id: int) -> np.ndarray:
        """Position in metres, then a quaternion x, y, z, w."""
        return np.concatenate(self.bullet.getBasePositionAndOrientation(body_id(thing_id)))

    def set_pose(self, thing_id: int, pose: np.ndarray) -> None:
        self.bullet.resetBasePositionAndOrientation(body_id(thing_id), pose[:3], pose[3:])

    def touching(self, first_id: int, second_id: int) -> bool:
        """Whether two instances are within a millimetre of each other."""
        return bool(self.bullet.getClosestPoints(body_id(first_id), body_id(second_id), 0.001))

    def _load(self, name: str, colour: str) -> int:
        path = Path(self._files.name) / f"{colour}_{name}.urdf"
        if not path.exists():
            write_urdf(build_model(name, colour), path)
        return self.bullet.loadURDF(str(path))

    def _register(self, body: int, name: str, colour: str, kind: InstanceKind) -> int:
        self.instances[body + 1] = Instance(body + 1, name, colour, kind)
        return body + 1


def body_id(instance_id: int) -> int:
    return instance_id - 1  # Bullet counts bodies from 0, and calls empty space -1


def write_urdf(model: ObjectModel, path: Path) -> None:
    """Write `path`, and meshes and textures beside it."""
    # Bullet replaces this inertia with that of the collision shape.
    inertia = '<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'
    elements = [f'<inertial><mass value="{model.mass_kg}"/>{inertia}</inertial>']
    for index, part in enumerate(model.parts):
        name = f"{path.stem}_part{index}"
        texture = Image.fromarray(part.texture.clip(0, 255).astype(np.uint8))
        texture.save(path.with_name(f"{name}.png"), compress_level=1)
        path.with_name(f"{name}.mtl").write_text(f"newmtl {name}\nKd 1 1 1\nmap_Kd {name}.png\n")
        path.with_name(f"{name}.obj").write_text(surface_obj(part.grid_m, name))
        elements.append(f'<visual><geometry><mesh filename="{name}.obj"/></geometry></visual>')
    for index, hull_m in enumerate(model.hulls_m):
        name = f"{path.stem}_hull{index}"
        path.with_name(f"{name}.obj").write_text(hull_obj(hull_m))
        elements.append(f'<collision><geometry><mesh filename="{name}.obj"/></geometry></collision>')
    path.write_text(f'<robot name="{path.stem}"><link name="body">{"".join(elements)}</link></robot>\n')
