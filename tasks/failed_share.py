"""How many episodes a run may lose before it fails."""

from collections.abc import Collection, Sequence
from typing import Any

from groundmill.errors import GroundmillError
from groundmill.lake.index import connect, rows
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode

DEFAULT_SHARE = 0.1
# So few say nothing of a share: one bad episode of five must not stop a pilot.
FEW_EPISODES = 5
# People download part of a dataset with all of its metadata, so an episode that is not there was never tried.
_TRIED = """
SELECT dataset, episode, status != 'done' AS is_lost, reason FROM episodes
WHERE status != 'pending' AND NOT (status = 'unreadable' AND starts_with(reason, 'listed but absent'))
ORDER BY dataset, length(episode), episode
"""


def check_failed_share(
    lake: Lake, episodes: Sequence[PlannedEpisode], max_share: float | None, new: Collection[tuple[str, str]] = ()
) -> None:
    """Of all the episodes, and of those that this run was the first to try, which a large lake would hide."""
    with connect(lake, episodes) as database:
        tried = rows(database, _TRIED)
    share = DEFAULT_SHARE if max_share is None else max_share
    _check(tried, "episodes", share, min(FEW_EPISODES, len(tried) // 2) if max_share is None else 0)
    _check([each for each in tried if (each["dataset"], each["episode"]) in new], "new episodes", share, FEW_EPISODES)


def _check(tried: Sequence[dict[str, Any]], what: str, share: float, let_pass: int) -> None:
    lost = [each for each in tried if each["is_lost"]]
    if len(lost) > let_pass and len(lost) / len(tried) > share:
        raise GroundmillError(
            f"{len(lost):,} of {len(tried):,} {what} failed or are unreadable, which is over `max_failed_share` "
            f"({share:g}). The first is {lost[0]['dataset']} episode {lost[0]['episode']}: {lost[0]['reason']}. "
            "The others' work is kept, and `groundmill status` gives every reason."
        )
