"""Backends that wait as long as the `gpu` profile's models are estimated to take.

Each holds a lock on its GPU while it waits, so that two on one GPU take turns as they would on a real one.
"""

import fcntl
import os
import time
from pathlib import Path

import numpy as np

from groundmill.annotators.interfaces import Detector, Found, Lister, Recogniser, Segmenter, Verifier

LOAD_S = {"vision": 2, "vlm": 8}  # as short, beside the benchmark's waves, as 20 s and 2 minutes are beside real ones
NAMES = "cup bowl plate spoon knife fork banana apple lemon sponge pot pan bottle towel can".split()
BOXES = [(20 + 120 * (n % 5), 10 + 90 * (n // 5), 100 + 120 * (n % 5), 80 + 90 * (n // 5)) for n in range(25)]


def on_gpu(seconds: float) -> None:
    seconds *= float(os.environ["BUSY_SLOWDOWN"])
    with Path(os.environ["BUSY_LOGS"], f"gpu-{os.environ['CUDA_VISIBLE_DEVICES']}").open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        print(time.time(), seconds, file=log, flush=True)
        time.sleep(seconds)


def on_cpu(seconds: float) -> None:
    """The stage really does this work once, so only the rest of the slowdown is waited."""
    time.sleep(seconds * (float(os.environ["BUSY_SLOWDOWN"]) - 1))


class Vision:
    def __init__(self, settings, model) -> None:
        self.settings = settings
        time.sleep(LOAD_S["vision"])


class Vlm:
    can_be_served = True

    def __init__(self, settings, model) -> None:
        self.settings = settings
        time.sleep(0 if settings.urls else LOAD_S["vlm"])


class Vocabulary(Vlm, Lister):
    def list_objects(self, frames):
        on_gpu(0.04 * len(frames))
        return []


class Detect(Vision, Detector):
    episodes_per_batch = 4

    def detect(self, images, terms):
        def boxes():
            on_gpu(0.07)
            return [Found(box, NAMES[number % len(NAMES)], 0.9) for number, box in enumerate(BOXES)]

        return [boxes() for _ in images] if isinstance(images, list) else boxes()  # older checkouts pass one


class Segment(Vision, Segmenter):
    def segment(self, image, boxes):
        on_gpu(0.12)
        on_cpu(0.055)  # cleaning the masks
        masks = np.zeros((len(boxes), *image.size[::-1]), bool)
        for mask, (x1, y1, x2, y2) in zip(masks, np.array(boxes, int), strict=True):
            mask[y1:y2, x1:x2] = True
        return [(mask, 0.9) for mask in masks]


class Recognise(Vision, Recogniser):
    reads_crops = False

    def recognise(self, image, terms, regions):
        on_gpu(0.13)
        return []


class Verify(Vlm, Verifier):
    def verify(self, claims):
        on_gpu(0.1 * len(claims) / len(BOXES))
        return [(0.9, "yes")] * len(claims)
