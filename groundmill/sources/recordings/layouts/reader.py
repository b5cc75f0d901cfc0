"""The reader that follows a layout, whether the user wrote it or it was found."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress

from PIL import ImageOps

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import CameraGeometry, Images
from groundmill.settings.layout import Layout
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.yaml_files import read_yaml, validate
from groundmill.sources.base import Assumption, RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles, leads_outside
from groundmill.sources.files.images import IMAGE_SUFFIXES, swap_red_and_blue
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.layouts import containers
from groundmill.sources.recordings.layouts.cameras import ArrayCamera, Camera, numbered_images, open_camera
from groundmill.sources.recordings.layouts.colour_order import has_jpeg_strings, opencv_cameras
from groundmill.sources.recordings.layouts.draft import draft_layout
from groundmill.sources.recordings.layouts.episode_files import Absent, EpisodeFiles
from groundmill.sources.recordings.layouts.geometry import read_extrinsics, read_geometry, read_intrinsics, read_pose
from groundmill.sources.recordings.layouts.known import instruction_in_name, known_layout
from groundmill.sources.recordings.layouts.listing import Entry, dataset_paths, episodes_in, matching_files, spread
from groundmill.sources.recordings.layouts.places import Place
from groundmill.sources.recordings.layouts.survey import image_arrays
from groundmill.sources.recordings.layouts.timeline import read_timeline
from groundmill.sources.recordings.signals import MAX_ROWS_OFF, MAX_SIGNAL_VALUES, as_signal
from groundmill.util.hashing import digest, sha256_bytes

LAYOUT_FILE = "groundmill-layout.yaml"
EPISODES_CHECKED = 5


class LayoutReader(RecordingReader):
    def __init__(self, files: DatasetFiles, settings: DatasetSettings, layout: Layout) -> None:
        super().__init__(files, settings)
        self._layout = layout
        self._entries: dict[str, Entry] = {}
        self._store_signatures: dict[str, str] = {}
        for file in matching_files(files, dataset_paths(files), layout.episodes):
            for entry in episodes_in(files, file, layout):
                is_taken = entry.id in self._entries  # `a.h5` and `a.hdf5` are two episodes
                self._entries[f"{entry.path}/{entry.part}".rstrip("/") if is_taken else entry.id] = entry
        if not self._entries:
            raise BadInput(f"No file in {settings.path} matches the layout's episodes: {', '.join(layout.episodes)}.")
        path = next(iter(self._entries.values())).path
        self.format = "layout" if path.lower().endswith(VIDEO_SUFFIXES + IMAGE_SUFFIXES) else containers.kind_of(path)
        if any(Place.parse(camera.pictures, {}).is_video for camera in layout.cameras.values()):
            self.format = f"video-{self.format}"
        self._opencv_cameras: list[str] = []  # of the first episode that can be read
        self._has_jpeg_strings = False
        for episode in itertools.islice(self._entries, EPISODES_CHECKED):
            with suppress(Unreadable), self._open(episode) as opened:
                self._opencv_cameras = opencv_cameras(opened, layout)
                self._has_jpeg_strings = has_jpeg_strings(opened, layout)
                break

    def episodes(self) -> list[str]:
        return list(self._entries)

    def signature(self, episode: str) -> str:
        opened = self._open(episode)
        paths = {opened.entry.path, *(opened.path(opened.place(place)) for place in self._layout.places())}
        stats = {path: self._stat(path) for path in paths if not leads_outside(path)}
        return digest(self._layout.model_dump(mode="json"), repr(opened.entry), stats)

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        arrays = [{"time": raw.timestamps_s}, raw.signals, raw.poses]
        hashes = [{name: sha256_bytes(values.tobytes()) for name, values in group.items()} for group in arrays]
        with self._open(episode) as opened:
            cameras = {name: self._camera_hashes(opened, name) for name in raw.cameras}
        return digest(raw.fps, raw.instructions, hashes, cameras)

    def read(self, episode: str) -> RawEpisode:
        with self._open(episode) as opened:
            timeline = read_timeline(opened, self._layout)
            length, cameras, signals, poses = timeline.length, self._layout.cameras, {}, {}
            for name, rows in timeline.signals.items():
                if rows.read(0, 1).size > MAX_SIGNAL_VALUES:
                    raise Unreadable(f"{rows.name} is over the limit of {MAX_SIGNAL_VALUES:,} values a row")
                signals[name] = as_signal(rows.numbers(), length, rows.name)
            for arm, pose in self._layout.poses.items():
                with suppress(Unreadable):  # the images are still worth having
                    poses[arm] = read_pose(opened, pose, length)
            return RawEpisode(
                timestamps_s=timeline.timestamps_s,
                fps=timeline.fps,
                cameras=list(timeline.cameras),
                missing_cameras=timeline.missing_cameras,
                signals=signals,
                instructions=self._instructions(opened, length),
                poses=poses,
                is_fps_guessed=timeline.is_fps_guessed,
                unknown_colour_order=[name for name, each in timeline.cameras.items() if self._may_be_bgr(name, each)],
                unknown_depth_unit=[name for name, each in cameras.items() if each.depth and not each.depth_unit_m],
            )

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        opened = self._open(episode)
        if not (path := opened.path(opened.place(self._layout.cameras[camera].pictures))).endswith("/"):
            return path
        with opened:
            timeline = read_timeline(opened, self._layout)
            return timeline.camera(camera).path(frame_index, timeline.length) or path

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        with self._open(episode) as opened:
            timeline = read_timeline(opened, self._layout)
            images = timeline.camera(camera).pictures(frame_indices, timeline.timestamps_s)
        if not self._layout.cameras[camera].upside_down:
            return images
        return {index: each if isinstance(each, Unreadable) else ImageOps.flip(each) for index, each in images.items()}

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        if len(self._layout.cameras[camera].places()) == 1:
            return CameraGeometry()
        with self._open(episode) as opened:
            length = read_timeline(opened, self._layout).length
            return read_geometry(opened, self._layout.cameras[camera], frame_index, length)

    def _open(self, episode: str) -> EpisodeFiles:
        return EpisodeFiles(self.files, self._entries[episode])

    def _may_be_bgr(self, name: str, camera: Camera) -> bool:
        """An image file says what its colours are. Bare pixels, and OpenCV's JPEGs, are as the driver left them."""
        is_said = self.family or "rgb" in self._layout.cameras[name].pictures.lower()
        return name in self._opencv_cameras or (
            isinstance(camera, ArrayCamera) and camera.is_raw_colour and not is_said
        )

    def _jpeg_notes(self, *, are_swapped_back: bool) -> list[str]:
        if not self._has_jpeg_strings or self.settings.bgr_cameras is not None:
            return []
        if are_swapped_back:
            return ["Its recorder swaps red and blue in JPEGs, so they are swapped back. `bgr_cameras: []` stops that."]
        return ["JPEG strings often have red and blue swapped by OpenCV. If these do, set `bgr_cameras: ['*']`."]

    def _instructions(self, opened: EpisodeFiles, length: int) -> list[str] | str:
        rows = opened.rows_if_there(self._layout.instruction)
        texts = rows.texts() if rows else []
        if rows and len(texts) > 1 and abs(len(texts) - length) <= MAX_ROWS_OFF:
            return texts
        entry = opened.entry
        if rows and self._layout.episode_ends and rows.path == entry.path and len(texts) > 1:  # one for each episode
            texts = texts[int(entry.part) :][:1]
        return next((text for text in texts if text.strip()), "")  # several wordings of one task

    def _stat(self, path: str) -> object:
        if path.endswith("/"):
            return [(each, self.files.stat(each)) for each in numbered_images(self.files, path).values()]
        if (stat := self.files.stat(path)) or not containers.is_zarr_folder(self.files, path):
            return stat
        if path not in self._store_signatures:  # kept for the next episode, since a store has a file for each image
            inside = (p for p in self.files.find(beside_chosen=True) if p.startswith(f"{path}/") or path == ".")
            self._store_signatures = {path: digest([(each, self.files.stat(each)) for each in inside])}
        return self._store_signatures[path]

    def _camera_hashes(self, opened: EpisodeFiles, name: str) -> dict[str, object]:
        """The camera's settings, with a hash in place of each place."""
        camera = self._layout.cameras[name]
        hashes = {field: value for field, value in camera if value}
        for field, place in ((field, value) for field, value in camera if isinstance(value, str)):
            hasher = hashlib.sha256()
            with suppress(Unreadable):  # the keyframes stage records why
                stored = open_camera(opened, place) if field in ("pictures", "depth") else opened.rows(place)
                for block in stored.content():
                    hasher.update(block)
            hashes[field] = hasher.hexdigest()
        return hashes


