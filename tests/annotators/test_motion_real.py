"""The witness on real footage. Thresholds on colour stand in for the segmenter."""

import numpy as np
import pytest
from scipy import ndimage

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.annotators.motion.stage import find_motion
from groundmill.imaging import masks
from groundmill.records.labels import Detection, EpisodeLabels, Segment
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.sources import open_source

# Hue, saturation and value, of 255: the least, and the most.
COLOURS = {"yellow": ((0, 120, 90), (50, 255, 255)), "white": ((0, 0, 215), (255, 60, 255))}


def witnessed(path, episode):
    source, labels = open_source(DatasetSettings(name="real", path=str(path))), EpisodeLabels("real", episode)
    extract_frames(source, labels, KeyframeSettings(budget=4))
    for frame in labels.frames:
        hsv = np.asarray(frame.decode_image().convert("HSV"))
        for colour, (least, most) in COLOURS.items():
            pixels = ndimage.binary_fill_holes(((hsv >= least) & (hsv <= most)).all(axis=2))
            if (mask := masks.without_specks(pixels, 1.0)).any():
                object_id, rle = f"{colour} at {frame.reason}", masks.encode(mask)
                labels.detections.append(Detection(object_id, frame.frame_id, masks.bounding_box(rle), None, 0.9))
                labels.segments.append(Segment(object_id, masks.bounding_box(rle), rle, 0.9))
    find_motion(source, labels)
    return labels


def test_a_wrist_camera_sees_the_banana_ride_along_to_the_plate(shared_data):
    labels = witnessed(shared_data / "robot/lerobot-v21-cr5-banana", "1")
    (movement,) = labels.movements
    assert (movement.object_id, movement.support_ids) == ("yellow at start", ("white at end",))
    assert movement.rest is None and not labels.carried_paths  # the first image's pixels are no place any more


def test_a_swaying_head_camera_sees_the_can_move_to_the_right(shared_data):
    (movement,) = witnessed(shared_data / "robot/lerobot-v21-g1-inspire", "1").movements
    assert movement.object_id == "yellow at start"
    assert masks.bounding_box(movement.rest)[0] == pytest.approx(400, abs=25)
