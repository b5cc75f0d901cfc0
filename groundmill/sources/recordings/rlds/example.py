"""The `tf.train.Example` message, described here so that TensorFlow need not be installed."""

import functools
from collections.abc import Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from groundmill.errors import Unreadable

_Field = descriptor_pb2.FieldDescriptorProto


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
