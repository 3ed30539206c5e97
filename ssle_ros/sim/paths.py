"""How a hand or an arm moves the scope."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ssle_common.robot.poses import from_vector


@dataclass(frozen=True)
class Sweep:
    """A smooth loop about the scene's origin. Called with a phase, it gives `T_scene_view`."""

    swing_rad: np.ndarray
    """`(3,)` complex, as all amplitudes here: about x, y and z, each with its own phase."""
    shift_m: np.ndarray
    pivot_m: float
    """Along the axis: behind the tip for a trocar, and ahead for an orbit about the tissue."""
    pace: np.ndarray
    """`(3,)` whole cycles of each axis in one loop."""

    @classmethod
    def random(cls, rng: np.random.Generator, depth_m: float) -> Self:
        """The tip strays up to about a sixth of `depth_m` from the origin."""

        def amplitudes(*peaks: float) -> np.ndarray:
            return rng.uniform(0.4, 1, 3) * peaks * np.exp(1j * rng.uniform(0, math.tau, 3))

        swing_rad, shift_m = amplitudes(0.13, 0.13, 0.2), depth_m * amplitudes(0.03, 0.03, 0.08)
        pivot_m = depth_m * rng.choice((-1, 1)) * rng.uniform(0.4, 1)
        return cls(swing_rad, shift_m, pivot_m, rng.permutation((1, 1, 2)))

    def __call__(self, phase_rad: float) -> np.ndarray:
        wave, pivot_m = np.exp(1j * phase_rad * self.pace), np.array((0, 0, self.pivot_m))
        T = from_vector((self.swing_rad * wave).real, (self.shift_m * wave).real + pivot_m)
        return T @ from_vector((0, 0, 0), -pivot_m)
