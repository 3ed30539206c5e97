"""A Kalman filter over the scope's angle and the boundary's centre and radius."""

import cmath
import math
from dataclasses import dataclass

from ssle_common.geometry import Ellipse

GATE = 3.5
"""Standard deviations. A larger surprise is real motion, and is followed at once."""
MAX_LAG_PX = 0.3
"""The same, for a frame whose own fit is loose."""
ACCELERATION_PX = 0.1
"""Per second to the 1.5: how freely the rates drift while all goes as predicted."""
DRIFT_GAIN = 0.3
"""How fast surprises that keep one sign are noticed."""
UNKNOWN_RATE_PX = 1e4


@dataclass
class _Axis:
    """One quantity and its rate, in pixels along the rim. Plain floats beat NumPy at this size."""

    value: float
    variance: float
    rate: float = 0.0
    covariance: float = 0.0
    rate_variance: float = UNKNOWN_RATE_PX**2
    drift: float = 0.0
    """The running mean of the surprises, in standard deviations."""

    def advance(self, dt_s: float) -> None:
        # Surprises of one sign mean that the rate is changing, so the filter lets it change faster.
        noise = ACCELERATION_PX**2 * (1 + (3 * self.drift) ** 6)
        self.value += self.rate * dt_s
        self.variance += dt_s * (
            2 * self.covariance + dt_s * (self.rate_variance + noise * dt_s / 3)
        )
        self.covariance += dt_s * (self.rate_variance + noise * dt_s / 2)
        self.rate_variance += noise * dt_s

    def correct(self, measured: float, stddev: float) -> None:
        surprise, noise = measured - self.value, stddev**2 + 1e-6
        spread = self.variance + noise
        if surprise**2 > GATE**2 * spread or abs(surprise) * noise > MAX_LAG_PX * spread:
            self.value, self.variance, self.covariance = measured, noise, 0.0
            self.rate_variance, self.drift = UNKNOWN_RATE_PX**2, 0.0
            return
        self.drift += DRIFT_GAIN * (surprise / math.sqrt(spread) - self.drift)
        self.value += self.variance / spread * surprise
        self.rate += self.covariance / spread * surprise
        self.rate_variance -= self.covariance**2 / spread
        self.variance, self.covariance = (
            v * noise / spread for v in (self.variance, self.covariance)
        )


class PoseFilter:
    """Call `advance` for each frame, and then correct it with whatever the frame shows."""

    def __init__(self, outline: Ellipse, stddev_px: float) -> None:
        self._stretch = outline.stretch
        self._axes = [_Axis(v, stddev_px**2) for v in (*outline.center_px, outline.radius_px)]
        self._arc: _Axis | None = None
        self._arc_radius_px = outline.radius_px
        self.q_radii = 0j
        """The centre of rotation, so that the boundary's orbit about it comes as no surprise."""

    @property
    def outline(self) -> Ellipse:
        x, y, radius = (axis.value for axis in self._axes)
        return Ellipse((x, y), radius, self._stretch)

    @property
    def stddev_px(self) -> float:
        """Of its least certain part. It is huge until two frames agree on the rates."""
        axes = [*self._axes, self._arc] if self._arc else self._axes
        return math.sqrt(max(axis.variance for axis in axes))

    @property
    def angle_rad(self) -> float | None:
        return self._arc.value / self._arc_radius_px % math.tau if self._arc else None

    def forget_angle(self) -> None:
        self._arc = None

    def advance(self, dt_s: float) -> None:
        for axis in self._axes:
            axis.advance(dt_s)
        if self._arc:
            before_rad = self._arc.value / self._arc_radius_px
            self._arc.advance(dt_s)
            self._orbit(before_rad, self._arc.value / self._arc_radius_px)

    def correct_angle(self, angle_rad: float, stddev_rad: float) -> None:
        scale = self._arc_radius_px
        if self._arc is None:
            self._arc = _Axis(angle_rad * scale, (stddev_rad * scale) ** 2)
            return
        before_rad = self._arc.value / scale
        unwrapped_rad = before_rad + math.remainder(angle_rad - before_rad, math.tau)
        self._arc.correct(unwrapped_rad * scale, stddev_rad * scale)
        self._orbit(before_rad, self._arc.value / scale)

    def correct_outline(self, outline: Ellipse, stddev_px: float) -> None:
        """After `correct_angle`, which moves the prediction."""
        self._stretch = outline.stretch
        for axis, value in zip(self._axes, (*outline.center_px, outline.radius_px), strict=True):
            axis.correct(value, stddev_px)

    def _orbit(self, before_rad: float, after_rad: float) -> None:
        x, y, radius = self._axes
        shift = radius.value * self.q_radii * (cmath.rect(1, before_rad) - cmath.rect(1, after_rad))
        x.value += shift.real
        y.value += shift.imag