class DescribedLayout(LayoutReader):
    """By the dataset's `layout` setting, or else by a file of dataset settings that lies with the data."""

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        if settings.layout is None and files.exists(LAYOUT_FILE):
            content, own = read_yaml(files.local(LAYOUT_FILE)), settings.model_dump(exclude_none=True)
            beside = validate(DatasetSettings, content | {"name": settings.name, "path": settings.path}, LAYOUT_FILE)
            self.implied_settings = beside.model_dump(exclude_none=True, exclude={"name", "path", "format"})
            self.states_colour_order = beside.bgr_cameras is not None
            settings = DatasetSettings.model_validate(self.implied_settings | own)
        if settings.layout is None:
            raise BadInput(f"Dataset {settings.name} has no `layout`, in its settings or in {LAYOUT_FILE}.")
        super().__init__(files, settings, settings.layout)
        unread = never_read(files, list(self._entries.values()), settings.layout)
        self.notes = [*unread, *self._jpeg_notes(are_swapped_back=False)] if self._opencv_cameras else unread

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return settings.layout is not None or files.exists(LAYOUT_FILE)


class FoundLayout(LayoutReader):
    """By a well-known layout, or else by one drafted from the files."""

    _swaps_jpeg_colours = False
    _instruction_in_name = ""

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        if settings.layout:
            super().__init__(files, settings, settings.layout)
            return
        paths = dataset_paths(files)
        found = known_layout(files, paths) or draft_layout(files, paths)
        if found is None:
            raise BadInput(f"No recording was found in {settings.path}: {_why_none(files, paths)}.")
        super().__init__(files, settings, found.layout)
        self.format, self.family = found.format or self.format, found.family
        self._swaps_jpeg_colours = found.swaps_jpeg_colours and settings.bgr_cameras is None
        self._instruction_in_name = found.instruction_in_name
        self.swapped_cameras = self._opencv_cameras if self._swaps_jpeg_colours else []
        are_swapped_back = bool(self.swapped_cameras or found.settings.get("bgr_cameras"))
        self.notes = [*found.notes, *self._jpeg_notes(are_swapped_back=are_swapped_back)]
        self.assumptions = self._arrays_left_out()
        if found.family:
            self.implied_settings = found.settings
        else:
            self.drafted_settings = {
                "layout": found.layout.model_dump(mode="json", exclude_defaults=True),
                **found.settings,
            }

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        paths = dataset_paths(files)
        own = [files.chosen] if files.chosen else paths
        suffixes = {containers.suffix_of(path) for path in own}
        if own == [containers.ROOT] or suffixes & {".zarr", ".zarr.zip"}:
            return True
        if suffixes <= {"", ".txt"}:
            return False
        has_footage = any(path.lower().endswith(VIDEO_SUFFIXES + IMAGE_SUFFIXES) for path in own)
        if suffixes & {".h5", ".hdf5"} and not has_footage:
            return True  # even if damaged, since no later reader could say so
        return bool(known_layout(files, paths) or draft_layout(files, paths))

    def signature(self, episode: str) -> str:
        named = instruction_in_name(self._instruction_in_name, self._entries[episode].path)
        return _digest_if_any(super().signature(episode), named, self._swaps_jpeg_colours and self._has_jpeg_strings)

    def fingerprint(self, episode: str) -> str:
        return _digest_if_any(super().fingerprint(episode), self._cameras_to_swap(episode))

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        images = super().pictures(episode, camera, frame_indices)
        return swap_red_and_blue(images) if camera in self._cameras_to_swap(episode) else images

    def _cameras_to_swap(self, episode: str) -> list[str]:
        """One folder may hold raw and compressed episodes, so each is judged by itself.

        Where the layout implies `bgr_cameras`, every image is swapped later: here, only those that should not be.
        """
        if not self._swaps_jpeg_colours:
            return []
        with self._open(episode) as opened:
            swapped = opencv_cameras(opened, self._layout)
        is_done_later = "bgr_cameras" in self.implied_settings
        return [camera for camera in self._layout.cameras if (camera in swapped) != is_done_later]

    def _instructions(self, opened: EpisodeFiles, length: int) -> list[str] | str:
        stated = super()._instructions(opened, length)
        return stated or instruction_in_name(self._instruction_in_name, opened.entry.path)

    def _arrays_left_out(self) -> list[Assumption]:
        used = set(self._layout.places())
        with suppress(Unreadable), self._open(next(iter(self._entries))) as opened:
            keys = [key for key in image_arrays(opened) if key not in used]
            basis = "by its values or name, it holds depth, masks or the like. A `layout` can list it as a camera"
            return [Assumption(f"Array {key}", "is left out", basis) for key in keys]
        return []


