"""The projector and its mask as one vector of unknowns, and the fit of that vector."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from ssle_common import geometry
from ssle_common.distortion import XY
from ssle_common.rig import Projector

# Position in metres, rotation vector in degrees, ξ, lit radius, period and phase.
_PRIOR_STDDEV = np.array((0.02, 0.02, 0.01, 10, 10, 30, 0.5, 1, 1, 100))
_LOWER = np.array((*[-np.inf] * 6, -1.0, 0.05, 0.005, -np.inf))
_UPPER = np.array((*[np.inf] * 6, 0.2, 2.0, 0.5, np.inf))


@dataclass(frozen=True)
class Model:
    vector: np.ndarray
    covariance: np.ndarray | None = None
    """For residuals of unit variance."""

    @classmethod
    def from_wave(cls, wave: complex, focal_radii: float) -> Self:
        """At the lens, lighting everything with these stripes, in periods per radius."""
        heading_deg = math.degrees(math.remainder(np.angle(wave) - math.pi / 2, math.pi))
        period = 1 / abs(wave) / focal_radii
        return cls(
            np.array((0, 0, 0, 0, 0, heading_deg, -0.15, _UPPER[7], period, 0)).clip(_LOWER, _UPPER)
        )

    @property
    def projector(self) -> Projector:
        x, y, z, a, b, c, xi, lit_radius = self.vector.clip(_LOWER, _UPPER)[:8].tolist()
        return Projector((x, y, z), (a, b, c), xi, lit_radius)

    @property
    def period(self) -> float:
        return float(self.vector[8])

    @property
    def phase_periods(self) -> float:
        return float(self.vector[9])

    def shifted(self, periods: float) -> "Model":
        return Model(np.r_[self.vector[:9], self.phase_periods + periods])

    def lit_to(self, radius: float) -> "Model":
        return Model(
            np.r_[self.vector[:7], min(radius, _UPPER[7]), self.vector[8:]], self.covariance
        )

    def mask(self, points_m: np.ndarray) -> XY:
        x, y, z = points_m
        return geometry.point_to_mask(self.projector, (x, y, z))

    def stripe(self, points_m: np.ndarray) -> np.ndarray:
        """As `geometry.stripe_coordinate`."""
        return self.mask(points_m)[1] / self.period + self.phase_periods

    def fit(self, residuals: Callable[["Model"], np.ndarray]) -> "Model":
        """`residuals` gives standard deviations. Weak priors hold what they leave free."""
        center = np.r_[np.zeros(5), self.vector[5:]]

        def with_priors(vector: np.ndarray) -> np.ndarray:
            return np.r_[residuals(Model(vector)), (vector - center) / _PRIOR_STDDEV]

        result = least_squares(
            with_priors,
            self.vector.clip(_LOWER + 1e-6, _UPPER - 1e-6),
            bounds=(_LOWER, _UPPER),
            x_scale=np.array((1e-3, 1e-3, 1e-3, 1, 1, 1, 0.1, 0.1, 0.001, 0.1)),
            loss="soft_l1",
            max_nfev=60,
        )
        return Model(result.x, np.linalg.inv(result.jac.T @ result.jac))
