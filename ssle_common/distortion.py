"""The distortion models: between the ray `(x, y, 1)` and distorted, normalised coordinates.

As in `geometry`, floats, NumPy arrays and torch tensors all work.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

Values = Any  # A float, an ndarray or a tensor.
XY = tuple[Values, Values]

COEFFICIENTS = {
    "division": ("xi",),
    "brown": ("k1", "k2", "p1", "p2", "k3"),
    "rational": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "fisheye": ("k1", "k2", "k3", "k4"),
}
"""All but the first are OpenCV's models, in OpenCV's order."""
MAX_RAY = 16.0
"""The tangent of 86 degrees. A pinhole image of a wider field is of no use."""
NEWTON_STEPS = 12


def undistort(x: Values, y: Values, xi: float) -> XY:
    """Distorted, normalised coordinates to the ray, by the division model."""
    scale = 1 / (1 + xi * (x * x + y * y))
    return x * scale, y * scale


def distort(x: Values, y: Values, xi: float) -> XY:
    """The inverse of `undistort`. Finite even for rays that a positive `xi` cannot image."""
    scale = 2 / (1 + abs(1 - 4 * xi * (x * x + y * y)) ** 0.5)
    return x * scale, y * scale


@dataclass(frozen=True)
class Distortion:
    model: str
    """A key of `COEFFICIENTS`."""
    coefficients: tuple[float, ...]

    def distort(self, x: Values, y: Values) -> XY:
        if self.model == "division":
            return distort(x, y, *self.coefficients)
        squared = x * x + y * y
        if self.model == "fisheye":
            length = (squared + 1e-20) ** 0.5
            angle = length.atan() if hasattr(length, "atan") else np.arctan(length)
            scale = angle / length * _series(angle * angle, self.coefficients)
            return x * scale, y * scale
        k1, k2, p1, p2, k3, *divisor = self.coefficients
        scale = _series(squared, (k1, k2, k3)) / _series(squared, tuple(divisor))
        scale = scale + 2 * (p2 * x + p1 * y)
        return x * scale + p2 * squared, y * scale + p1 * squared

    def undistort(self, x: Values, y: Values) -> XY:
        """The inverse of `distort`, at distances for which `ray_at` has an answer."""
        if self.model == "division":
            return undistort(x, y, *self.coefficients)
        u, v, nudge = x, y, 1e-3
        for _ in range(NEWTON_STEPS):
            at = self.distort(u, v)
            (a, c), (b, d) = (
                ((moved[0] - at[0]) / nudge, (moved[1] - at[1]) / nudge)
                for moved in (self.distort(u + nudge, v), self.distort(u, v + nudge))
            )
            dx, dy, determinant = x - at[0], y - at[1], a * d - b * c
            u, v = u + (d * dx - b * dy) / determinant, v + (a * dy - c * dx) / determinant
        return u, v

    def ray_at(self, distance: float) -> float | None:
        """The longest ray at this distorted distance; None if the model folds over before it."""
        around = np.exp(1j * np.linspace(0, 2 * np.pi, 16, endpoint=False))
        rays = np.tan(np.linspace(0, np.arctan(MAX_RAY), 400))[:, None] * around
        with np.errstate(all="ignore"):
            reached = np.hypot(*self.distort(rays.real, rays.imag)).min(1)
            end = int(np.argmax(reached >= distance))
            if end == 0 or not (np.diff(reached[: end + 2]) > 0).all():
                return None
            x, y = self.undistort(distance * around.real, distance * around.imag)
        longest = float(np.hypot(x, y).max())
        return longest if longest <= 1.01 * abs(rays[end, 0]) else None


def _series(squared: Values, coefficients: tuple[float, ...]) -> Values:
    """1 + c1 s + c2 s² + …"""
    total = 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * squared
    return 1 + total
