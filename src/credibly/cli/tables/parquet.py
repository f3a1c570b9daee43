"""Reading and writing of Parquet files, with the metadata that pandas stores in them."""

import json
from collections.abc import Sequence

import numpy as np
import pandas.core.arrays.arrow.extension_types  # noqa: F401 Registers periods and intervals.
import pyarrow as pa
import pyarrow.parquet as pq

from credibly._core import InputError
from credibly.cli.tables.column import Column
from credibly.cli.tables.size_limit import check_expanded_size

RANGE_METADATA = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}


def read_parquet(data: bytes) -> list[Column]:
    """Return the columns, with those of a pandas index first."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A run-length encoded column is small until it is decoded, to a byte or more per value.
        size = sum(max(g.total_byte_size, g.num_rows * g.num_columns) for g in groups)
        check_expanded_size(size, len(data))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is corrupt ({error}). Export it again.") from None
    metadata = table.schema.pandas_metadata or {}
    entries = {entry.get("field_name"): entry for entry in metadata.get("columns", ())}
    indexes = metadata.get("index_columns", [])
    row_numbers = np.arange(1, len(table) + 1)
    # pandas stores an evenly spaced index as a range, which is stale if another tool dropped rows.
    columns = [
        Column(
            str(index["name"]),
            pa.array(values),
            row_numbers,
            is_index=True,
            pandas_metadata=RANGE_METADATA,
        )
        for index in indexes
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names)
        if len(values := np.arange(index["start"], index["stop"], index["step"])) == len(table)
    ]
    for name, values in zip(table.column_names, table.columns, strict=True):
        is_unnamed = name in indexes and name.startswith("__index_level_")
        columns.append(
            Column(
                "" if is_unnamed else name,
                values.combine_chunks(),
                row_numbers,
                is_index=name in indexes,
                pandas_metadata=entries.get(name),
            )
        )
    return sorted(columns, key=lambda column: not column.is_index)


def encode_parquet(columns: Sequence[Column]) -> bytes:
    """Return a file from which pandas restores the input's dtypes, and its index."""
    names, entries, indexes = [], [], []
    for column in columns:
        name = column.name
        if entry := column.pandas_metadata:
            if column.is_index:
                indexes.append(name := name or entry["field_name"])
            entries.append({**entry, "field_name": name, "name": column.name or None})
        names.append(name)
    metadata = {"pandas": json.dumps({"index_columns": indexes, "columns": entries})}
    table = pa.table([column.values for column in columns], names, metadata=metadata)
    pq.write_table(table, buffer := pa.BufferOutputStream())
    return bytes(buffer.getvalue())
