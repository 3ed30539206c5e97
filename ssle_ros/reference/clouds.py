"""The Zivid's point clouds, from its exported files, and as the image that it saw."""

import math
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from ssle_common.errors import InputError

CLOUD_SUFFIXES = {".ply", ".pcd"}
MAX_CLOUD_BYTES, MAX_CLOUD_POINTS = 2**30, 30_000_000
"""A Zivid gives up to 8 million points."""
HEADER_BYTES, MAX_POINT_VALUES = 2**16, 4096
MIN_POINTS = 1000
MAX_METRES = 10.0
"""A Zivid sees from 0.2 to 5 m, so a median depth above this number is in millimetres."""
MAX_GRID_CELLS = 4096


@dataclass(frozen=True)
class Cloud:
    """In the Zivid's optical frame, with no invalid points."""

    points_m: np.ndarray
    """float32 `(n, 3)`."""
    colors: np.ndarray
    """uint8 `(n, 3)`, RGB."""
    source_unit: str

    @classmethod
    def of(cls, points: np.ndarray, colors: np.ndarray) -> Self:
        """From points in metres or millimetres, of which some may be NaN or 0."""
        x, y, z = points.T
        valid = np.isfinite(points).all(1) & (z > np.hypot(x, y) / 2)
        points = points[valid].astype(np.float32)
        if len(points) and np.median(points[::16, 2]) > MAX_METRES:
            return cls(points / 1000, colors[valid], "millimetres")
        return cls(points, colors[valid], "metres")

    @cached_property
    def rays(self) -> np.ndarray:
        """`(2, n)`."""
        return self.points_m.T[:2] / self.points_m[:, 2]


class Grid:
    """Cells over some rays, sized to their usual spacing. Unordered clouds need no other grid."""

    def __init__(self, rays: np.ndarray, spacings_per_cell: float) -> None:
        self.origin, span = rays.min(1), np.ptp(rays, axis=1)
        self.pitch = max(float(span.max()), 1e-3) / math.sqrt(rays.shape[1] / 100)
        self.shape = self._shape(span)
        counts = np.bincount(self.cells(rays))
        self.pitch *= spacings_per_cell / math.sqrt(np.median(counts[counts > 0]))
        self.pitch = max(self.pitch, float(span.max()) / MAX_GRID_CELLS)
        self.shape = self._shape(span)

    def _shape(self, span: np.ndarray) -> tuple[int, int]:
        return int(span[1] / self.pitch) + 2, int(span[0] / self.pitch) + 2

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Rays are `(2, ...)`, and so is the result."""
        return ((rays.T - self.origin) / self.pitch).T

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.T * self.pitch + self.origin).T

    def cells(self, rays: np.ndarray) -> np.ndarray:
        """Flat indices. Rays beyond the grid get those of its border."""
        x, y = np.rint(self.pixels(rays)).astype(np.intp)
        return np.ravel_multi_index((y, x), self.shape, "clip")

    def largest(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of inverse depths, this is the z-buffer. An empty cell has 0."""
        image = np.zeros(self.shape, np.float32)
        np.maximum.at(image.reshape(-1), cells, values.astype(np.float32))
        return image

    def smooth_sum(self, cells: np.ndarray, values: np.ndarray, sigma_cells: float) -> np.ndarray:
        sums = np.bincount(cells, values, math.prod(self.shape)).reshape(self.shape)
        return cv2.GaussianBlur(sums, (0, 0), sigma_cells, borderType=cv2.BORDER_CONSTANT)


def read_cloud(path: Path) -> Cloud:
    """A PLY or PCD file, ordered or not. Raises `InputError`."""
    try:
        if path.stat().st_size > MAX_CLOUD_BYTES:
            raise InputError(f"over the limit of {MAX_CLOUD_BYTES // 2**20} MiB for a cloud")
        with path.open("rb") as file:
            stated = re.findall(rb"(?m)^(?:element \w+|POINTS) +(\d+)", file.read(HEADER_BYTES))
        if any(int(count) > MAX_CLOUD_POINTS for count in stated):
            raise InputError(f"over the limit of {MAX_CLOUD_POINTS // 10**6} million points")
        points, colors = (_read_pcd if path.suffix.lower() == ".pcd" else _read_ply)(path)
        if colors is None:
            colors = np.zeros_like(points, np.uint8)
        return Cloud.of(points, colors)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # The parsers' errors share no narrower base.
        raise InputError(f"{path}: not a whole PLY or PCD file of points") from error


def _read_ply(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        content = load_ply(file, skip_materials=True)
    if len(content["vertices"]) != content["metadata"]["_ply_raw"]["vertex"]["length"]:
        raise ValueError("cut off")
    colors = content.get("vertex_colors")
    return content["vertices"], None if colors is None else colors[:, :3].astype(np.uint8)


def _read_pcd(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        lines = file.read(HEADER_BYTES).decode("latin-1").splitlines()
    end = next(n for n, line in enumerate(lines, 1) if line.strip().startswith("DATA"))
    # The library names each value of a point, however many the header states.
    if sum(MetaData.parse_header(lines[:end]).count) > MAX_POINT_VALUES:
        raise InputError(f"over the limit of {MAX_POINT_VALUES} values for a point")
    with warnings.catch_warnings(action="ignore"):
        cloud = PointCloud.from_path(path)
    if cloud.pc_data.size != cloud.metadata.points:
        raise ValueError("cut off")
    points = np.stack([cloud.pc_data[axis].ravel() for axis in "xyz"], 1)
    for name in {"rgb", "rgba"}.intersection(cloud.fields):
        return points, cloud.pc_data[name].flatten().view(np.uint8).reshape(len(points), 4)[
            :, 2::-1
        ]
    return points, None
