"""Parquet, and GeoParquet with points. A row's number stands in for its line."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats import geodata
from shopql.data.files.formats.record import Record, as_cell, nested_record

ROWS_PER_BATCH = 1000
"""So many rows become Python objects at once, which bounds the memory that a file takes."""


def read(path: Path, columns: Columns) -> Iterator[Record]:
    try:
        import pyarrow as arrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ShopqlError(
            'Parquet needs pyarrow. In a clone of shopql, run: pip install ".[parquet]"'
        ) from None

    def values_of(column: Any) -> Any:
        if column.type == arrow.float32():  # or 4.4 would be 4.400000095367432
            column = column.cast(arrow.string()).cast(arrow.float64())
        elif arrow.types.is_timestamp(column.type):  # Python has no nanoseconds
            column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
        return column.to_pylist(maps_as_pydicts="strict")

    try:
        with ParquetFile(path) as file:
            geometry, paths, lines = _geometry_column(file), columns.paths, count(1)
            for batch in file.iter_batches(ROWS_PER_BATCH):
                for values in zip(*map(values_of, batch.columns), strict=True):
                    row = dict(zip(batch.schema.names, values, strict=True))
                    place = geodata.columns_of_geometry(_as_geojson(row.pop(geometry, None)))
                    yield nested_record(next(lines), as_cell(row | place), None, paths)
    except (arrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise ShopqlError(f"The file cannot be read as Parquet: {error}") from None


def _geometry_column(file: Any) -> str | None:
    """Raises ShopqlError if the column is not in degrees."""
    if geo := (file.metadata.metadata or {}).get(b"geo"):
        about = msgspec.json.decode(geo)
        geodata.check_is_in_degrees(about["columns"][about["primary_column"]].get("crs"))
        return str(about["primary_column"])
    binary = (each.path for each in file.schema if each.logical_type.type != "STRING")
    return next((name for name in binary if name in ("geometry", "geom")), None)


def _as_geojson(geometry: Any) -> Any:
    """A point in well-known binary is its byte order, its type and then its coordinates."""
    match geometry:
        case {"x": x, "y": y}:
            pass
        case bytes() if len(geometry) >= 21:
            kind, x, y = struct.unpack_from("<Idd" if geometry[0] else ">Idd", geometry, 1)
            if kind not in (1, 1001, 2001, 3001):  # with a height, a measure or both
                return geometry
        case _:
            return geometry
    return {"type": "Point", "coordinates": [x, y]}
