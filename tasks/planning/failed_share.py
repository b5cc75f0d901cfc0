"""How many episodes a run may lose before it fails."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from groundmill.errors import GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect, rows
from groundmill.lake.tables import PlannedEpisode
from groundmill.settings.schema import Settings
from groundmill.util.progress import log

DEFAULT_SHARE = 0.1
# So few say nothing of a share: one bad episode of five must not stop a pilot.
FEW_EPISODES = 5
MAX_ABSENT_SHARE = 0.5
_ABSENT = "listed but absent"
# People download part of a dataset with all of its metadata, so an episode that is not there was never tried.
_TRIED = f"""
SELECT dataset, episode, status != 'done' AS is_lost, reason FROM episodes
WHERE status != 'pending' AND NOT (status = 'unreadable' AND starts_with(reason, '{_ABSENT}'))
ORDER BY dataset, length(episode), episode
"""


def check_failed_share(
    lake: Lake, episodes: Sequence[PlannedEpisode], max_share: float | None, new: Collection[tuple[str, str]] = ()
) -> None:
    """Of all the episodes, and of those that this run was the first to try, which a large lake would hide."""
    listed = Counter(each.dataset for each in episodes)
    for dataset, count in Counter(each.dataset for each in episodes if _is_absent(each)).items():
        log(f"Dataset {dataset}: {count:,} of its {listed[dataset]:,} episodes are {_ABSENT}, and are left out.")
    with connect(lake, episodes) as database:
        tried = rows(database, _TRIED)
    share = DEFAULT_SHARE if max_share is None else max_share
    _check(tried, "episodes", share, min(FEW_EPISODES, len(tried) // 2) if max_share is None else 0)
    _check([each for each in tried if (each["dataset"], each["episode"]) in new], "new episodes", share, FEW_EPISODES)


def check_images_present(episodes: Sequence[PlannedEpisode], settings: Settings) -> None:
    """Before a release. Labels come in one file, so most images missing is a download or an unpacking that failed."""
    passed_over = {each.dataset for each in episodes if each.is_recording}
    passed_over |= {each.name for each in settings.datasets if each.max_episodes}
    absent = [each for each in episodes if _is_absent(each) and each.dataset not in passed_over]
    if len(absent) > max(FEW_EPISODES, len(episodes) * max(MAX_ABSENT_SHARE, settings.max_failed_share or 0)):
        raise GroundmillError(
            f"{len(absent):,} of the release's {len(episodes):,} episodes lack their images. The first is "
            f"{absent[0].dataset} episode {absent[0].episode}: {absent[0].unreadable}. Add the files or, to release "
            "what is there, set the dataset's `max_episodes` or a higher `max_failed_share`."
        )


def _is_absent(planned: PlannedEpisode) -> bool:
    return (planned.unreadable or "").startswith(_ABSENT)


def _check(tried: Sequence[dict[str, Any]], what: str, share: float, let_pass: int) -> None:
    lost = [each for each in tried if each["is_lost"]]
    if len(lost) > let_pass and len(lost) / len(tried) > share:
        raise GroundmillError(
            f"{len(lost):,} of {len(tried):,} {what} failed or are unreadable, which is over `max_failed_share` "
            f"({share:g}). The first is {lost[0]['dataset']} episode {lost[0]['episode']}: {lost[0]['reason']}. "
            "The others' work is kept, and `groundmill status` gives every reason."
        )
