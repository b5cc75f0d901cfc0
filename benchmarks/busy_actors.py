"""`groundmill annotate` on 8 declared GPUs, with models that only wait: the share of the time that they get to."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import run_groundmill

from groundmill.annotators.interfaces import Backend, Detector, Found, Recogniser, Segmenter, Verifier

GPUS, DELAY_S = 8, 0.1  # for each frame and stage


class Waiting(Backend):
    def __init__(self, settings, model) -> None:
        super().__init__(settings, model)
        self._log = Path(os.environ["BUSY_LOGS"], str(os.getpid()))

    def _wait(self) -> None:
        with self._log.open("a") as log:
            print(time.time(), file=log)
        time.sleep(DELAY_S)


class Detect(Waiting, Detector):
    def detect(self, images, terms):
        self._wait()
        return [[Found((100, 100, 200, 200), "cup", 0.9)] for _ in images]


class Segment(Waiting, Segmenter):
    def segment(self, image, boxes):
        self._wait()
        mask = np.zeros(image.size[::-1], bool)
        mask[100:200, 100:200] = True
        return [(mask, 0.9)] * len(boxes)


class Recognise(Waiting, Recogniser):
    def recognise(self, image, terms, regions):
        self._wait()
        return []


class Verify(Waiting, Verifier):
    def verify(self, claims):
        self._wait()
        return [(0.9, "yes")] * len(claims)


def main(folder: Path, frames: int) -> None:
    for name in ("pictures", "weights", "logs"):
        (folder / name).mkdir()
    rng = np.random.default_rng(0)
    for number in range(frames):
        image = Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8)).resize((640, 480))
        image.save(folder / "pictures" / f"{number:x}-still.jpg")
    for name in ("config.json", "model.safetensors"):
        (folder / "weights" / name).write_text("{}")
    settings = {
        "datasets": [{"name": "stills", "path": "pictures"}],
        "stages": {
            stage: {"backend": f"busy_actors:{stage.title()}", "model": "weights", "gpu_share": 1}
            for stage in ("detect", "segment", "recognise", "verify")
        },
    }
    (folder / "groundmill.yaml").write_text(json.dumps(settings), encoding="utf-8")
    declared = json.dumps({"GPU": GPUS, "CPU": GPUS})
    run_groundmill(
        folder,
        "annotate",
        RAY_OVERRIDE_RESOURCES=declared,
        BUSY_LOGS=str(folder / "logs"),
        PYTHONPATH=str(Path(__file__).parent.absolute()),
    )
    calls = [np.loadtxt(log) for log in (folder / "logs").iterdir()]
    # Steady: from when the last actor has begun until the first has nothing left.
    start_s, end_s = max(each[0] for each in calls), min(each[-1] for each in calls)
    ideal_s = DELAY_S * sum(((each >= start_s) & (each < end_s)).sum() for each in calls) / GPUS
    print(
        f"{len(calls)} actors, {end_s - start_s:.1f} s against an ideal {ideal_s:.1f}: "
        f"{ideal_s / (end_s - start_s):.1%} busy"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().frames)
