"""The whole of `groundmill annotate` with the `cpu` profile, beside another checkout's: at once, each on its own core.

python benchmarks/annotation.py FOLDER DATASET OTHER_CHECKOUT [--episodes N]

Both start with the models downloaded and with no cache of their own. It needs Linux and two cores.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from huggingface_hub import constants

QUERY = """
SELECT (SELECT count(*) FROM frames) AS frames, (SELECT count_if(kept) FROM objects) AS kept,
    list(stage || ' ' || round(seconds) ORDER BY stage) AS by_stage, sum(seconds) AS seconds
FROM (SELECT stage, sum(seconds) AS seconds FROM stages GROUP BY ALL)
"""


def annotate(checkout: Path, core: int, folder: Path, settings: dict) -> tuple[float, dict]:
    (folder / "tmp").mkdir(parents=True)
    (folder / "groundmill.yaml").write_text(json.dumps(settings), encoding="utf-8")
    own = {"PYTHONPATH": checkout, "PREFECT_HOME": folder / "prefect", "XDG_CACHE_HOME": folder / "cache"}
    # The lock on the embedded Ray is in TMPDIR. Ray's own sockets need a short path.
    own |= {"TMPDIR": folder / "tmp", "RAY_TMPDIR": "/tmp", "HF_HOME": constants.HF_HOME, "OMP_NUM_THREADS": 1}
    options = {"cwd": folder, "env": os.environ | {name: str(value) for name, value in own.items()}}
    command, started_s = ["taskset", "-c", str(core), sys.executable, "-m", "groundmill"], time.monotonic()
    subprocess.run([*command, "annotate"], check=True, **options)
    seconds = time.monotonic() - started_s
    (found,) = json.loads(subprocess.check_output([*command, "sql", QUERY, "--json"], **options))
    print(f"{checkout}: {seconds:.0f} s, {seconds / found['frames']:.1f} s a frame; {found}", flush=True)
    return seconds, found


def main(folder: Path, dataset: Path, other: Path, episodes: int | None) -> None:
    settings = {"profile": "cpu", "datasets": [{"name": dataset.name, "path": str(dataset), "max_episodes": episodes}]}
    with ThreadPoolExecutor() as threads:
        runs = [
            threads.submit(annotate, checkout, core, folder / str(core), settings)
            for core, checkout in enumerate([other, Path(__file__).parent.parent.absolute()])
        ]
    (theirs_s, theirs), (ours_s, ours) = (run.result() for run in runs)
    print(f"{theirs_s / ours_s:.1f} times the frames a second; {theirs['seconds'] / ours['seconds']:.1f} in the stages")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("other_checkout", type=Path)
    parser.add_argument("--episodes", type=int, help="only the first so many")
    arguments = parser.parse_args()
    main(
        *(each.absolute() for each in (arguments.folder, arguments.dataset, arguments.other_checkout)),
        arguments.episodes,
    )
