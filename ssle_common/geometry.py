"""Projection, defined once for the tracker, the simulator and the depth stage.

Coordinates travel as separate x, y and z, and the functions use only operators. So floats, NumPy
arrays and torch tensors of any shape all work. Frames and units: docs/conventions.md.
"""

import cmath
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from ssle_common.distortion import MAX_RAY, XY, Values, distort, undistort
from ssle_common.lens import Lens
from ssle_common.rig import Projector, Rig

XYZ = tuple[Values, Values, Values]

NOTCH_UP_RAD = -math.pi / 2
"""The notch angle at which the raw image has the axes of the scope's optical frame."""
RECTIFIED_SIZE_PX = 512
DEPTH_SIZE_PX = 256


def rotate(x: Values, y: Values, angle_rad: float) -> XY:
    """Turn x toward y."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return cos * x - sin * y, sin * x + cos * y


def field_to_ray(lens: Lens, x_radii: Values, y_radii: Values) -> XY:
    """A point of the 2-D lens frame to its ray in the 3-D lens frame."""
    (ox, oy), focal = lens.principal_point_radii, lens.focal_length_radii
    x, y = (x_radii - ox) / focal, (y_radii - oy) / focal
    beyond = _beyond(lens, x, y, lens.rim_distance)
    x, y = lens.distortion.undistort(x / beyond, y / beyond)
    return x * beyond, y * beyond


def ray_to_field(lens: Lens, x: Values, y: Values) -> XY:
    """The inverse of `field_to_ray`."""
    (ox, oy), focal = lens.principal_point_radii, lens.focal_length_radii
    beyond = _beyond(lens, x, y, field_extent(lens))
    dx, dy = lens.distortion.distort(x / beyond, y / beyond)
    return ox + focal * beyond * dx, oy + focal * beyond * dy


def _beyond(lens: Lens, x: Values, y: Values, limit: float) -> Values:
    """How many times `limit` a point is off the axis, and at least 1.

    Past the rim a fitted polynomial may fold back into the field, so it goes on as a straight line.
    """
    if lens.division_xi is not None:
        return 1.0
    times = (x * x + y * y) ** 0.5 / limit
    return (times + 1 + abs(times - 1)) / 2


@lru_cache(maxsize=16)
def field_extent(lens: Lens) -> float:
    """The tangent of the widest angle between the optical axis and the boundary."""
    return lens.distortion.ray_at(lens.rim_distance) or MAX_RAY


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
class Ellipse:
    """In a raw image: the complex point `z` of the unit circle lies at `C + r (z + s conj(z))`."""

    center_px: tuple[float, float]
    radius_px: float
    """The mean of the two half-axes."""
    stretch: complex = 0j
    """`s`. The half-axes are `r (1 ± |s|)`, and the longer lies at half the angle of `s`."""

    def to_pixel(self, x: Values, y: Values) -> XY:
        (cx, cy), r, s = self.center_px, self.radius_px, self.radius_px * self.stretch
        return cx + (r + s.real) * x + s.imag * y, cy + s.imag * x + (r - s.real) * y

    def from_pixel(self, x_px: Values, y_px: Values) -> XY:
        (cx, cy), s = self.center_px, self.stretch
        inverse = Ellipse((0, 0), 1 / (self.radius_px * (1 - abs(s) ** 2)), -s)
        return inverse.to_pixel(x_px - cx, y_px - cy)

    def stretched(self, stretch: complex) -> "Ellipse":
        """Where this one's map takes an ellipse of radius 1 and that stretch."""
        gain = 1 + self.stretch.conjugate() * stretch
        return Ellipse(self.center_px, self.radius_px * abs(gain), (self.stretch + stretch) / gain)

    def stretch_to(self, stretch: complex) -> complex:
        """The argument of `stretched` that results in this stretch."""
        return (stretch - self.stretch) / (1 - self.stretch.conjugate() * stretch)

    def distance_px(self, other: "Ellipse") -> float:
        """At most this far apart anywhere."""
        shape_px = abs(self.radius_px * self.stretch - other.radius_px * other.stretch)
        size_px = abs(self.radius_px - other.radius_px)
        return math.dist(self.center_px, other.center_px) + size_px + shape_px


@dataclass(frozen=True)
class ScopePose:
    """Where the lens frame lies in a raw image."""

    boundary: Ellipse
    """The frame's unit circle, which only pixels that are not square stretch."""
    notch_angle_rad: float

    @classmethod
    def from_outline(cls, outline: Ellipse, angle_rad: float, pixel_stretch: float) -> Self:
        """The inverse of `outline`. The notch lies at `angle_rad` of the outline's unit circle."""
        stop = Ellipse((0, 0), 1, pixel_stretch).stretch_to(outline.stretch)
        gain = 1 + pixel_stretch * stop
        boundary = Ellipse(outline.center_px, outline.radius_px / abs(gain), pixel_stretch)
        return cls(boundary, angle_rad + cmath.phase(gain))

    @property
    def roll_rad(self) -> float:
        """The scope's turn against the head: 0 with the notch up, clockwise in the image, ±π."""
        return math.remainder(self.notch_angle_rad - NOTCH_UP_RAD, math.tau)

    def field_to_pixel(self, x_radii: Values, y_radii: Values) -> XY:
        return self.boundary.to_pixel(*rotate(x_radii, y_radii, self.notch_angle_rad))

    def pixel_to_field(self, x_px: Values, y_px: Values) -> XY:
        return rotate(*self.boundary.from_pixel(x_px, y_px), -self.notch_angle_rad)

    def outline(self, stop_stretch: complex) -> Ellipse:
        """Where the edge of a field stop of this shape lies."""
        turn = cmath.rect(1, 2 * self.notch_angle_rad)
        return self.boundary.stretched(stop_stretch * turn)

    def turned(self, q_radii: tuple[float, float] | None, angle_rad: float) -> "ScopePose":
        """The pose after the scope turns: boundary, notch and principal point all orbit Q."""
        qx, qy = rotate(*q_radii, self.notch_angle_rad) if q_radii else (0, 0)
        dx, dy = rotate(qx, qy, angle_rad)
        center_px = self.boundary.to_pixel(qx - dx, qy - dy)
        boundary = Ellipse(center_px, self.boundary.radius_px, self.boundary.stretch)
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

    def lens_pixels(self, x: np.ndarray, y: np.ndarray) -> XY:
        """The inverse of `lens_rays`, as float32 for `cv2.remap`."""
        x, y = (v * self.focal_px + (self.size_px - 1) / 2 for v in rotate(x, y, NOTCH_UP_RAD))
        return x.astype(np.float32), y.astype(np.float32)


def in_field(lens: Lens, size_px: int, radii: float = 1.0) -> np.ndarray:
    """Which pixels of `Pinhole.covering` lie within this share of the boundary's radius."""
    return np.hypot(*ray_to_field(lens, *Pinhole.covering(lens, size_px).lens_rays())) < radii
