"""Mending the ordinary faults of recorded signals and instructions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.records.recording import MAX_EPISODE_FRAMES

MAX_SIGNAL_VALUES = 4096  # wider columns are point clouds or embeddings
# An action is often logged between two frames, and a recorder can stop a tick early.
MAX_ROWS_OFF = 2
# Relative commands inside this band mean "hold".
HOLD_BAND = 0.1


def check_length(frames: int) -> None:
    if frames > MAX_EPISODE_FRAMES:
        raise Unreadable(f"{frames:,} frames is over the limit of {MAX_EPISODE_FRAMES:,} an episode")


def as_signal(values: NDArray, length: int, name: str) -> NDArray[np.float64]:
    """`length` rows of finite values. A gap takes the last good value, or the first if none came before."""
    if not len(values) or abs(len(values) - length) > MAX_ROWS_OFF:
        raise Unreadable(f"{name} has {len(values):,} rows for {length:,} frames")
    matrix = np.asarray(values, dtype=np.float64).reshape(len(values), -1)
    matrix = matrix[np.minimum(np.arange(length), len(matrix) - 1)]
    good = np.isfinite(matrix)
    if good.all():
        return matrix
    last_good = np.maximum.accumulate(np.where(good, np.arange(length)[:, None], good.argmax(axis=0)), axis=0)
    return np.nan_to_num(np.take_along_axis(matrix, last_good, axis=0), posinf=0, neginf=0)


def hold_commands(commands: NDArray[np.float64]) -> NDArray[np.float64]:
    """From relative commands to a level: each holds until the next, and the start is opposite to the first."""
    given = np.flatnonzero(np.abs(commands) > HOLD_BAND)
    if not len(given):
        return np.zeros_like(commands)
    latest = np.searchsorted(given, np.arange(len(commands)), side="right") - 1
    return np.where(latest >= 0, np.sign(commands[given[latest]]), -np.sign(commands[given[0]]))


def without_padding(signal: NDArray[np.float64], action: NDArray[np.float64]) -> NDArray[np.float64]:
    """RLDS fills the last step's action with zeros, which would read as a command to open or close."""
    is_padded = len(action) > 2 and not action[-1].any() and np.count_nonzero(action[-2]) > 2
    return np.append(signal[:-1], signal[-2]) if is_padded else signal


def clean_instruction(text: object) -> str:
    """DROID joins up to three wordings with ` | `, and leaves the bars when all are blank."""
    wordings = [" ".join(part.split()) for part in (text if isinstance(text, str) else "").split(" | ")]
    return next((wording for wording in wordings if any(letter.isalnum() for letter in wording)), "")


def per_frame(instructions: Sequence[str] | str, length: int) -> list[str]:
    texts = [instructions] if isinstance(instructions, str) else list(instructions) or [""]
    cleaned = {text: clean_instruction(text) for text in set(texts)}
    return [cleaned[texts[min(index, len(texts) - 1)]] for index in range(length)]
