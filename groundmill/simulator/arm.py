"""A connection to pybullet, and the Franka Panda that comes with it, under position control."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pybullet
import pybullet_data
from scipy.spatial.transform import Rotation

JOINT_NAMES = [*(f"joint_{number}" for number in range(1, 8)), "gripper"]
OPEN_M = 0.08
HOME_M = np.array([0.30, 0.0, 0.20])  # in view of both cameras, behind everything on the table

_ARM_JOINTS = list(range(7))
_FINGERS = [9, 10]
_GRASP_LINK = 11
_ELBOW_UP_RAD = (0.0, -0.4, 0.0, -2.7, 0.0, 2.3, 0.8)


class Bullet:
    """pybullet's functions, bound to one connection. Its own `BulletClient` prints to standard output."""

    def __init__(self) -> None:
        self._connection = pybullet.connect(pybullet.DIRECT)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(getattr(pybullet, name), physicsClientId=self._connection)


class Arm:
    """A state or a command is eight numbers: seven joint angles in radians, then the fingers' opening in metres."""

    def __init__(self, bullet: Bullet) -> None:
        self._bullet = bullet
        path = Path(pybullet_data.getDataPath()) / "franka_panda" / "panda.urdf"
        self.body: int = bullet.loadURDF(str(path), useFixedBase=True)
        # The real fingers are geared together. Without this a grasped thing drifts sideways.
        gear = bullet.createConstraint(
            self.body, _FINGERS[0], self.body, _FINGERS[1], pybullet.JOINT_GEAR, (1, 0, 0), (0, 0, 0), (0, 0, 0)
        )
        bullet.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)
        self.set_state(np.array([*_ELBOW_UP_RAD, OPEN_M]))
        self.set_state(self.solve(HOME_M, 0.0, OPEN_M))
        self.command(self.state())

    def state(self) -> np.ndarray:
        positions = [joint[0] for joint in self._bullet.getJointStates(self.body, _ARM_JOINTS + _FINGERS)]
        return np.array([*positions[:7], sum(positions[7:])])

    def set_state(self, state: np.ndarray) -> None:
        for joint, position in zip(_ARM_JOINTS + _FINGERS, _joint_positions(state), strict=True):
            self._bullet.resetJointState(self.body, joint, position)

    def command(self, target: np.ndarray) -> None:
        self._bullet.setJointMotorControlArray(
            self.body,
            _ARM_JOINTS + _FINGERS,
            pybullet.POSITION_CONTROL,
            _joint_positions(target),
            forces=[240] * 7 + [20] * 2,
            positionGains=[0.3] * 9,
        )

    def solve(self, position_m: np.ndarray, yaw_rad: float, opening_m: float) -> np.ndarray:
        """The command that points the gripper down at a position. At yaw 0 the fingers close along y."""
        down = Rotation.from_euler("xz", [np.pi, yaw_rad]).as_quat()
        angles = self._bullet.calculateInverseKinematics(
            self.body, _GRASP_LINK, position_m, down, maxNumIterations=100, residualThreshold=1e-5
        )
        return np.array([*angles[:7], opening_m])

    def end_effector_pose(self) -> np.ndarray:
        return np.concatenate(self._bullet.getLinkState(self.body, _GRASP_LINK, computeForwardKinematics=True)[4:6])

    def num_fingers_on(self, body: int) -> int:
        contacts = (self._bullet.getContactPoints(self.body, body, finger) for finger in _FINGERS)
        return sum(any(point[9] > 0 for point in points) for points in contacts)  # [9] is the normal force


def _joint_positions(state: np.ndarray) -> list[float]:
    return [*state[:7], state[7] / 2, state[7] / 2]
