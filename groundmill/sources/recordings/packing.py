"""Which values of a nameless action are grippers."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from groundmill.sources.recordings.channels import Curve, share_at_two_levels

MIN_ARM_VALUES = 4  # x, y, z and the gripper
MIN_TWO_ARM_VALUES = 12
MAX_ACTION_VALUES = 32  # wider ones are hands and whole bodies


def gripper_indices(actions: Sequence[NDArray[np.float64]]) -> list[int]:
    """Given a frames x values table for each episode. Empty if no value moves as a gripper does.

    An idle arm's gripper is included, so that the working arm has one name in every episode.
    """
    width = min(each.shape[1] for each in actions)
    if not MIN_ARM_VALUES <= width <= MAX_ACTION_VALUES:
        return []
    curves = [np.concatenate([each[:, index] for each in actions]) for index in range(width)]
    # A stop flag changes only in an episode's last steps.
    moving = {i for i in range(width) if any(len(each) > 2 and np.ptp(each[:-2, i]) for each in actions)}
    switched = {index for index in moving if share_at_two_levels(curves[index]) > 0.9}
    # A gripper that a leader arm drives moves gradually, but dwells at its ends longer than the joints do.
    dwell = {index: share_at_two_levels(curves[index], margin=0.2) for index in moving}

    def worked(indices: list[int]) -> set[int]:
        """Beside a working gripper, an idle one's noise is no movement."""
        widest = max(np.ptp(curves[index]) for index in indices)
        return {index for index in moving.intersection(indices) if np.ptp(curves[index]) > 0.05 * widest}

    def dwelling(indices: list[int]) -> set[int]:
        joints = [share for index, share in dwell.items() if index not in indices]
        return {index for index in moving if joints and dwell[index] >= max(0.8, float(np.median(joints)) + 0.1)}

    packings = [
        indices
        for indices in _usual_packings(width)
        if worked(indices) and (width >= MIN_TWO_ARM_VALUES or len(worked(indices)) == len(indices))
    ]
    fitting = [each for each in packings if worked(each) <= switched]
    if fitting := fitting or [each for each in packings if worked(each) <= switched | dwelling(each)]:
        return max(fitting, key=lambda indices: len(worked(indices)))
    usual = set().union(*packings)
    others = sorted(index for index in switched if index in usual or _is_binary(curves[index]))
    return others if len(others) <= 2 else []


def _usual_packings(width: int) -> Iterator[list[int]]:
    """The likeliest first. A stop flag, a mode or a base's speeds can follow the arms."""
    if width >= MIN_TWO_ARM_VALUES or width == 2 * MIN_ARM_VALUES:
        arms = [count for count in range(width, width - 4, -1) if count % 2 == 0 and (count == width or count >= 14)]
        yield from ([count // 2 - 1, count - 1] for count in arms)
        yield from ([count - 2, count - 1] for count in arms if count >= MIN_TWO_ARM_VALUES)
    if width <= 10:
        yield [width - 1]
    yield from ([index] for index in (7, 6) if index < width - 1)


def _is_binary(curve: Curve) -> bool:
    return set(np.unique(curve).tolist()) in ({0, 1}, {-1, 1})
