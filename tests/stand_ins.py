"""Backends that find the coloured discs of `lerobot_writer`, for speed and for faults.

Each appends what it does to the file named by STAND_IN_LOG, and misbehaves as STAND_IN_FAULT says.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import ndimage

from groundmill import names
from groundmill.annotators import interfaces
from groundmill.annotators.interfaces import Found
from tests.support.lerobot_writer import COLOURS, identify

STAGES = {
    "detect": {"backend": "tests.stand_ins:Detector"},
    "segment": {"backend": "tests.stand_ins:Segmenter"},
    "recognise": {"backend": "tests.stand_ins:Recogniser"},
    "verify": {"backend": "tests.stand_ins:Verifier"},
}


def _log(line):
    if path := os.environ.get("STAND_IN_LOG"):
        with Path(path).open("a") as log:
            log.write(line + "\n")


def _mask_of(image, name):
    return np.abs(np.asarray(image, dtype=int) - COLOURS[name]).sum(axis=2) < 90


class OutOfMemoryError(RuntimeError):
    """Named as torch's is."""


class _Backend(interfaces.Backend):
    def __init__(self, settings, model):
        super().__init__(settings, model)
        self._batch_size = settings.batch_size
        _log(f"load {type(self).__name__}")


class Detector(_Backend, interfaces.Detector):
    def looks_for(self, terms):
        return {*COLOURS, *names.CAN_BE_ABSENT}

    def detect(self, images, terms):
        return [self._boxes(image) for image in images]

    def _boxes(self, image):
        episode, _, frame = identify(image)
        if frame == 0:
            _log(f"detect {episode}")
        fault = os.environ.get("STAND_IN_FAULT", "").split(",")
        if "out of memory over 2" in fault and self._batch_size > 2:
            raise OutOfMemoryError
        if f"raise {episode}" in fault:
            raise RuntimeError("out of memory")
        if f"crash {episode}" in fault:
            os._exit(1)
        if f"hang {episode}" in fault or Path(os.environ.get("STAND_IN_LOG", "") + ".hang").exists():
            time.sleep(600)
        return [
            Found((columns.start, rows.start, columns.stop, rows.stop), name, 0.9)
            for name in COLOURS
            for rows, columns in ndimage.find_objects(ndimage.label(_mask_of(image, name))[0])
        ]


class BatchingDetector(Detector):
    episodes_per_batch = 2

    def detect_each(self, images, terms):
        return self.detect(images, None)


class Segmenter(_Backend, interfaces.Segmenter):
    def segment(self, image, boxes):
        coloured = np.any([_mask_of(image, name) for name in COLOURS], axis=0)
        results = []
        for x1, y1, x2, y2 in np.array(boxes, dtype=int):
            mask = np.zeros_like(coloured)
            mask[y1:y2, x1:x2] = coloured[y1:y2, x1:x2]
            results.append((mask, 0.97))
        return results


class Recogniser(_Backend, interfaces.Recogniser):
    def recognise(self, image, terms, regions):
        return [
            Found(each.box, max(COLOURS, key=lambda name: _mask_of(each.crop, name).sum()), 0.9) for each in regions
        ]


class Verifier(_Backend, interfaces.Verifier):
    def verify(self, claims):
        return [(0.9 if _mask_of(region.crop, name).any() else 0.0, "yes") for region, name in claims]


class OtherVerifier(Verifier):
    pass


class FailsToStartOnce(Verifier):
    def __init__(self, settings, model):
        with suppress(FileExistsError):
            Path(model.folder(), "started").touch(exist_ok=False)
            raise RuntimeError("no memory left")
        super().__init__(settings, model)


class GpuReporter(Verifier):
    def __init__(self, settings, model):
        import ray

        share = ray.get_runtime_context().get_assigned_resources().get("GPU")
        _log(f"gpu {os.environ.get('CUDA_VISIBLE_DEVICES')} {share}")
        _wait_for_lines("gpu", 3)


def _wait_for_lines(start, count):
    """Or the first actor to load could do all the work before the others have logged."""
    for _ in range(600):
        if sum(line.startswith(start) for line in Path(os.environ["STAND_IN_LOG"]).read_text().splitlines()) >= count:
            return
        time.sleep(0.1)


def write_weights(folder, padding_bytes):
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(bytes(padding_bytes) + b"0.93")


class WeightReader(Verifier):
    """Its confidence is the end of its weights."""

    def __init__(self, settings, model):
        self._confidence = float(Path(model.folder(), "model.safetensors").read_bytes()[-4:])
        if gpu := os.environ.get("CUDA_VISIBLE_DEVICES"):
            _log(f"gpu {gpu}, weights sent {model.folder() != model.name}")
            _wait_for_lines("gpu", 2)

    def verify(self, claims):
        return [(self._confidence * bool(confidence), reply) for confidence, reply in super().verify(claims)]
