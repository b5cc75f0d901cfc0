"""The public interface for reading a format of your own. docs/own-format.md has an example."""

from groundmill.errors import BadInput, Unreadable
from groundmill.hashing import digest
from groundmill.recordings import CameraGeometry
from groundmill.records import ArmPath, GripperEvent
from groundmill.sources.pictures import decode_picture
from groundmill.sources.readers import (
    Label,
    LabelledExample,
    LabelledPicture,
    LabelledReader,
    RawEpisode,
    RecordingReader,
)

__all__ = [
    "ArmPath",
    "BadInput",
    "CameraGeometry",
    "GripperEvent",
    "Label",
    "LabelledExample",
    "LabelledPicture",
    "LabelledReader",
    "RawEpisode",
    "RecordingReader",
    "Unreadable",
    "decode_picture",
    "digest",
]
