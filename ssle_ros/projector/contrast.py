"""The stripes' contrast on a frame, with no calibration."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from ssle_common.geometry import Ellipse
from ssle_ros.depth.stripes import find_stripes

PROFILES = 9
SATURATED = 254
MAX_SATURATED, MIN_PEAK, MIN_CONTRAST = 0.01, 60, 0.3


@dataclass(frozen=True)
class Contrast:
    michelson: float
    period_px: float
    peak: float
    valley: float
    """Grey levels."""
    saturated: float
    """The share of the measured pixels."""

    def __str__(self) -> str:
        return (
            f"contrast {self.michelson:.2f}, period {self.period_px:.1f} px, "
            f"levels {self.valley:.0f} to {self.peak:.0f}, {self.saturated:.1%} saturated"
        )


def contrast_advice(found: Contrast | None, image: np.ndarray) -> str | None:
    """`found` is `measure_contrast` of the image."""
    if found is None:
        return "lower the exposure" if (image >= SATURATED).mean() > 10 * MAX_SATURATED else None
    advice = {
        "lower the exposure": found.saturated > MAX_SATURATED,
        "raise the exposure": found.peak < MIN_PEAK,
        "refocus, or shut out other light": found.michelson < MIN_CONTRAST,
    }
    return next((words for words, needed in advice.items() if needed), None)


def measure_contrast(image: np.ndarray, boundary: Ellipse | None) -> Contrast | None:
    """From the peaks and valleys of profiles across the field's middle; None with no stripes."""
    height, width = image.shape
    x, y = boundary.center_px if boundary else (width / 2, height / 2)
    side = int(min(boundary.radius_px if boundary else height, 0.7 * height, 0.7 * width))
    if side < 32 or (wave := find_stripes(cv2.getRectSubPix(image, (side, side), (x, y)))) is None:
        return None
    period_px = 1 / abs(wave)
    turn = cv2.getRotationMatrix2D((x, y), math.degrees(cmath.phase(wave)), 1)
    turn[:, 2] += np.subtract(side / 2, (x, y))
    upright = cv2.warpAffine(image, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)

    # Averaging a short way along the stripes, and a little across, keeps noise out of the extremes.
    across, along = (max(1, round(period_px * share)) for share in (0.08, 0.3))
    smooth = cv2.blur(upright.astype(np.float32), (across, along))
    profiles = smooth[np.linspace(0, side - 1, PROFILES + 2, dtype=int)[1:-1]]
    window = math.ceil(1.1 * period_px)
    cycles = profiles[:, : side // window * window].reshape(-1, window)
    peaks, valleys = cycles.max(1), cycles.min(1)
    michelson = np.median((peaks - valleys) / (peaks + valleys + 1e-6))
    figures = (
        michelson,
        period_px,
        np.median(peaks),
        np.median(valleys),
        np.mean(upright >= SATURATED),
    )
    return Contrast(*map(float, figures))
