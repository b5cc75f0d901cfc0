"""The simulator's episodes as the witness meets them, with true masks for segments, and faults to order."""

import functools
import io
from dataclasses import replace

import numpy as np
from PIL import Image

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.annotators.motion.stage import find_motion
from groundmill.annotators.motion.to_labels import apply_motion
from groundmill.imaging import masks
from groundmill.records.labels import Detection, EpisodeLabels, SceneObject, Segment
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.simulator.truth import DEMO_DATASET, load_truth
from groundmill.sources import open_source

FRONT, SIDE = "observation.images.front", "observation.images.side"


@functools.cache
def _filmed(dataset, episode):
    source, truth = open_source(DatasetSettings(name="sim", path=str(dataset))), load_truth(dataset)[episode]
    labels = EpisodeLabels("sim", str(episode))
    extract_frames(source, labels, KeyframeSettings(budget=5))
    images = {camera: source.pictures(str(episode), camera, range(truth.num_frames)) for camera in truth.cameras}
    return labels, truth, images, {camera: truth.read_masks(camera) for camera in truth.cameras}


class Episode:
    """`shown` says which true frame each frame shows, and `nudge_px` how far the camera has slid by then."""

    def __init__(self, episode=0, cameras=(FRONT,), shown=int, nudge_px=lambda index: 0, dataset=DEMO_DATASET):
        filmed, self.truth, self._images, self._ids = _filmed(dataset, episode)
        self._shown, self._nudge_px = shown, nudge_px
        self.labels = labels = EpisodeLabels("sim", str(episode), gripper_events=filmed.gripper_events)
        self.instance_of = {}
        for frame in (frame for frame in filmed.frames if frame.camera in cameras):
            encoded = io.BytesIO()
            self.pictures("", frame.camera, [frame.frame_index])[frame.frame_index].save(encoded, "JPEG", quality=95)
            labels.frames.append(replace(frame, image=encoded.getvalue()))
            ids = self.ids(frame.camera, frame.frame_index)
            for number in set(np.unique(ids).tolist()) - {0}:
                object_id, rle = f"{frame.camera} {frame.frame_index} {number}", masks.encode(ids == number)
                self.instance_of[object_id] = self.truth.instances[number]
                labels.detections.append(Detection(object_id, frame.frame_id, masks.bounding_box(rle), None, 0.9))
                labels.segments.append(Segment(object_id, masks.bounding_box(rle), rle, 0.95))

    def ids(self, camera, index):
        return self._nudged(self._ids[camera][self._shown(index)], index)

    def pictures(self, episode, camera, indices):
        return {i: Image.fromarray(self._nudged(np.asarray(self._images[camera][self._shown(i)]), i)) for i in indices}

    def _nudged(self, array, index):
        return array[:, (np.arange(array.shape[1]) + self._nudge_px(index)).clip(0, array.shape[1] - 1)]

    def calibrated(self):
        self.labels.frames = [
            replace(
                frame,
                intrinsics=tuple(self.truth.cameras[frame.camera].intrinsics.ravel()),
                world_to_camera=tuple(self.truth.cameras[frame.camera].world_to_camera.ravel()),
            )
            for frame in self.labels.frames
        ]
        return self

    def witnessed(self):
        find_motion(self, self.labels)
        return self

    def decided(self, name_of=lambda instance, frame: None, instruction=None):
        """New labels. `name_of` stands in for the models; what it leaves unnamed is not kept."""
        frames = [replace(each, instruction=instruction or each.instruction) for each in self.labels.frames]
        labels = replace(self.labels, frames=frames, objects=[])
        for frame in frames:
            for _, each in labels.segmented(frame):
                instance = self.instance_of[each.object_id]
                name = name_of(instance, frame) if instance.kind == "thing" else None
                reason = None if name else "no_name"
                labels.objects.append(
                    SceneObject(each.object_id, frame.frame_id, name, each.box, each.mask, 0.8, bool(name), reason)
                )
        apply_motion(labels)
        return labels
