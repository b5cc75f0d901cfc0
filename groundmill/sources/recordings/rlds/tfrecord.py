"""TFRecord shards. A record is its length, a checksum of that, the payload, and a checksum of the payload."""

import functools
import struct
from collections.abc import Collection, Sequence
from typing import Any, BinaryIO

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles

MAX_RECORD_BYTES = 2**31  # no protocol buffer can be larger
_LARGE_FEATURE_BYTES = 2**15  # more than a camera that is padded with empty strings takes
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_Field = descriptor_pb2.FieldDescriptorProto


def read_record(files: DatasetFiles, path: str, position: int) -> bytes:
    """The payload of the shard's record at this position, counted from 0."""
    start, length = _payload_span(files, path, position)
    with files.open(path) as file:
        file.seek(start)
        payload, footer = file.read(length), file.read(_FOOTER.size)
    if footer != _FOOTER.pack(_checksum(payload)):
        raise Unreadable(f"record {position} of {path} is damaged: its checksum is wrong")
    return payload


def skim_record(files: DatasetFiles, path: str, position: int, kept: Collection[str]) -> tuple[bytes, set[str]]:
    """The payload without its large features, unless `kept` has their keys; and the keys of those left out.

    They are not read, so the checksum is not checked.
    """
    start, length = _payload_span(files, path, position)
    example, skipped = _example_class()(), set()
    with files.open(path) as file:
        file.seek(start)
        while file.tell() < start + length:
            features_end = min(_enter_first_field(file), start + length)
            while file.tell() < features_end:
                entry_end, entry_start = min(_enter_first_field(file), features_end), file.tell()
                if entry_end - entry_start > _LARGE_FEATURE_BYTES:
                    key = file.read(min(_enter_first_field(file), entry_end) - file.tell()).decode()
                    skipped |= set() if key in kept else {key}
                    file.seek(entry_start if key in kept else entry_end)
                if file.tell() < entry_end:
                    example.features.feature.add().MergeFromString(file.read(entry_end - entry_start))
    return example.SerializeToString(), skipped


def _enter_first_field(file: BinaryIO) -> int:
    """Reads the tag and length of a message's field 1, and returns where the field ends."""
    if file.read(1) == b"\n":
        length = 0
        for shift in range(0, 35, 7):
            length |= ((byte := ord(file.read(1))) & 127) << shift
            if byte < 128:
                return file.tell() + length
    raise Unreadable("a record is not a tf.train.Example")


def _payload_span(files: DatasetFiles, path: str, position: int) -> tuple[int, int]:
    """Where a record's payload starts, and its length. A shard has no index, so this seeks through those before."""
    if (stat := files.stat(path)) is None:
        raise Unreadable(f"listed but absent: {path} is missing")
    spans = _spans_found(files, path, stat)
    with files.open(path) as file:
        while len(spans) <= position:
            file.seek(offset := sum(spans[-1]) + _FOOTER.size if spans else 0)
            header, start = file.read(_HEADER.size), offset + _HEADER.size
            length, checksum = _HEADER.unpack(header.ljust(_HEADER.size))
            if start <= stat[0] and checksum != _checksum(header[:8]):
                raise Unreadable(f"{path} is damaged at record {len(spans)}, so that no later record can be found")
            if start + length + _FOOTER.size > stat[0]:
                raise Unreadable(f"{path} is truncated after {len(spans):,} of its records")
            spans.append((start, length))
    if spans[position][1] > MAX_RECORD_BYTES:
        raise Unreadable(f"record {position} of {path} is over the limit of {MAX_RECORD_BYTES:,} bytes")
    return spans[position]


@functools.lru_cache(maxsize=8)
def _spans_found(files: DatasetFiles, path: str, stat: object) -> list[tuple[int, int]]:
    """It grows as later records are asked for. With `stat`, a changed file starts anew."""
    return []


def _checksum(content: bytes) -> int:
    """CRC-32C, masked as the format prescribes."""
    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32


def parse_example(payload: bytes, name: str) -> dict[str, Sequence[Any]]:
    """Each key's flat list of bytes, floats or integers. The lists are views, converted only as they are read."""
    try:
        example = _example_class().FromString(payload)
    except message.DecodeError as error:
        raise Unreadable(f"{name} is not a tf.train.Example") from error
    return {
        entry.key: getattr(entry.value, kind).value
        for entry in example.features.feature
        if (kind := entry.value.WhichOneof("kind"))
    }


@functools.cache
def _example_class() -> Any:
    """`tf.train.Example`, described here so that TensorFlow need not be installed."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    kinds = {"Bytes": _Field.TYPE_BYTES, "Floats": _Field.TYPE_FLOAT, "Integers": _Field.TYPE_INT64}
    for number, (kind, value_type) in enumerate(kinds.items(), start=1):
        file.message_type.add(name=kind).field.add(name="value", number=1, type=value_type, label=_Field.LABEL_REPEATED)
        feature.field.add(name=kind.lower(), number=number, type_name=kind, oneof_index=0)
    # On the wire, a map is a list of entries.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, type_name="Entry", label=_Field.LABEL_REPEATED)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()  # our own, so that nothing clashes where TensorFlow is imported too
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
