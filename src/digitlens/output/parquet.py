"""The writer of Parquet: a row for each number, table cell or form value, in typed columns."""

from collections.abc import Iterable
from itertools import batched, chain
from typing import BinaryIO

from digitlens.document import Box, Failure, Page
from digitlens.errors import MissingExtraError
from digitlens.output.rows import Field, Layout, format_field, generate_rows, generate_value_rows
from digitlens.output.streams import encode_text

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise MissingExtraError("the parquet format", "dataframe") from error

_ROW_GROUP_SIZE = 50_000
# Other columns hold strings.
_COLUMN_TYPES = {
    **dict.fromkeys(("page", "line", "table", "row", "column", "row_span", "column_span", *Box._fields), pa.int32()),
    **dict.fromkeys(("confidence", "value"), pa.float64()),
    **dict.fromkeys(("doubtful", "is_header"), pa.bool_()),
}


def write_parquet(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    rows = chain.from_iterable(generate_value_rows(results) if layout == "form" else generate_rows(results, layout))
    column_types = _COLUMN_TYPES | ({"table": pa.string()} if layout == "form" else {})  # A form names its tables.
    schema = pa.schema([(name, column_types.get(str(name), pa.string())) for name in next(rows)])
    with pq.ParquetWriter(file, schema) as writer:
        for row_group in batched(rows, _ROW_GROUP_SIZE, strict=False):
            arrays = list(map(_build_array, zip(*row_group, strict=True), schema.types, strict=True))
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _build_array(fields: Iterable[Field], column_type: pa.DataType) -> pa.Array:
    if column_type == pa.string():
        return pa.array([None if field is None else encode_text(format_field(field)) for field in fields], column_type)
    if column_type == pa.float64():
        return pa.array([None if field is None else float(format_field(field)) for field in fields], column_type)
    return pa.array(fields, column_type)
