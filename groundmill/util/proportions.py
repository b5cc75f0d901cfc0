"""A share with its confidence interval."""

import math
from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel

_Z_95 = 1.96


class Rate(BaseModel):
    right: int = 0
    judged: int = 0
    unjudged: int = 0
    share: float | None = None  # of the judged
    interval: tuple[float, float] | None = None  # 95%

    def __str__(self) -> str:
        if self.share is None or self.interval is None:
            return "none judged"
        return f"{self.share:.1%} ({self.interval[0]:.1%} to {self.interval[1]:.1%}) of {self.judged:,}"


def rate_of(verdicts: Iterable[tuple[str, bool | None]]) -> Rate:
    """Each verdict comes with its episode. One wrong label spoils several answers, so those are not independent:
    the interval is Wilson's, for as many independent verdicts as would vary this much between episodes."""
    by_episode: dict[str, list[bool]] = defaultdict(list)
    unjudged = 0
    for episode, is_right in verdicts:
        if is_right is None:
            unjudged += 1
        else:
            by_episode[episode].append(is_right)
    right, judged = sum(map(sum, by_episode.values())), sum(map(len, by_episode.values()))
    if not judged:
        return Rate(unjudged=unjudged)
    share, episodes = right / judged, len(by_episode)
    spread = sum((sum(each) - share * len(each)) ** 2 for each in by_episode.values()) / judged**2
    variance = spread * episodes / max(episodes - 1, 1)
    n = min(judged, share * (1 - share) / variance) if variance > 1e-12 else episodes
    middle, half = share + _Z_95**2 / (2 * n), _Z_95 * math.sqrt(share * (1 - share) / n + _Z_95**2 / (4 * n**2))
    low, high = (round((middle + sign * half) / (1 + _Z_95**2 / n), 4) + 0.0 for sign in (-1, 1))
    return Rate(right=right, judged=judged, unjudged=unjudged, share=right / judged, interval=(low, high))
