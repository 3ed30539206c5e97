"""Whether an angle from outside the image keeps step with the boundary's orbit."""

import math
from collections import deque

import numpy as np

from ssle_calib_ros.tracking.orbit import Sighting, fit_orbit

KEYFRAMES, MIN_KEYFRAMES = 24, 8
MAX_ERROR_SHARE = 0.25
"""Of the orbit's size. Play in the coupler draws no such clean circle."""
MAX_SIZE_RADII = 0.08
MAX_SLIP_RAD = math.radians(12)


class AngleCheck:
    """It takes about a third of a turn to tell, and a lens whose Q is off its centre."""

    def __init__(self) -> None:
        self._keyframes: deque[tuple[Sighting, float]] = deque(maxlen=KEYFRAMES)
        self.is_wrong = False

    def lose_sight(self) -> None:
        self._keyframes.clear()

    def check(self, told: Sighting) -> None:
        keyframes, seen = self._keyframes, Sighting(told.boundary, None)
        if keyframes and not seen.same_zoom(keyframes[0][0]):
            keyframes.clear()
        if told.angle_rad is None or (keyframes and not seen.differs(keyframes[-1][0])):
            return
        keyframes.append((seen, told.angle_rad))
        orbit = (
            fit_orbit([seen for seen, _ in keyframes]) if len(keyframes) >= MIN_KEYFRAMES else None
        )
        if not (orbit and orbit.error_radii / MAX_ERROR_SHARE < orbit.size_radii < MAX_SIZE_RADII):
            return
        spokes = np.array([seen.boundary.from_pixel(*orbit.pivot_px) for seen, _ in keyframes])
        zeros = (spokes @ (1, 1j)) * np.exp([-1j * angle_rad for _, angle_rad in keyframes])
        self.is_wrong = bool(
            np.median(abs(np.angle(zeros * zeros.sum().conjugate()))) > MAX_SLIP_RAD
        )