def _digest_if_any(hashed: str, *more: object) -> str:
    """Unchanged if there is nothing more, so that a lake keeps the episodes that are read as they always were."""
    return digest(hashed, *more) if any(more) else hashed


def _why_none(files: DatasetFiles, paths: Sequence[str]) -> str:
    for path in [path for path in paths if containers.suffix_of(path) or path == containers.ROOT][:1]:
        try:
            with EpisodeFiles(files, Entry(path, {})) as opened:
                opened.rows("?")
        except Absent as error:
            return f"{path} has no images or signals over time ({str(error).partition('; ')[2]})"
        except Unreadable as error:
            return str(error)
    return "it has no HDF5, Zarr, Parquet, NumPy, JSON or CSV file"


def never_read(files: DatasetFiles, entries: Sequence[Entry], layout: Layout) -> list[str]:
    """A note for each part of the layout that none of the sampled episodes yields, or a typo would go unseen."""
    sampled = []
    for entry in spread(entries, EPISODES_CHECKED):
        with suppress(Unreadable), EpisodeFiles(files, entry) as episode:
            sampled.append(_problems(episode, layout))
    always = [part for part in (sampled[0] if sampled else ()) if all(part in problems for problems in sampled)]
    return [f"The layout's {part} was not read: {sampled[0][part]}." for part in always]


