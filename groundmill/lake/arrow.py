"""Records to Arrow tables and back. A record's type annotations declare its schema."""

import dataclasses
import functools
import types
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
from pydantic import TypeAdapter

Record = TypeVar("Record")

_ROWS_AT_ONCE = 256
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.large_binary()}


def _arrow_type(annotation: Any) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):  # always `X | None`, and Arrow columns are nullable anyway
        return _arrow_type(arguments[0])
    if origin is Literal:
        return pa.string()
    if origin in (tuple, list):
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(_arrow_type(arguments[0]), _arrow_type(arguments[1]))
    if dataclasses.is_dataclass(annotation):
        return pa.struct(schema_of(annotation))  # type: ignore[arg-type]
    return _SCALARS[annotation]


@functools.cache
def schema_of(record_type: Any) -> pa.Schema:
    return pa.schema([(name, _arrow_type(annotation)) for name, annotation in get_type_hints(record_type).items()])


@functools.cache
def _adapter(record_type: Any) -> TypeAdapter:
    return TypeAdapter(list[record_type])


def to_rows(records: Sequence[Any], record_type: Any) -> list[dict[str, Any]]:
    return _adapter(record_type).dump_python(list(records))


def to_table(records: Sequence[Any], record_type: Any) -> pa.Table:
    rows = pa.array(to_rows(records, record_type), pa.struct(schema_of(record_type)))
    return pa.Table.from_struct_array(rows) if records else schema_of(record_type).empty_table()


def packed(table: pa.Table) -> bytes:
    """For another process, which knows the schema. It has rows."""
    (batch,) = table.combine_chunks().to_batches()
    return batch.serialize().to_pybytes()


def unpacked(parts: Iterable[bytes], record_type: Any) -> list[pa.RecordBatch]:
    return [pa.ipc.read_record_batch(pa.py_buffer(part), schema_of(record_type)) for part in parts]


def from_rows(rows: Sequence[dict[str, Any]], record_type: type[Record]) -> list[Record]:
    """A column that an older shard lacks reads as null, and so takes the field's default."""
    fields = dataclasses.fields(record_type)  # type: ignore[arg-type]
    defaulted = {field.name for field in fields if field.default is not dataclasses.MISSING}
    present = [{key: value for key, value in row.items() if value is not None or key not in defaulted} for row in rows]
    return _adapter(record_type).validate_python(present)  # type: ignore[arg-type]


def from_table(table: pa.Table, record_type: type[Record]) -> list[Record]:
    """A few rows at a time, since on their way they take several times a record's memory."""
    slices = (table.slice(start, _ROWS_AT_ONCE) for start in range(0, len(table), _ROWS_AT_ONCE))
    return [each for rows in slices for each in from_rows(rows.to_pylist(maps_as_pydicts="strict"), record_type)]
