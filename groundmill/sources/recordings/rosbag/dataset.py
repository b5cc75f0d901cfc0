"""A folder of bags, each one episode."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from PIL import Image

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import CameraGeometry, Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader, require
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.rosbag import alignment, images
from groundmill.sources.recordings.rosbag.alignment import cameras_of, depth_of, intrinsics_of
from groundmill.sources.recordings.rosbag.scan import Scan, Topic, scan_bag
from groundmill.sources.recordings.rosbag.storage import bag_files, find_bags, open_part
from groundmill.util.hashing import digest

_USUAL_FPS = 30.0


class BagDataset(RecordingReader):
    format = "rosbag"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        for module in ("rosbags", "mcap", "mcap_protobuf"):
            require(module, "ros")
        self._bags = find_bags(files)
        if not self._bags:
            raise BadInput(f"{settings.path} holds no .mcap or .db3 file.")
        # The first bag fixes each joint's place, so that a gripper's index means the same in all of them.
        for scan in itertools.islice(self._scans_with_cameras(), 1):
            self.value_names = {name: list(topic.value_names) for name, topic in alignment.signal_topics(scan).items()}
            self.notes = list(_notes(scan))

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(bag_files(files))

    def episodes(self) -> list[str]:
        return list(self._bags)

    def signature(self, episode: str) -> str:
        bag = self._bags[episode]
        return digest([(path, self.files.stat(path)) for path in (*bag.parts, bag.metadata) if path])

    def fingerprint(self, episode: str) -> str:
        return self._scan(episode).content_hash

    def read(self, episode: str) -> RawEpisode:
        scan = self._scan(episode)
        cameras, instants_ns = cameras_of(scan), _reference(scan).times_ns
        texts = alignment.texts_at(scan, instants_ns)
        period_ns = alignment.period_ns(instants_ns)
        return RawEpisode(
            timestamps_s=(instants_ns - instants_ns[0]) / 1e9,
            fps=round(1e9 / period_ns, 2) if period_ns else _USUAL_FPS,
            cameras=[name for name, topic in cameras.items() if not topic.problem],
            unknown_colour_order=[name for name, topic in cameras.items() if topic.lacks_colour_order],
            missing_cameras={name: f"{each.name}: {each.problem}" for name, each in cameras.items() if each.problem},
            signals={
                column: alignment.signal_at(topic, self.value_names.get(column, list(topic.value_names)), instants_ns)
                for column, topic in alignment.signal_topics(scan).items()
            },
            instructions=texts.get(alignment.instruction_key(texts) or "", ""),
            texts=texts,
            poses=alignment.poses_at(scan, instants_ns),
        )

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        scan = self._scan(episode)
        topic = cameras_of(scan)[camera]
        number = alignment.message_near(topic, _reference(scan).times_ns, [frame_index])[frame_index]
        return str(topic.values[number or 0].part)

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        scan = self._scan(episode)
        topic = cameras_of(scan)[camera]
        decoded: Images = {i: Unreadable(f"{topic.name} has no image near frame {i}") for i in frame_indices}
        numbers = alignment.message_near(topic, _reference(scan).times_ns, frame_indices)
        for index, name, image in self._messages(topic, numbers):
            try:
                decoded[index] = images.to_image(image, name)
            except Unreadable as error:
                decoded[index] = error
        return decoded

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        scan = self._scan(episode)
        if not scan.having("depth", "calibration"):
            return CameraGeometry()
        colour = self.pictures(episode, camera, [frame_index])[frame_index]
        if not isinstance(colour, Image.Image):
            return CameraGeometry()
        topic, depth_m = cameras_of(scan)[camera], None
        if depth := depth_of(scan, topic):
            numbers = alignment.message_near(depth, _reference(scan).times_ns, [frame_index])
            with suppress(Unreadable):  # the image is still good without it
                for _, name, image in self._messages(depth, numbers):
                    depth_m = images.to_depth_m(image, name)
        fits = depth_m is not None and depth_m.shape == (colour.height, colour.width)
        return CameraGeometry(depth_m if fits else None, intrinsics_of(scan, topic, colour.size))

    def _scan(self, episode: str) -> Scan:
        return scan_bag(self.files, self._bags[episode], self.signature(episode))

    def _scans_with_cameras(self) -> Iterator[Scan]:
        for episode in self._bags:
            with suppress(Unreadable):
                if (scan := self._scan(episode)).having("camera"):
                    yield scan

    def _messages(self, topic: Topic, numbers: Mapping[int, int | None]) -> Iterator[tuple[int, str, Any]]:
        """For each frame that has a message: the frame, a name for errors, and the decoded message."""
        by_part = defaultdict(list)
        for index, number in numbers.items():
            if number is not None:
                by_part[topic.values[number].part].append((index, topic.values[number]))
        for part, places in by_part.items():
            with open_part(self.files, part) as query:
                for index, place in places:
                    for message in query(topic.name, place.log_ns):
                        if message.decode and zlib.crc32(message.content) == place.checksum:
                            yield index, f"{part}: {topic.name} at frame {index}", message.decode(message.content)
                            break


def _reference(scan: Scan) -> Topic:
    """The camera with the most images, whichever the settings choose, so that frame numbers stay the same."""
    if not (cameras := cameras_of(scan)):
        held = [f"{name} ({kind})" for name, kind in ({t.name: t.kind for t in scan.topics} | scan.unread).items()]
        raise Unreadable(f"the bag has no camera topic that can be read. It has: {', '.join(held[:8]) or 'no message'}")
    return max(cameras.values(), key=lambda topic: (not topic.problem, len(topic.values)))


def _notes(scan: Scan) -> Iterator[str]:
    reference = _reference(scan)
    yield f"Topics are aligned by time to the camera with the most images: {reference.name} in the first bag."
    if key := alignment.instruction_key(alignment.texts_at(scan, reference.times_ns[:1])):
        yield f"The instruction is the topic {key}, unless `instruction_key` names another."
    paired = [depth_of(scan, camera) for camera in scan.having("camera")]
    if unpaired := [topic.name for topic in scan.having("depth") if topic not in paired]:
        yield f"Depth that is not registered to a camera, or cannot be decoded, is left out: {', '.join(unpaired)}."
    if scan.unread:
        yield f"Topics that are not read: {', '.join(sorted(scan.unread))}."
