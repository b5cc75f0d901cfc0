"""A nightly backfill that finds nothing new among 100,000 episodes, beside what reading them took the first time.

The episodes are links to the files of one real LeRobot v2 episode. The first reading is timed on a sample and scaled
up, and the lake is then told that all are done. The backfill itself is the whole command, on all of them.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path
from unittest import mock

from timing import run_groundmill

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.lake.labels import LabelWriter
from groundmill.lake.tables import StageResult
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.workspace import Workspace
from groundmill.sources.recordings.source import RecordingSource
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.planning.waves import Budget, waves_of

EPISODES_PER_COMMIT = 250


def write_links(real: Path, folder: Path, episodes: int) -> None:
    (folder / "meta").mkdir(parents=True)
    for name in ("info.json", "tasks.jsonl"):
        (folder / "meta" / name).symlink_to(real / "meta" / name)
    first = json.loads((real / "meta/episodes.jsonl").read_text().splitlines()[0])
    lines = (json.dumps(first | {"episode_index": number}) + "\n" for number in range(episodes))
    (folder / "meta/episodes.jsonl").write_text("".join(lines))
    chunk_size = json.loads((real / "meta/info.json").read_bytes())["chunks_size"]
    for file in real.glob("*/chunk-000/**/episode_000000.*"):
        relative = str(file.relative_to(real))
        for number in range(episodes):
            link = folder / relative.replace("chunk-000", f"chunk-{number // chunk_size:03d}").replace(
                "000000", f"{number:06d}"
            )
            if not number % chunk_size:
                link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)


def job_of(folder: Path, **dataset: object) -> AnnotationJob:
    settings = {"profile": "cpu", "datasets": [{"name": "many", "path": "many"} | dataset]}
    (folder / "groundmill.yaml").write_text(json.dumps(settings), encoding="utf-8")
    return AnnotationJob(Workspace.open(folder))


def main(folder: Path, real: Path, episodes: int, sample: int) -> None:
    write_links(real, folder / "many", episodes)
    job, started_s = job_of(folder, max_episodes=sample), time.monotonic()
    job.scan()
    scan_s = (time.monotonic() - started_s) * episodes / sample
    for planned in job.plan:
        extract_frames(job.sources["many"], EpisodeLabels(planned.dataset, planned.episode), job.settings.keyframes)
    reading_s = (time.monotonic() - started_s) * episodes / sample
    recording, fingerprint, job = job.sources["many"].read("0"), job.plan[0].fingerprint, job_of(folder)
    with mock.patch.multiple(RecordingSource, read=lambda *_: recording, fingerprint=lambda *_: fingerprint):
        job.scan()
    job.lake.adopt_plan(job.plan)
    for wave in waves_of(job.plan, lambda _: False, Budget()):
        for stage, start in itertools.product(wave[0].stage_keys, range(0, len(wave), EPISODES_PER_COMMIT)):
            with LabelWriter(job.lake) as writer:
                for each in wave[start : start + EPISODES_PER_COMMIT]:
                    writer.add(StageResult(each.dataset, each.episode, stage, each.stage_keys[stage], "done"), None)
    del job
    taken = run_groundmill(folder, "annotate", "--backfill")
    print(f"First reading, on one core: {reading_s:,.0f} s, of which {scan_s:,.0f} s to fingerprint")
    print(
        f"Backfill: {taken}: {taken.seconds / reading_s:.2%} of the reading, "
        f"{taken.seconds / scan_s:.1%} of fingerprinting"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="in LeRobot v2.0 or v2.1")
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--sample", type=int, default=100, help="episodes that are really read")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.dataset.absolute(), arguments.episodes, arguments.sample)
