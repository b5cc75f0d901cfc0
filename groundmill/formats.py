"""The public interface for reading a format of your own. docs/guides/own-format.md has an example."""

from groundmill.errors import BadInput, Unreadable
from groundmill.records.labels import ArmPath, GripperEvent
from groundmill.records.recording import CameraGeometry
from groundmill.sources.base import (
    Label,
    LabelledExample,
    LabelledPicture,
    LabelledReader,
    RawEpisode,
    RecordingReader,
)
from groundmill.sources.files.images import decode_picture
from groundmill.util.hashing import digest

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