def _problems(episode: EpisodeFiles, layout: Layout) -> dict[str, str]:
    """By part of the layout, why it cannot be read."""
    timeline, problems = read_timeline(episode, layout), {}

    def check(part: str, read: Callable[[str], object], place: object) -> None:
        try:
            if isinstance(place, str):
                read(place)
        except Unreadable as error:
            problems[part] = str(error)

    places = {f"signal {name}": place for name, place in layout.signals.items()}
    for part, place in {**places, "instruction": layout.instruction, "time": layout.time, "fps": layout.fps}.items():
        check(part, episode.rows, place)
    for arm in layout.poses:
        check(f"pose of {arm}", lambda arm: read_pose(episode, layout.poses[arm], timeline.length), arm)
    for name, camera in layout.cameras.items():
        depth, extrinsics = camera.depth or None, camera.camera_to_world or camera.world_to_camera or None
        check(f"camera {name}", timeline.camera, name)
        check(f"depth of {name}", lambda place: open_camera(episode, place).stored_values(0, timeline.length), depth)
        check(f"intrinsics of {name}", lambda place: read_intrinsics(episode.rows(place), 0), camera.intrinsics or None)
        check(f"extrinsics of {name}", lambda place: read_extrinsics(episode.rows(place), 0), extrinsics)
    return problems
