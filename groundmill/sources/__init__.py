"""Dataset readers: which format a dataset is in, and opening it."""

import difflib
import pkgutil
from collections import Counter
from importlib.metadata import entry_points
from pathlib import PurePosixPath

from groundmill.errors import BadInput, Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledReader, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.locations import open_files
from groundmill.sources.labelled.source import LabelledSource, WithoutLabels
from groundmill.sources.licences import stated_licence
from groundmill.sources.recordings.source import RecordingSource

Source = RecordingSource | LabelledSource

ENTRY_POINT_GROUP = "groundmill.formats"
# In the order that they are tried: from those with a marker file down to any folder of images.
_READERS = {
    "described-layout": "recordings.layouts.reader:DescribedLayout",
    "lerobot": "recordings.lerobot.dataset:LeRobotDataset",
    "rlds": "recordings.rlds.dataset:RldsDataset",
    "bop": "labelled.bop:BopDataset",
    "ycb-video": "labelled.ycb_video:YcbVideoDataset",
    "apc": "labelled.apc:ApcDataset",
    "pascal-part": "labelled.pascal_part:PascalPartDataset",
    "egohos": "labelled.egohos:EgoHosDataset",
    "visor": "labelled.visor:VisorDataset",
    "refcoco": "labelled.refcoco:RefCocoDataset",
    "coco": "labelled.coco:CocoDataset",
    "cvat": "labelled.cvat:CvatExport",
    "label-studio": "labelled.label_studio:LabelStudioExport",
    "yolo": "labelled.yolo:YoloDataset",
    "voc": "labelled.voc:VocDataset",
    "pixmo": "labelled.pixmo:PixMoDataset",
    "llava": "labelled.llava:LlavaDataset",
    "rosbag": "recordings.rosbag.dataset:BagDataset",
    "layout": "recordings.layouts.reader:FoundLayout",
    "videos": "recordings.footage.videos:VideoFolder",
    "images": "recordings.footage.images:ImageFolder",
}
# Never detected. The simulator is built on this package, so its reader is not in it.
_READERS_BY_NAME = {"simulator": "groundmill.simulator.reader:SimulatedDataset"}


def open_source(settings: DatasetSettings) -> Source:
    """Detects the format, unless the settings name it, and reads the dataset's metadata."""
    files = open_files(settings.path)
    reader = _reader_class(files, settings)(files, settings)
    if isinstance(reader, RecordingReader):
        return RecordingSource(reader)
    return RecordingSource(WithoutLabels(reader)) if settings.ignore_labels else LabelledSource(reader)


def why_no_images(source: Source) -> str | None:
    """None as soon as one episode is found that has an image to offer."""
    problem = None
    for episode in source.episodes():
        try:
            if isinstance(source, LabelledSource):
                source.length(episode)
                return None
            if (recording := source.read(episode)).cameras:
                return None
            problem = problem or next(iter(recording.missing_cameras.values()), "it has no camera")
        except Unreadable as error:
            problem = problem or str(error)
    return problem or "it lists no episode"


def _reader_class(files: DatasetFiles, settings: DatasetSettings) -> type[RecordingReader] | type[LabelledReader]:
    paths = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    paths |= {name: f"{__name__}.{path}" for name, path in _READERS.items() if name not in paths}
    paths = _READERS_BY_NAME | paths if settings.format else paths
    if settings.format and settings.format not in paths:
        close = difflib.get_close_matches(settings.format, paths, n=1)
        raise BadInput(f"There is no format {settings.format!r}. Try {close[0] if close else ', '.join(paths)}.")
    for name in [settings.format] if settings.format else paths:
        try:
            reader_class = pkgutil.resolve_name(paths[name])
        except (ImportError, AttributeError) as error:
            raise BadInput(f"The reader of the format {name!r}, {paths[name]}, cannot be imported: {error}") from error
        if settings.format or reader_class.recognises(files, settings):
            return reader_class
    kinds = Counter(PurePosixPath(path).suffix.lower() or "other" for path in files.find())
    held = ", ".join(f"{count:,} {suffix}" for suffix, count in kinds.most_common(5)) or "no file"
    raise BadInput(
        f"{settings.path} is in an unknown format, with no image or video that can be read. It holds {held}."
    )


def as_found(dataset: DatasetSettings, source: Source) -> DatasetSettings:
    """As it is written down when first listed: with its licence, and its layout if that had to be worked out."""
    drafted = getattr(source.reader, "drafted_settings", {})
    licence = source.reader.settings.licence or stated_licence(source.reader.files)
    return DatasetSettings.model_validate({**drafted, **dataset.model_dump(exclude_none=True), "licence": licence})
