"""The real single-cell samples, which are not part of the project. CLUTTERLIB_SAMPLES names their folder."""

import os
import zipfile
from pathlib import Path

import numpy as np

PRF = 1000.0
TARGET = "ipix-30-cell07"
CLEAN_CLUTTER = ("ipix-30-cell14", "ipix-17-cell07", "ipix-hi")


def samples_folder(kind: str = "radar") -> Path | None:
    root = os.environ.get("CLUTTERLIB_SAMPLES")
    return Path(root) / kind if root else None


def load_sample(name: str) -> np.ndarray:
    """Complex (131072,), as recorded."""
    folder = samples_folder()
    if folder is None:
        raise SystemExit("Set CLUTTERLIB_SAMPLES to the folder that holds radar/. See docs/figures.md.")
    if name == "ipix-hi":
        with zipfile.ZipFile(folder / "ipix-hi.zip") as archive:
            parts = np.loadtxt(archive.open("hi.dat"))
    else:
        parts = np.load(folder / f"{name}-hh.npy").astype(float)
    return parts[:, 0] + 1j * parts[:, 1]


def as_cells(iq: np.ndarray, cells: int) -> np.ndarray:
    """Disjoint stretches of one cell, side by side: (cells, pulses)."""
    return iq[: len(iq) // cells * cells].reshape(cells, -1).copy()
