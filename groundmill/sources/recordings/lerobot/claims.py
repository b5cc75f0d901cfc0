"""What the metadata claims of one shared video file, judged without opening it. Claims are in order of their start."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from groundmill.sources.recordings.lerobot.metadata import VideoEntry

_JOIN_FRAMES = 1.5  # some exports give the last frame's time as an episode's end, or the next one's


@dataclass(frozen=True)
class Claim:
    """One episode's stretch of the file."""

    episode: int
    video: VideoEntry
    start_s: float
    window_s: float  # its duration, as the offsets have it
    rows_s: float  # and as the episode's length has it

    @property
    def end_s(self) -> float:
        return self.start_s + self.window_s


def gaps_s(claims: Sequence[Claim]) -> list[float]:
    """Before each claim. Negative where it overlaps the one before."""
    ends_s = [0.0, *(claim.end_s for claim in claims)]
    return [claim.start_s - end_s for claim, end_s in zip(claims, ends_s, strict=False)]


def back_to_back(claims: Sequence[Claim], frame_s: float) -> Sequence[Claim]:
    """Those from the start of the file up to the first gap or overlap."""
    breaks = (at for at, gap_s in enumerate(gaps_s(claims)) if abs(gap_s) > _JOIN_FRAMES * frame_s)
    return claims[: next(breaks, len(claims))]


def rivals(claims: Sequence[Claim], frame_s: float) -> dict[int, int]:
    """For each episode whose frames another claims too, that other."""
    found, furthest, reach_s = {}, 0, 0.0
    for claim in claims:
        if claim.start_s < reach_s - _JOIN_FRAMES * frame_s:
            found[claim.episode] = furthest
            found.setdefault(furthest, claim.episode)
        if (end_s := claim.start_s + min(claim.window_s, claim.rows_s)) > reach_s:
            furthest, reach_s = claim.episode, end_s
    return found


def running_on(claims: Sequence[Claim], before: Sequence[Claim], frame_s: float) -> Sequence[Claim]:
    """Those after a gap that is as long as the file before, and that no unlisted episode accounts for."""
    carried_s = (before[-1].end_s, sum(claim.window_s for claim in before))
    listed = {claim.episode for claim in (*before, *claims)}
    for at, gap_s in enumerate(gaps_s(claims)):
        if claims[at].episode - 1 in listed and any(abs(gap_s - each) < _JOIN_FRAMES * frame_s for each in carried_s):
            return claims[at:]
    return []


def first_that_fill(claims: Sequence[Claim], rooms_s: Sequence[float], frame_s: float) -> Sequence[Claim]:
    """The most of the first claims that, put end to end, would exactly fill the first few of these files."""
    ends_s = list(accumulate(rooms_s))
    totals_s = enumerate(accumulate(claim.rows_s for claim in claims), 1)
    counts = (count for count, total_s in totals_s if any(abs(total_s - end_s) < frame_s / 2 for end_s in ends_s))
    return claims[: max(counts, default=0)]
