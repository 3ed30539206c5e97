"""The ring image: the frame unrolled around a circle, so that the boundary is straight."""

import math
from functools import cache

import cv2
import numpy as np

from ssle_common.geometry import Circle


@cache
def directions(sectors: int, rays_per_sector: int = 1) -> np.ndarray:
    """`(2, rays_per_sector * sectors)` unit vectors: every sector's first ray, then its second."""
    within = (np.arange(rays_per_sector) - (rays_per_sector - 1) / 2) / rays_per_sector
    angles = (within[:, None] + np.arange(sectors)).ravel() * math.tau / sectors
    return np.stack((np.cos(angles), np.sin(angles))).astype(np.float32)


def ring_image(
    image: np.ndarray, circle: Circle, offsets_px: np.ndarray, sectors: int, rays_per_sector: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample at these offsets outward from the circle, and average over each sector.

    Returns the levels, and whether each lies on the sensor, both `(offsets, sectors)`. Sector 0 is
    centred on angle 0.
    """
    radii = (circle.radius_px + offsets_px).astype(np.float32)[:, None]
    rays = directions(sectors, rays_per_sector)
    x, y = (radii * ray + np.float32(c) for ray, c in zip(rays, circle.center_px, strict=True))
    samples = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    levels = samples.reshape(len(radii), rays_per_sector, sectors).mean(1, dtype=np.float32)
    # Many cameras leave a dark line or two along the sensor's edge.
    (height, width), margin = image.shape, 2
    middle = slice(rays_per_sector // 2 * sectors, (rays_per_sector // 2 + 1) * sectors)
    x, y = x[:, middle], y[:, middle]
    return levels, (x > margin) & (x < width - 1 - margin) & (y > margin) & (
        y < height - 1 - margin
    )


def blurred_step(distance: np.ndarray) -> np.ndarray:
    """The normal distribution function, to within 0.0004: a unit step under a unit blur."""
    return 0.5 + 0.5 * np.tanh(0.7978846 * (distance + 0.044715 * distance * distance * distance))
