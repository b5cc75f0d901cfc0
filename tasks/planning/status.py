"""What is done, pending and failed, and why."""

from collections.abc import Sequence
from typing import Any

from groundmill.errors import GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.index import connect, rows
from groundmill.lake.releases import MANIFEST_FILE, latest_releases
from groundmill.lake.tables import PlannedEpisode
from groundmill.release.manifest import read_manifest

EPISODE_STATES = ("done", "pending", "failed", "unreadable")
_TALLY = ", ".join(f"count(*) FILTER (status = '{state}') AS {state}" for state in EPISODE_STATES)


def lake_status(lake: Lake, plan: Sequence[PlannedEpisode]) -> dict[str, Any]:
    pipelines = sorted({tuple(planned.stage_keys) for planned in plan}, key=len, reverse=True)
    order = [stage for pipeline in pipelines for stage in pipeline]
    with connect(lake, plan) as database:
        stages = rows(database, f"SELECT stage, {_TALLY} FROM stages GROUP BY stage")
        return {
            "episodes": rows(database, f"SELECT {_TALLY} FROM episodes")[0],
            "datasets": rows(database, f"SELECT dataset, {_TALLY} FROM episodes GROUP BY dataset ORDER BY dataset"),
            "stages": sorted(stages, key=lambda row: order.index(row["stage"])),
            "problems": rows(
                database,
                "SELECT dataset, episode, status, reason FROM episodes WHERE reason IS NOT NULL "
                "ORDER BY status = 'unreadable', dataset, length(episode), episode",
            ),
            "releases": [_describe_release(lake.storage, each) for each in latest_releases(lake.storage).values()],
        }


def _describe_release(storage: Storage, release: str) -> dict[str, Any]:
    folder = storage.download(f"{release}/{MANIFEST_FILE}").parent
    try:
        samples = read_manifest(folder).counts.samples
    except GroundmillError:  # `audit` says why. A damaged release must not stop the run that would replace it.
        samples = None
    return {"release": folder.parent.name, "version": folder.name, "samples": samples, "path": f"{storage}/{release}"}
