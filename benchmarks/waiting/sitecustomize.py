"""Makes the stages that run no model wait too, in every process of `busy_gpus.py` and in any checkout."""

import importlib.machinery
import os
import time

# For a frame at 640 x 480 with 25 masks. The motion stage only waits, since two cores could not keep up with it.
_WAITS_S = {"extract_frames": 0.03, "find_motion": 0.12, "witness": 0.12, "decide": 0.03}
_CROP_S = 0.024 / 25
_SKIPPED = ("find_motion", "witness")
_execute = importlib.machinery.SourceFileLoader.exec_module


def _waiting(name, function):
    def wait(*arguments):
        if name not in _SKIPPED:
            function(*arguments)
        labels = next(each for each in arguments if hasattr(each, "segments"))
        time.sleep(_WAITS_S[name] * len(labels.frames) * float(os.environ["BUSY_SLOWDOWN"]))

    return wait


def _waiting_for_crop(crop_of):
    def wait(*arguments):
        time.sleep(_CROP_S * (float(os.environ["BUSY_SLOWDOWN"]) - 1))  # the rest is really done
        return crop_of(*arguments)

    return wait


def _execute_and_patch(loader, module):
    _execute(loader, module)
    if module.__name__ == "groundmill.annotators.crops":
        module.crop_of = _waiting_for_crop(module.crop_of)
    if module.__name__.startswith("groundmill."):
        for name in _WAITS_S:
            if getattr(getattr(module, name, None), "__module__", None) == module.__name__:
                setattr(module, name, _waiting(name, getattr(module, name)))
        if hasattr(module, "EPISODES_PER_WAVE"):
            module.EPISODES_PER_WAVE = int(os.environ["BUSY_WAVE"])


importlib.machinery.SourceFileLoader.exec_module = _execute_and_patch
