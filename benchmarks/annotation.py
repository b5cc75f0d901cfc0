"""The whole of `groundmill annotate` with the `cpu` profile, and then plain_annotation.py on the same recordings.

python benchmarks/annotation.py ../shared/data FOLDER [DATASET...] [--episodes N] [--no-plain]

Each runs on one core, and is charged the CPU time of all its processes, start-up included. Labels are scored on the
keyframes that labels.py has a truth for. It needs Linux, and the models downloaded.
"""

import argparse
import json
import os
import pickle
from collections import Counter, defaultdict
from pathlib import Path

from labels import BRIDGE, label_files, report
from timing import run_python

from groundmill.annotators.decide.stage import Decide
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.quality.labelled_set import episode_cases
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DecideSettings

HERE = Path(__file__).parent.absolute()


def clocked(name: str, folder: Path, *arguments: object) -> float:
    """Returns the CPU-seconds."""
    clock_file, paths = folder / f"{name}.tsv", os.pathsep.join(map(str, [HERE / "cpu_clock", HERE.parent]))
    taken = run_python(folder, *arguments, PYTHONPATH=paths, CPU_CLOCK_FILE=str(clock_file), OMP_NUM_THREADS="1")
    seconds = defaultdict(Counter)
    for kind, part, value in (line.split("\t") for line in clock_file.read_text(encoding="utf-8").splitlines()):
        seconds[kind][part] += float(value)
    print(f"{name}: {taken}")
    for kind, parts in seconds.items():
        listed = ", ".join(f"{part} {value:.1f}" for part, value in parts.most_common() if value >= 0.05)
        print(
            f"  in {kind}s: {parts.total():.0f} CPU-s, {parts.total() / taken.cpu_seconds:.1%} ({listed})", flush=True
        )
    return taken.cpu_seconds


def report_labels(name: str, episodes: list[EpisodeLabels], data: Path, cpu_seconds: float) -> None:
    frames, present = sum(len(each.frames) for each in episodes), sum(bool(each.frames) for each in episodes)
    print(f"{name}: {frames} keyframes of {present} episodes, {cpu_seconds / frames:.1f} CPU-s each")
    cases = [case for labels in episodes for case in episode_cases([labels], label_files(data, labels.dataset))]
    if cases:
        report(name, cases, lambda case: DecideSettings())


def main(data: Path, folder: Path, names: list[str], episodes: int | None, *, with_plain: bool) -> None:
    datasets = [{"name": name, "path": str(data / "robot" / name), "max_episodes": episodes} for name in names]
    folder.mkdir(parents=True)
    (folder / "groundmill.yaml").write_text(json.dumps({"profile": "cpu", "datasets": datasets}), encoding="utf-8")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    ours_s = clocked("groundmill", folder, "-m", "groundmill", "annotate")
    plan = (lake := Lake(folder / "lake")).plan()
    report_labels("groundmill", list(StageCache(lake, plan).read(plan, Decide.reads, images=True)), data, ours_s)
    if not with_plain:
        return

    plain_s = clocked("plain", folder, HERE / "plain_annotation.py", "plain.pkl")
    report_labels("plain", pickle.loads((folder / "plain.pkl").read_bytes()), data, plain_s)
    print(f"{plain_s / ours_s:.2f} times the plain script's frames per CPU-second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("datasets", nargs="*", default=[BRIDGE], help="folders under DATA/robot")
    parser.add_argument("--episodes", type=int, help="only the first so many of each")
    parser.add_argument("--no-plain", action="store_true", help="leave out the plain script")
    arguments = parser.parse_args()
    data, folder = arguments.data.absolute(), arguments.folder.absolute()
    main(data, folder, arguments.datasets, arguments.episodes, with_plain=not arguments.no_plain)
