"""Projection, defined once for the tracker, the simulator and the depth stage.

Coordinates travel as separate x, y and z, and the functions use only operators. So floats, NumPy
arrays and torch tensors of any shape all work. Frames and units: docs/conventions.md.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from ssle_common.rig import Lens, Notch, Projector, Rig

Values = Any  # A float, an ndarray or a tensor.
XY = tuple[Values, Values]
XYZ = tuple[Values, Values, Values]

NOTCH_UP_RAD = -math.pi / 2
"""The notch angle at which the raw image has the axes of the scope's optical frame."""
RECTIFIED_SIZE_PX = 512
DEPTH_SIZE_PX = 256


def rotate(x: Values, y: Values, angle_rad: float) -> XY:
    """Turn x toward y."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return cos * x - sin * y, sin * x + cos * y


def undistort(x: Values, y: Values, xi: float) -> XY:
    """Distorted, normalised coordinates to the ray `(x, y, 1)`, by the division model."""
    scale = 1 / (1 + xi * (x * x + y * y))
    return x * scale, y * scale


def distort(x: Values, y: Values, xi: float) -> XY:
    """The inverse of `undistort`. Finite even for rays that a positive `xi` cannot image."""
    scale = 2 / (1 + abs(1 - 4 * xi * (x * x + y * y)) ** 0.5)
    return x * scale, y * scale


def field_to_ray(lens: Lens, x_radii: Values, y_radii: Values) -> XY:
    """A point of the 2-D lens frame to its ray in the 3-D lens frame."""
    (ox, oy), focal = lens.principal_point_radii, lens.focal_length_radii
    return undistort((x_radii - ox) / focal, (y_radii - oy) / focal, lens.division_xi)


def ray_to_field(lens: Lens, x: Values, y: Values) -> XY:
    """The inverse of `field_to_ray`."""
    (ox, oy), focal = lens.principal_point_radii, lens.focal_length_radii
    dx, dy = distort(x, y, lens.division_xi)
    return ox + focal * dx, oy + focal * dy


def field_extent(lens: Lens) -> float:
    """The tangent of the widest angle between the optical axis and the boundary."""
    return undistort(lens.rim_distance, 0.0, lens.division_xi)[0]


def point_to_mask(projector: Projector, point_m: XYZ) -> XY:
    """The mask coordinates that light a point of the 3-D lens frame."""
    x, y, z = (p - t for p, t in zip(point_m, projector.position_m, strict=True))
    px, py, pz = (a * x + b * y + c * z for a, b, c in _R_lens_projector(projector).T.tolist())
    return distort(px / pz, py / pz, projector.division_xi)


def mask_to_ray(projector: Projector, mask: XY, depth_m: Values) -> XY:
    """The camera's ray to the point at `depth_m` that these mask coordinates light."""
    x, y = undistort(*mask, projector.division_xi)
    dx, dy, dz = (a * x + b * y + c for a, b, c in _R_lens_projector(projector).tolist())
    tx, ty, tz = projector.position_m
    along = (depth_m - tz) / dz
    return (tx + along * dx) / depth_m, (ty + along * dy) / depth_m


def stripe_coordinate(rig: Rig, mask_y: Values) -> Values:
    """Position across the stripes in periods: the first half of each period is bright."""
    return mask_y / rig.mask.period + rig.mask.phase_periods


def _R_lens_projector(projector: Projector) -> np.ndarray:
    return cv2.Rodrigues(np.radians(projector.rotation_vector_deg))[0]


@dataclass(frozen=True)
class Circle:
    """The field stop's boundary in a raw image."""

    center_px: tuple[float, float]
    radius_px: float

    def distance_px(self, other: "Circle") -> float:
        """The widest gap between the two."""
        return math.dist(self.center_px, other.center_px) + abs(self.radius_px - other.radius_px)


@dataclass(frozen=True)
class ScopePose:
    """Where the lens frame lies in a raw image."""

    boundary: Circle
    notch_angle_rad: float

    @property
    def roll_rad(self) -> float:
        """The scope's turn against the head: 0 with the notch up, clockwise in the image, ±π."""
        return math.remainder(self.notch_angle_rad - NOTCH_UP_RAD, math.tau)

    def field_to_pixel(self, x_radii: Values, y_radii: Values) -> XY:
        (cx, cy), radius = self.boundary.center_px, self.boundary.radius_px
        x, y = rotate(x_radii, y_radii, self.notch_angle_rad)
        return cx + radius * x, cy + radius * y

    def pixel_to_field(self, x_px: Values, y_px: Values) -> XY:
        (cx, cy), radius = self.boundary.center_px, self.boundary.radius_px
        return rotate((x_px - cx) / radius, (y_px - cy) / radius, -self.notch_angle_rad)

    def turned(self, lens: Lens, angle_rad: float) -> "ScopePose":
        """The pose after the scope turns: boundary, notch and principal point all orbit Q."""
        qx, qy = self.field_to_pixel(*lens.rotation_center_radii)
        cx, cy = self.boundary.center_px
        dx, dy = rotate(cx - qx, cy - qy, angle_rad)
        boundary = Circle((qx + dx, qy + dy), self.boundary.radius_px)
        return ScopePose(boundary, self.notch_angle_rad + angle_rad)


@dataclass(frozen=True)
class Pinhole:
    """A square, centred and undistorted camera in the scope's optical frame."""

    size_px: int
    focal_px: float

    @classmethod
    def covering(cls, lens: Lens, size_px: int) -> Self:
        """The camera that just sees the whole field of `lens`."""
        return cls(size_px, size_px / 2 / field_extent(lens))

    @property
    def K(self) -> np.ndarray:
        center = (self.size_px - 1) / 2
        return np.array([[self.focal_px, 0, center], [0, self.focal_px, center], [0, 0, 1]])

    def rays(self) -> XY:
        """Each pixel's ray in the scope's optical frame, as two `(size, size)` float32 arrays."""
        steps = ((np.arange(self.size_px) - self.K[0, 2]) / self.focal_px).astype(np.float32)
        x, y = np.meshgrid(steps, steps)
        return x, y

    def lens_rays(self) -> XY:
        """The same rays in the 3-D lens frame."""
        return rotate(*self.rays(), -NOTCH_UP_RAD)


def inside_notch(notch: Notch, x_radii: Values, y_radii: Values) -> Values:
    """Signed distance in radii to the notch's flanks, positive between them.

    The flanks run on into the field, so this describes the field stop only near the notch.
    """
    half_width_rad, tip = math.radians(notch.half_width_deg), 1 + notch.height_radii
    spread, rise = math.sin(half_width_rad), tip - math.cos(half_width_rad)
    return ((tip - x_radii) * spread - abs(y_radii) * rise) / math.hypot(spread, rise)
