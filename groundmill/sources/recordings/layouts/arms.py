"""Guessing grippers and end-effector poses in signals whose values have no names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmill.sources.recordings.grippers import JOINT_COLUMN

# An arm's last value is its gripper.
_GRIPPERS_BY_WIDTH = {1: [0], 7: [6], 8: [7], 14: [6, 13], 16: [7, 15]}
_SIDES = ("left", "right")

Values = Mapping[str, NDArray[np.float64]]  # by signal: frames x values


def last_of_each_arm(column: str, width: int) -> list[dict[str, Any]]:
    """Gripper settings."""
    indices = _GRIPPERS_BY_WIDTH.get(width, [])
    sides = [{"arm": side} for side in _SIDES] if len(indices) == 2 else [{}] * len(indices)
    return [{"column": column, "indices": [index], **side} for index, side in zip(indices, sides, strict=True)]


def guess_grippers(values: Values) -> tuple[dict[str, Any], str | None]:
    """Dataset settings, and a note. A signal that is named as a gripper is found later, as in any format."""
    if any(re.search(r"grip|jaw|claw|finger", name.lower()) for name in values):
        return {}, None
    for word in ("action", "state", "qpos", "joint"):
        for name, table in values.items():
            if word in name.lower() and table.shape[1] > 1 and (grippers := last_of_each_arm(name, table.shape[1])):
                return {"grippers": grippers}, f"Guessed that the last value of each arm in {name} is its gripper."
    arms: dict[str, dict[int, str]] = {}
    for name, table in values.items():
        if table.shape[1] == 1 and (joint := JOINT_COLUMN.fullmatch(name)):
            arms.setdefault(joint[1], {})[int(joint[2])] = name
    lasts = {arm: joints[max(joints)] for arm, joints in arms.items() if len(joints) >= 6}
    if grippers := [{"column": name, "arm": arm or "arm"} for arm, name in lasts.items() if np.ptp(values[name])]:
        return {"grippers": grippers}, "Guessed that each moving arm's last joint is its gripper."
    return {}, None


def guess_poses(values: Values, places: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Where each arm's fourth to seventh values have unit length, they are a quaternion. Measurements come first."""
    for name in sorted(values, key=lambda name: name.startswith("action")):
        table, place = values[name], places[name]
        starts = {7: [0], 8: [0], 14: [0, 7], 16: [0, 8]}.get(table.shape[1], [])
        lengths = [np.linalg.norm(table[:, start + 3 : start + 7], axis=1) for start in starts]
        if starts and np.allclose(lengths, 1, atol=0.01) and not place.endswith("]"):
            return {
                arm: {
                    "position": f"{place}[{start}:{start + 3}]",
                    "quaternion_xyzw": f"{place}[{start + 3}:{start + 7}]",
                }
                for arm, start in zip(_SIDES if len(starts) == 2 else ["arm"], starts, strict=True)
            }
    return {}
