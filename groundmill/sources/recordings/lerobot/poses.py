"""End-effector poses, from the LeRobot columns whose convention is known. Others are left out and not guessed at."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

_DROID_COLUMN = "observation.state.cartesian_position"  # x, y, z, then roll, pitch, yaw about fixed axes
_QUATERNION_ENDINGS = ("x", "y", "z", "qx", "qy", "qz", "qw")


def end_effector_poses(signals: Mapping[str, NDArray], value_names: Mapping[str, Sequence[str]]) -> dict[str, NDArray]:
    """By arm: x, y, z and a quaternion xyzw."""
    if (droid := signals.get(_DROID_COLUMN)) is not None and droid.shape[1] == 6:
        return {"arm": np.hstack([droid[:, :3], Rotation.from_euler("xyz", droid[:, 3:]).as_quat()])}
    state, names = signals.get("observation.state"), list(value_names.get("observation.state", ()))
    if state is None or state.shape[1] != len(names):
        return {}
    if "state/end/position[5]" in names and "state/end/orientation[7]" in names:  # AgiBot: left, then right
        position, orientation = names.index("state/end/position[0]"), names.index("state/end/orientation[0]")
        return {
            arm: np.hstack([state[:, position + 3 * n :][:, :3], state[:, orientation + 4 * n :][:, :4]])
            for n, arm in enumerate(("left", "right"))
        }
    # Values such as left_ee_x ... left_ee_qw say their own convention.
    prefixes = [name.removesuffix("qw") for name in names if name.endswith("qw")]
    return {
        prefix.strip("._ ") or "arm": state[:, [names.index(prefix + ending) for ending in _QUATERNION_ENDINGS]]
        for prefix in prefixes
        if all(prefix + ending in names for ending in _QUATERNION_ENDINGS)
    }
