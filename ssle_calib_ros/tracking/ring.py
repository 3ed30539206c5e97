"""The ring image: the frame unrolled around an ellipse, so that the boundary is straight."""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np

from ssle_common.geometry import Ellipse

EDGE_MARGIN_PX = 2
"""Many cameras leave a dark line or two along the sensor's edge."""


@cache
def directions(sectors: int, rays_per_sector: int = 1) -> np.ndarray:
    """Complex unit vectors, `(rays_per_sector, sectors)`. Sector 0 is centred on angle 0."""
    within = (np.arange(rays_per_sector) - (rays_per_sector - 1) / 2) / rays_per_sector
    angles = (within[:, None] + np.arange(sectors)) * math.tau / sectors
    return np.exp(1j * angles).astype(np.complex64)


def ring_points(ellipse: Ellipse, offsets_px: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """float32 `(offsets, rays, 2)`: the pixels at these offsets outward along complex rays."""
    # One matrix product is several times faster than broadcasting.
    lines = np.empty((2, rays.size), np.complex64)
    lines[0] = (rays + ellipse.stretch * rays.conj()).ravel()
    lines[1] = complex(*ellipse.center_px)
    radii = np.ones((len(offsets_px), 2), np.float32)
    radii[:, 0] = ellipse.radius_px + offsets_px
    return (radii @ lines.view(np.float32)).reshape(len(radii), -1, 2)


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear, at float32 `(rows, columns, 2)` points."""
    no_map: Any = None
    return cv2.remap(image, points, no_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def on_sensor(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which of the `ring_points` lie in an image of this shape."""
    bottom, right = (side - 1 - EDGE_MARGIN_PX for side in shape)
    return cv2.inRange(points, (EDGE_MARGIN_PX, EDGE_MARGIN_PX), (right, bottom)) > 0


def blurred_step(distance: np.ndarray) -> np.ndarray:
    """The normal distribution function, to within 0.0004: a unit step under a unit blur."""
    return 0.5 + 0.5 * np.tanh(0.7978846 * (distance + 0.044715 * distance * distance * distance))


def median(values: np.ndarray) -> float:
    """`np.median` takes ten times as long on arrays this small."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(values) // 2])
