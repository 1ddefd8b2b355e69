"""GeoParquet 1.1: the columns of `contacts.parquet`, and each contact's shape as well-known binary (WKB)."""

import json
import struct
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib.tracking.export.shapes import Shape, with_shapes
from clutterlib.tracking.finished_scan import FinishedScan

NEEDS_POSITION = True
_GEOMETRY = pa.field("geometry", pa.binary())
_LITTLE_ENDIAN = 1
_WKB_POINT = 1
_WKB_LINE_STRING = 2


def write(scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
    kinds = set[str]()
    # With Arrow's own copy of the schema in the file, its readers would not see metadata that is added last.
    with pq.ParquetWriter(file, contacts.schema.append(_GEOMETRY), compression="zstd", store_schema=False) as writer:
        for batch, shapes in with_shapes(scan, contacts):
            writer.write_table(batch.append_column(_GEOMETRY, pa.array(map(_wkb, shapes), _GEOMETRY.type)))
            kinds |= {shape.kind for shape in shapes}
        # With no `crs`, coordinates are longitude and latitude in WGS 84.
        column = {"encoding": "WKB", "geometry_types": sorted(kinds)}
        geo = {"version": "1.1.0", "primary_column": _GEOMETRY.name, "columns": {_GEOMETRY.name: column}}
        writer.add_key_value_metadata({"geo": json.dumps(geo), "generator": "clutterlib"})


def wrote(file: BinaryIO) -> bool:
    with suppress(pa.ArrowException, OSError):
        return bool((pq.read_metadata(file).metadata or {}).get(b"generator") == b"clutterlib")
    return False


def _wkb(shape: Shape) -> bytes:
    if shape.kind == "Point":
        header = struct.pack("<BI", _LITTLE_ENDIAN, _WKB_POINT)
    else:
        header = struct.pack("<BII", _LITTLE_ENDIAN, _WKB_LINE_STRING, len(shape.vertices))
    return header + shape.vertices.astype("<f8").tobytes()
