"""`groundmill annotate` on 8 declared GPUs: their busy share, and the frames that the driver handles in a CPU second.

Ray, the recordings and the lake are real. The stages wait for their estimated times, in waiting/.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from backfill import write_links

GPUS, CPUS, WAVES = 8, 24, 3
ANNOTATE = [sys.executable, "-m", "groundmill", "annotate"]
WAITING = Path(__file__).with_name("waiting").absolute()
MODELS = {"vocabulary": "vlm", "detect": "dino", "segment": "sam", "recognise": "sam", "verify": "vlm"}
# It takes as long to start as the waiting VLM would to load, and then serves the file `health`.
VLLM = f"""#!/bin/sh
sleep 8
while [ "$1" != --port ]; do shift; done
exec "{sys.executable}" -m http.server --bind 127.0.0.1 --directory "$BUSY_LOGS" "$2"
"""


def write_workspace(folder: Path, real: Path, episodes: int, vision_share: float) -> None:
    write_links(real, folder / "many", episodes)
    shares = {"vlm": 1, "dino": vision_share, "sam": vision_share}
    for model in shares:
        (folder / model).mkdir()
        (folder / model / "config.json").write_text("{}")
        (folder / model / "model.safetensors").write_text(model)
    (folder / "logs").mkdir()
    (folder / "logs/health").touch()
    (folder / "vllm").write_text(VLLM)
    (folder / "vllm").chmod(0o755)
    stages = {
        stage: {"backend": f"waiting_models:{stage.title()}", "model": model, "gpu_share": shares[model]}
        for stage, model in MODELS.items()
    }
    settings = {"datasets": [{"name": "many", "path": "many"}], "stages": stages, "vllm": {"command": "./vllm"}}
    (folder / "groundmill.yaml").write_text(json.dumps(settings), encoding="utf-8")


def annotate(folder: Path, environment: dict[str, str]) -> np.ndarray:
    """Rows of the time and the driver's CPU seconds so far."""
    samples = []
    with psutil.Popen(ANNOTATE, cwd=folder, env=environment) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                samples.append((time.time(), sum(driver.cpu_times()[:2])))
            time.sleep(0.5)
    assert driver.returncode == 0
    return np.array(samples)


def frames_in(folder: Path) -> int:
    return sum(pq.read_metadata(shard).num_rows for shard in folder.glob("lake/tables/frames/*"))


def estimate_s(folder: Path, environment: dict[str, str], pilot: int) -> float:
    """What a dry run says of the rest, after a pilot."""
    run = functools.partial(subprocess.check_output, cwd=folder, env=environment)
    run([*ANNOTATE, "--sample", str(pilot)])
    for log in folder.glob("logs/gpu-*"):
        log.unlink()
    return json.loads(run([*ANNOTATE, "--dry-run", "--json"]))["seconds"]


def main(folder: Path, options: argparse.Namespace) -> None:
    write_workspace(folder, options.dataset.absolute(), options.pilot + options.episodes, options.vision_share)
    slowdown, resources = options.slowdown, json.dumps({"GPU": GPUS, "CPU": CPUS})
    own = {"BUSY_LOGS": folder / "logs", "BUSY_SLOWDOWN": slowdown, "BUSY_WAVE": -(-options.episodes // WAVES)}
    own |= {"RAY_OVERRIDE_RESOURCES": resources, "PYTHONPATH": f"{WAITING}:{options.checkout.absolute()}"}
    environment = os.environ | {name: str(value) for name, value in own.items()}
    if options.pilot:
        print(f"After the pilot, a dry run estimates {estimate_s(folder, environment, options.pilot):,.0f} s.")
    frames = -frames_in(folder)
    times_s, cpu_s = annotate(folder, environment).T
    frames += frames_in(folder)
    starts_s, lengths_s = np.concatenate([np.loadtxt(log, ndmin=2) for log in folder.glob("logs/gpu-*")]).T
    whole_s, (first_s, last_s) = times_s[-1] - times_s[0], np.quantile(starts_s, [0.1, 0.9])
    middle_s = lengths_s[(starts_s >= first_s) & (starts_s < last_s)].sum()
    print(f"{frames:,} frames in {whole_s:,.0f} s, at {lengths_s.sum() / frames / slowdown:.2f} GPU-seconds each.")
    print(
        f"Whole run: {lengths_s.sum() / GPUS / whole_s:.1%} busy, {frames / whole_s * slowdown:.1f} frames/s unslowed."
    )
    print(f"Without the first and last tenth of the GPUs' calls: {middle_s / GPUS / (last_s - first_s):.1%} busy.")
    print(f"The first GPU call came after {starts_s.min() - times_s[0]:.0f} s.")
    after_start_s = cpu_s[-1] - np.interp(starts_s.min(), times_s, cpu_s)
    print(f"Driver: {frames / cpu_s[-1]:.0f} frames a CPU second; {frames / after_start_s:.0f} after start-up.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="in LeRobot v2.0 or v2.1, at 640 x 480")
    parser.add_argument("--episodes", type=int, default=450)
    parser.add_argument("--slowdown", type=float, default=4, help="of every wait, so that few cores can keep up")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parent.parent, help="of groundmill, to measure")
    parser.add_argument("--vision-share", type=float, default=0.33, help="of a GPU, as in that checkout's gpu profile")
    parser.add_argument("--pilot", type=int, default=0, help="episodes to annotate first, for a dry run's estimate")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
