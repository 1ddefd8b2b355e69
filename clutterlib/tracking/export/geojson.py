"""GeoJSON (RFC 7946): a feature for each contact, on a line of its own."""

from typing import BinaryIO

import pyarrow as pa
from pydantic_core import to_json

from clutterlib.tracking.export.shapes import with_shapes
from clutterlib.tracking.finished_scan import FinishedScan

NEEDS_POSITION = True
DECIMALS = 7  # of a degree: 1 cm
_START = b'{"type":"FeatureCollection","generator":"clutterlib","features":['


def write(scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
    file.write(_START)
    separator = b"\n"
    for batch, shapes in with_shapes(scan, contacts):
        for properties, shape in zip(batch.to_pylist(), shapes, strict=True):
            vertices = shape.vertices.round(DECIMALS).tolist()
            geometry = {"type": shape.kind, "coordinates": vertices[0] if shape.kind == "Point" else vertices}
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(separator + to_json(feature, inf_nan_mode="null"))
            separator = b",\n"
    file.write(b"\n]}\n")


def wrote(file: BinaryIO) -> bool:
    return file.read(len(_START)) == _START
