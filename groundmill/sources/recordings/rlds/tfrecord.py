"""TFRecord shards. A record is its length, a checksum of that, the payload, and a checksum of the payload."""

import functools
import struct
from collections.abc import Sequence
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles

MAX_RECORD_BYTES = 2**31  # no protocol buffer can be larger
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_Field = descriptor_pb2.FieldDescriptorProto


def read_record(files: DatasetFiles, path: str, position: int) -> bytes:
    """The payload of the shard's record at this position, counted from 0."""
    if (stat := files.stat(path)) is None:
        raise Unreadable(f"listed but absent: {path} is missing")
    spans, why_no_more = _payload_spans(files, path, stat)
    if position >= len(spans):
        raise Unreadable(f"{path} {why_no_more}")
    start, length = spans[position]
    if length > MAX_RECORD_BYTES:
        raise Unreadable(f"record {position} of {path} is over the limit of {MAX_RECORD_BYTES:,} bytes")
    with files.open(path) as file:
        file.seek(start)
        payload, footer = file.read(length), file.read(_FOOTER.size)
    if footer != _FOOTER.pack(_checksum(payload)):
        raise Unreadable(f"record {position} of {path} is damaged: its checksum is wrong")
    return payload


@functools.lru_cache(maxsize=8)
def _payload_spans(files: DatasetFiles, path: str, stat: tuple[int, int]) -> tuple[list[tuple[int, int]], str]:
    """Where each whole record's payload starts, and its length. A shard has no index, so this seeks through it."""
    spans: list[tuple[int, int]] = []
    offset, size = 0, stat[0]
    with files.open(path) as file:
        while offset + _HEADER.size <= size:
            file.seek(offset)
            header = file.read(_HEADER.size)
            length, checksum = _HEADER.unpack(header)
            if checksum != _checksum(header[:8]):
                return spans, f"is damaged at record {len(spans)}, so that no later record can be found"
            start = offset + _HEADER.size
            offset = start + length + _FOOTER.size
            if offset <= size:
                spans.append((start, length))
    return spans, f"is truncated after {len(spans):,} of its records"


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
