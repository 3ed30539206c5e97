"""The stripe mask: its period for a working range, its drawing, and the contrast that it gives."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from ssle_common.errors import InputError
from ssle_common.geometry import RECTIFIED_SIZE_PX, Ellipse
from ssle_ros.depth.carrier import MIN_PERIOD_PX, MIN_STRIPES
from ssle_ros.depth.stripes import find_stripes

PROFILES = 9
SATURATED = 254
MAX_SATURATED, MIN_PEAK, MIN_CONTRAST = 0.01, 60, 0.3


@dataclass(frozen=True)
class Design:
    period: float
    """As `mask.period` of the rig file: the tangent of the angle between stripes."""
    period_m: float
    diameter_m: float

    @property
    def stripes(self) -> float:
        return self.diameter_m / self.period_m

    def svg(self) -> bytes:
        """Black is opaque. A clear stripe starts at the middle, as a phase of 0 has it."""
        period, radius = 1000 * self.period_m, 500 * self.diameter_m
        half, count = 1.25 * radius, math.ceil(self.stripes / 2)
        clear = []
        for start in period * np.arange(-count, count):
            top, bottom = max(start, -radius), min(start + period / 2, radius)
            if top < bottom:
                a, b = (math.sqrt(radius**2 - y**2) for y in (top, bottom))
                arc = f"A{radius:.6f} {radius:.6f} 0 0 1"
                clear.append(
                    f'<path fill="white" d="M{-a:.6f} {top:.6f}H{a:.6f}{arc} {b:.6f} {bottom:.6f}'
                    f'H{-b:.6f}{arc} {-a:.6f} {top:.6f}Z"/>\n'
                )
        corner, side = f"{-half:.6f}", f"{2 * half:.6f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{side}mm" height="{side}mm" '
            f'viewBox="{corner} {corner} {side} {side}">\n'
            f'<rect fill="black" x="{corner}" y="{corner}" width="{side}" height="{side}"/>\n'
            f"{''.join(clear)}</svg>\n"
        ).encode()


def design_mask(
    baseline_m: float, range_m: tuple[float, float], focal_m: float, field_rad: float
) -> Design:
    """The finest stripes that shift by one period over the range, lighting this full angle."""
    period = baseline_m * (1 / range_m[0] - 1 / range_m[1])
    design = Design(period, focal_m * period, 2 * focal_m * math.tan(field_rad / 2))
    if design.stripes < MIN_STRIPES:
        raise InputError(
            f"only {design.stripes:.1f} stripes would fit, and depth needs {MIN_STRIPES}: "
            "shorten the range or the baseline"
        )
    if design.stripes > (most := RECTIFIED_SIZE_PX / MIN_PERIOD_PX):
        raise InputError(
            f"{design.stripes:.0f} stripes would fit, and depth resolves {most:.0f}: "
            "lengthen the range or the baseline"
        )
    return design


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
