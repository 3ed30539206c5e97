"""Metering. A camera's own takes in the black surround, and so burns out the stripes."""

import numpy as np

from ssle_calib_ros.tracker import Tracker
from ssle_common.geometry import Ellipse

TARGET_LEVEL, SATURATED_LEVEL = 0.8, 0.97
"""Shares of full scale, for the stripes' peaks."""
PEAK_PERCENTILE = 99.0
"""Glints are brighter than any exposure can hold, but cover less of the field than the rest."""
STEADY, MAX_RISE = 0.1, 3.0
METERED_RADII = 0.95
_GRID = np.mgrid[-1:1:97j, -1:1:97j].reshape(2, -1)
_DISC = METERED_RADII * _GRID[:, np.hypot(*_GRID) < 1]


class Meter:
    def __init__(self) -> None:
        self._tracker = Tracker()

    def factor(self, image: np.ndarray) -> float:
        """By which to multiply the exposure; exactly 1 while it is about right.

        `image` is uint8, or uint16 that fills its range.
        """
        height, width = image.shape
        grey = image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8)
        middle = Ellipse((width / 2, height / 2), 0.4 * min(width, height))
        x, y = np.rint((self._tracker.track(grey).boundary or middle).to_pixel(*_DISC)).astype(int)
        levels = grey[y.clip(0, height - 1), x.clip(0, width - 1)] / 255
        if (peak := float(np.percentile(levels, PEAK_PERCENTILE))) > SATURATED_LEVEL:
            return float(np.interp(np.mean(levels > SATURATED_LEVEL), (0, 0.2), (0.75, 0.4)))
        factor = TARGET_LEVEL / max(peak, TARGET_LEVEL / MAX_RISE)
        return 1.0 if abs(factor - 1) < STEADY else factor
