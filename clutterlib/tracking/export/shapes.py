"""Each contact's shape on a map: a line if it moves, and else a point."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.tracking.finished_scan import FinishedScan

BATCH_CONTACTS = 4096


class Shape(NamedTuple):
    vertices: np.ndarray  # (vertices, 2): longitude and latitude, in degrees

    @property
    def kind(self) -> str:
        return "Point" if len(self.vertices) == 1 else "LineString"


def with_shapes(scan: FinishedScan, contacts: pa.Table) -> Iterator[tuple[pa.Table, list[Shape]]]:
    """The contacts, a batch at a time, with a shape for each. They come in the order of their numbers."""
    lines = _lines(scan, contacts.filter(pc.equal(contacts["motion"], "moving")))
    line_contact, line = next(lines, (None, None))
    for first in range(0, len(contacts), BATCH_CONTACTS):
        batch = contacts.slice(first, BATCH_CONTACTS)
        shapes = []
        for contact, point in zip(batch["contact"].to_pylist(), _positions(batch), strict=True):
            if line is not None and line_contact == contact:
                shapes.append(Shape(line))
                line_contact, line = next(lines, (None, None))
            else:
                shapes.append(Shape(point[None]))
        yield batch, shapes


def _lines(scan: FinishedScan, contacts: pa.Table) -> Iterator[tuple[int, np.ndarray]]:
    """The vertices of each contact whose track has two different positions."""
    for contact, parts in groupby(_parts_of_tracks(scan, contacts), key=itemgetter(0)):
        vertices = np.concatenate([part for _, part in parts])
        if (vertices != vertices[0]).any():
            # A line that crosses the antimeridian goes on past ±180°, or a map would draw it round the world.
            vertices[:, 0] += 360 * np.rint((vertices[0, 0] - vertices[:, 0]) / 360)
            yield contact, vertices


def _parts_of_tracks(scan: FinishedScan, contacts: pa.Table) -> Iterator[tuple[int, np.ndarray]]:
    for piece in scan.tracks(["longitude", "latitude"], of=contacts):
        placed = piece.filter(pc.is_finite(piece["latitude"]))
        numbers, starts = np.unique(placed["contact"].to_numpy(), return_index=True)
        yield from zip(numbers.tolist(), np.split(_positions(placed), starts)[1:], strict=True)


def _positions(table: pa.Table) -> np.ndarray:
    return np.column_stack([table["longitude"].to_numpy(), table["latitude"].to_numpy()])
