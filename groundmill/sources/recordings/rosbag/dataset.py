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
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.rosbag import alignment, images
from groundmill.sources.recordings.rosbag.alignment import cameras_of, depth_of, intrinsics_of, lost_to_colour
from groundmill.sources.recordings.rosbag.listing import METADATA_FILE, Bag, bag_files, find_bags, is_ros1
from groundmill.sources.recordings.rosbag.scan import Scan, Topic, scan_bag
from groundmill.sources.recordings.rosbag.storage import JOURNAL_SUFFIX, open_part
from groundmill.util.hashing import digest

_USUAL_FPS = 30.0
_READING_VERSION = 2  # raising it hashes each bag again, and annotates again only those whose fingerprint changes
_CONVERTED_SUFFIXES = (*VIDEO_SUFFIXES, ".hdf5", ".h5", ".npz", ".parquet", ".zarray", ".zarr.zip")
_MIN_IMAGES_IN_EPISODE = 8
_MAX_LISTING_NOTES = 5


class BagDataset(RecordingReader):
    format = "rosbag"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        for module in ("rosbags", "mcap", "mcap_protobuf"):
            require(module, "ros")
        self._bags, notes = find_bags(files)
        self.notes = notes[:_MAX_LISTING_NOTES]
        if not self._bags:
            raise BadInput(f"{settings.path} holds no .mcap, .db3 or .bag file.")
        # The first bag fixes each joint's place, so that a gripper's index means the same in all of them.
        for scan in itertools.islice(self._scans_with_cameras(), 1):
            self.value_names = {name: list(topic.value_names) for name, topic in alignment.signal_topics(scan).items()}
            self.notes = [*self.notes, *_notes(scan)]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        if not (paths := bag_files(files)) or not all(map(is_ros1, paths)):
            return bool(paths)
        # People keep ROS 1 bags beside what they have extracted from them, and then that is the dataset.
        extracted = len(files.find(*_CONVERTED_SUFFIXES)) + len(files.find(*IMAGE_SUFFIXES)) // _MIN_IMAGES_IN_EPISODE
        return len(paths) > extracted

    def episodes(self) -> list[str]:
        return list(self._bags)

    def signature(self, episode: str) -> str:
        bag = self._bags[episode]
        paths = (*bag.parts, *(path + JOURNAL_SUFFIX for path in bag.parts), bag.metadata)
        return digest(_READING_VERSION, [(path, self.files.stat(path)) for path in paths if path])

    def fingerprint(self, episode: str) -> str:
        scan = self._scan(episode)
        grey = sorted(topic.name for topic in lost_to_colour(scan).values())
        return digest(scan.content_hash, grey) if grey else scan.content_hash

    def disowns(self, episode: str, camera: str) -> bool:
        try:
            return camera in lost_to_colour(self._scan(episode))
        except Unreadable:
            return False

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
            notes=list(_episode_notes(self._bags[episode], scan)),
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
            with open_part(self.files, part) as opened:
                for index, place in places:
                    for message in opened.messages(topic.name, place.log_ns):
                        if message.decode and zlib.crc32(message.content) == place.checksum:
                            yield index, f"{part}: {topic.name} at frame {index}", message.decode(message.content)
                            break


def _reference(scan: Scan) -> Topic:
    """The camera with the most images, whichever the settings choose, so that frame numbers stay the same."""
    if not (cameras := cameras_of(scan)):
        held = [f"{name} ({kind})" for name, kind in ({t.name: t.kind for t in scan.topics} | scan.unread).items()]
        raise Unreadable(f"the bag has no camera topic that can be read. It has: {', '.join(held[:8]) or 'no message'}")
    return max(cameras.values(), key=lambda topic: (not topic.problem, len(topic.values)))


def _episode_notes(bag: Bag, scan: Scan) -> Iterator[str]:
    if len(bag.parts) > 1 and not bag.metadata:
        though = "" if is_ros1(bag.parts[0]) else f", though there is no {METADATA_FILE}"
        yield f"{bag.parts[0]} to {bag.parts[-1]} follow on in time, and are read as one bag{though}."
    for path in scan.unclosed:
        yield f"{path} was never closed, or is cut short. Its whole messages are read, and its end may be missing."
    if grey := [topic.name for topic in lost_to_colour(scan).values()]:
        yield f"Grey twins of a camera in colour are left out: {', '.join(grey)}."


def _notes(scan: Scan) -> Iterator[str]:
    reference = _reference(scan)
    yield f"Topics are aligned by time to the camera with the most images: {reference.name} in the first bag."
    if key := alignment.instruction_key(alignment.texts_at(scan, reference.times_ns[:1])):
        yield f"The instruction is the topic {key}, unless `instruction_key` names another."
    paired = [depth_of(scan, camera) for camera in scan.having("camera")]
    if unpaired := [topic.name for topic in scan.having("depth") if topic not in paired]:
        yield f"Depth that is not registered to a camera, or cannot be decoded, is left out: {', '.join(unpaired)}."
    if unread := [f"{name} ({kind})" for name, kind in sorted(scan.unread.items())]:
        yield f"Topics that are not read: {', '.join(unread)}."
