"""The raw image's camera in the terms of OpenCV and ROS, for one turn of the scope."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ssle_common import geometry
from ssle_common.geometry import ScopePose
from ssle_common.lens import Lens


@dataclass(frozen=True)
class RawCamera:
    K: np.ndarray
    distortion_model: str
    """As `CameraInfo` names it."""
    D: np.ndarray


def raw_camera(lens: Lens, pose: ScopePose) -> RawCamera:
    """With the principal point, and any tangential distortion, where this turn has put them."""
    focal_px, stretch = (
        lens.focal_length_radii * pose.boundary.radius_px,
        pose.boundary.stretch.real,
    )
    x, y = pose.field_to_pixel(*lens.principal_point_radii)
    K = np.array([[focal_px * (1 + stretch), 0, x], [0, focal_px * (1 - stretch), y], [0, 0, 1]])
    model, D = lens.distortion.model, np.array(lens.distortion.coefficients)
    if model == "division":
        return RawCamera(K, "rational_polynomial", _as_rational(lens))
    if model == "fisheye":
        return RawCamera(K, "equidistant", D)
    # (p2, p1) is a direction in the image.
    D[3], D[2] = geometry.rotate(D[3], D[2], pose.notch_angle_rad)
    return RawCamera(K, "plumb_bob" if model == "brown" else "rational_polynomial", D)


@lru_cache(maxsize=4)
def _as_rational(lens: Lens) -> np.ndarray:
    """OpenCV's `(k1, k2, p1, p2, k3, k4, k5, k6)` for the lens's division model.

    The division model undistorts and OpenCV's distorts, so no coefficient carries over. The fit
    reaches past the boundary, since stock tools also map the corners of the image.
    """
    reach = geometry.field_extent(lens) * (2.0 if lens.distortion.coefficients[0] <= 0 else 1.05)
    ray = np.linspace(0, reach, 200)[1:]
    ratio = lens.distortion.distort(ray, 0.0)[0] / ray
    powers = ray[:, None] ** np.array((2, 4, 6))
    design = np.hstack((powers, -ratio[:, None] * powers))
    k1, k2, k3, k4, k5, k6 = np.linalg.lstsq(design, ratio - 1, rcond=1e-10)[0]
    return np.array((k1, k2, 0, 0, k3, k4, k5, k6))
