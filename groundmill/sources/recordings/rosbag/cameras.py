"""Which topics are cameras, and which depth and calibration belong to each."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from groundmill.records.geometry import Size
from groundmill.sources.recordings.rosbag.scan import Scan, Topic

_TRANSPORT = re.compile(r"/compressed(Depth)?$")


def cameras_of(scan: Scan) -> dict[str, Topic]:
    """By name: /wrist/image_raw/compressed is `wrist`. Of an image and its compressed twin, the fuller one is kept."""
    twins: dict[str, list[Topic]] = {}
    for topic in scan.having("camera"):
        twins.setdefault(_TRANSPORT.sub("", topic.name).strip("/"), []).append(topic)
    short = [re.sub(r"/image(_raw|_rect|_color|_compressed)*$", "", name) for name in twins]
    return {
        name if short.count(name) == 1 else full: max(topics, key=lambda each: (not each.problem, len(each.values)))
        for name, (full, topics) in zip(short, twins.items(), strict=True)
    }


def depth_of(scan: Scan, camera: Topic) -> Topic | None:
    """Only depth that is registered to the camera: a sensor a few centimetres away gives wrong distances."""
    for depth in scan.having("depth"):
        registered = re.search("aligned|registered", depth.name)
        owners = [each for each in scan.having("camera") if each.frame_id == depth.frame_id]
        owners = owners or [each for each in scan.having("camera") if registered and not _is_infrared(each)]
        if not depth.problem and _is_closest(camera, depth, owners):
            return depth
    return None


def intrinsics_of(scan: Scan, camera: Topic, size: Size) -> NDArray[np.float64] | None:
    beside = [each for each in scan.having("calibration") if _namespace(each) == _namespace(camera)]
    same_frame = [each for each in scan.having("calibration") if camera.frame_id and each.frame_id == camera.frame_id]
    both = [each for each in beside if each in same_frame]
    matches = next((each for each in (both, beside, same_frame) if len(each) == 1), None)
    if matches is None:
        return None
    info = matches[0].values[0]
    k, p = (np.array(getattr(info, name if hasattr(info, name) else name.upper()), float) for name in "kp")
    matrix = p.reshape(3, 4)[:, :3] if "rect" in camera.name and p.any() else k.reshape(-1, 3)
    # An uncalibrated driver publishes zeros, and an image of another size may have been cropped.
    return matrix if matrix.any() and (info.width, info.height) == size else None


def _namespace(topic: Topic) -> list[str]:
    return _TRANSPORT.sub("", topic.name).strip("/").split("/")[:-1]


def _is_infrared(topic: Topic) -> bool:
    return bool(re.search(r"/(infra|ir\b)", topic.name))


def _is_closest(camera: Topic, depth: Topic, owners: Sequence[Topic]) -> bool:
    def shared(owner: Topic) -> int:
        pairs = zip(_namespace(owner), _namespace(depth), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best = max(map(shared, owners), default=0)
    closest = {_TRANSPORT.sub("", owner.name) for owner in owners if shared(owner) == best}
    return closest == {_TRANSPORT.sub("", camera.name)} and bool(best or camera.frame_id == depth.frame_id)
