"""BOP scenes: RGB-D images of objects in known poses."""

import functools
import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from groundmill.errors import BadInput, Unreadable, as_unreadable, one_line
from groundmill.imaging import masks
from groundmill.records.geometry import as_box
from groundmill.records.recording import CameraGeometry
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, open_image
from groundmill.sources.labelled.image_search import image_named, stored_values
from groundmill.util.hashing import digest
from groundmill.util.text_files import NotUtf8

_TABLES = _CAMERAS, _OBJECTS, _VISIBILITY = "scene_camera.json", "scene_gt.json", "scene_gt_info.json"
_SCENE_DEPTHS = range(4)  # a scene, a split, a dataset, or a folder of datasets


class BopDataset(LabelledReader):
    format = "bop"
    notes = ("BOP numbers its objects and does not name them: they are called obj_000001 and so on.",)

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        self._scenes = list(dict.fromkeys(_scenes(files)))
        if not self._scenes:
            raise BadInput(f"{files.location} holds no BOP scene: no folder has {_CAMERAS} or {_OBJECTS}.")

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        # A scene's scene_gt_coco.json, if the user names it, is for the COCO reader.
        return files.chosen in (None, *_TABLES) and next(_scenes(files), None) is not None

    def episodes(self) -> list[str]:
        return [episode for scene in self._scenes for episode in self._episodes_of(scene)]

    def is_present(self, episode: str) -> bool:
        return image_named(self.files, episode) is not None

    def signature(self, episode: str) -> str:
        scene, stem = _scene_and_stem(episode)
        stems = [episode, f"{scene}depth/{stem}"]
        with suppress(Unreadable, TypeError):
            objects = self._entry(scene, _OBJECTS, stem) or ()
            stems += [_mask_stem(scene, stem, position) for position in range(len(objects))]
        paths = [*(scene + table for table in _TABLES), *(image_named(self.files, each) for each in stems)]
        return digest([path and self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        scene, stem = _scene_and_stem(episode)
        for table in _TABLES:
            self._table(scene + table)  # first, so that a damaged one is the reason given
        if (path := image_named(self.files, episode)) is None:
            return LabelledExample([LabelledPicture(f"{episode}.png")])
        labels = self._labels(scene, stem)
        # Only the objects annotated here: LINEMOD's scenes, for one, show others of the set without a label.
        complete = sorted({label.name for label in labels if label.name})
        return LabelledExample([LabelledPicture(path, labels, complete=complete, geometry=self._geometry(scene, stem))])

    def _episodes_of(self, scene: str) -> list[str]:
        folder, stems = "rgb", {}
        for candidate in ("rgb", "gray"):
            paths = map(PurePosixPath, self.files.glob(f"{glob.escape(scene)}{candidate}/*"))
            images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and path.stem.isdecimal()]
            if images:
                folder, stems = candidate, {int(path.stem): path.stem for path in images}
                break
        for table in (_CAMERAS, _OBJECTS):
            try:
                stems = {number: f"{number:06d}" for number in self._table(scene + table)} | stems
            except Unreadable:  # `read` gives the reason, for which the scene needs at least one episode
                stems = stems or {0: "000000"}
        return [f"{scene}{folder}/{stems[number]}" for number in sorted(stems)]

    def _table(self, path: str) -> dict[int, Any]:
        table = _parsed_table(self.files, path, self.files.stat(path))
        if isinstance(table, str):
            raise Unreadable(table)
        return table

    def _entry(self, scene: str, table: str, stem: str) -> Any:
        return self._table(scene + table).get(int(stem))

    def _labels(self, scene: str, stem: str) -> list[Label]:
        with as_unreadable(scene + _OBJECTS):
            names = [f"obj_{int(each['obj_id']):06d}" for each in self._entry(scene, _OBJECTS, stem) or ()]
        with as_unreadable(scene + _VISIBILITY):
            boxes_xywh = [_visible_xywh(each) for each in self._entry(scene, _VISIBILITY, stem) or ()]
        # The files are matched by position alone, so lists of different lengths cannot be matched.
        if len(boxes_xywh) != len(names):
            boxes_xywh = [None] * len(names)
        return [
            self._label(name, _mask_stem(scene, stem, position), box_xywh)
            for position, (name, box_xywh) in enumerate(zip(names, boxes_xywh, strict=True))
        ]

    def _label(self, name: str, mask_stem: str, box_xywh: list[float] | None) -> Label:
        # mask/ is no substitute: it covers an object's hidden pixels too.
        if path := image_named(self.files, mask_stem):
            return Label(name, mask=masks.encode(np.asarray(open_image(self.files.read(path), path).convert("L")) > 0))
        if box_xywh is None:
            return Label(name, unusable=f"{mask_stem}.png is missing, and {_VISIBILITY} gives no box")
        x, y, width, height = box_xywh
        if min(width, height) < 0:
            return Label(name, unusable=f"{_VISIBILITY} says that none of it is visible")
        return Label(name, box=as_box((x, y, x + width, y + height)))

    def _geometry(self, scene: str, stem: str) -> CameraGeometry:
        camera = self._entry(scene, _CAMERAS, stem) or {}
        depth_m = intrinsics = world_to_camera = None
        with as_unreadable(scene + _CAMERAS):
            if "cam_K" in camera:
                intrinsics = np.array(camera["cam_K"], float).reshape(3, 3)
            if "cam_R_w2c" in camera and "cam_t_w2c" in camera:
                world_to_camera = np.eye(4)
                world_to_camera[:3, :3] = np.array(camera["cam_R_w2c"], float).reshape(3, 3)
                world_to_camera[:3, 3] = np.array(camera["cam_t_w2c"], float).reshape(3) / 1000
            mm_per_unit = float(camera.get("depth_scale", 0))
        # Sets use both 1 and 0.1, so depth without its scale is unknown.
        if mm_per_unit > 0 and (path := image_named(self.files, f"{scene}depth/{stem}")):
            depth_m = stored_values(self.files, path) * (mm_per_unit / 1000)
        return CameraGeometry(depth_m, intrinsics, world_to_camera)


def _scenes(files: DatasetFiles) -> Iterator[str]:
    """Each as the prefix of its files' paths. Found without listing the dataset, which can hold millions of masks."""
    for depth in _SCENE_DEPTHS:
        for table in (_CAMERAS, _OBJECTS):
            yield from (path.removesuffix(table) for path in files.glob("*/" * depth + table))


def _scene_and_stem(episode: str) -> tuple[str, str]:
    *scene, _, stem = episode.split("/")
    return "".join(f"{folder}/" for folder in scene), stem


def _mask_stem(scene: str, stem: str, position: int) -> str:
    return f"{scene}mask_visib/{stem}_{position:06d}"


def _visible_xywh(info: dict[str, Any]) -> list[float] | None:
    return np.array(info["bbox_visib"], float).reshape(4).tolist() if "bbox_visib" in info else None


@functools.lru_cache(maxsize=len(_TABLES))  # one scene's
def _parsed_table(files: DatasetFiles, path: str, stat: tuple[int, int] | None) -> dict[int, Any] | str:
    """Entries by image number, or why there are none: a damaged file is not parsed again for each image."""
    try:
        return {int(number): entry for number, entry in (files.json(path) if stat else {}).items()}
    except NotUtf8 as error:
        return str(error).removesuffix(".")
    except (ValueError, AttributeError) as error:
        return f"{path} is damaged ({one_line(error)})"
