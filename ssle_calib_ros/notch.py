"""The notches: found by correlation along the ring, then placed by fitting their templates."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ssle_calib_ros.notch_template import template
from ssle_calib_ros.rim import Rim
from ssle_calib_ros.ring import directions, on_sensor, ring_points, sample
from ssle_common.geometry import ScopePose
from ssle_common.lens import Notch
from ssle_common.notch_shape import mean_width_rad

SECTORS = 720
SPARE_CANDIDATES = 2
MIN_FILL = 0.25
"""The notch shows the scene, so it is at least this bright against the rim's dim parts."""
MIN_CORRELATION, MIN_DIM_CORRELATION = 0.7, 0.85
MIN_SYMMETRY = 0.85
MAX_GLOW = 2.0
LEARNT_SLACK_RADII = 0.003
"""Gamma and sharpening move the flanks of a learnt outline by up to this."""
LIGHTING_DEGREES = (4, 6)
"""Of the scene behind the notch: usually, and where stripes cross it."""
PRECISE_RAD = 0.0004
MAX_STEPS = 8
SETTLED_BLURS = 0.25
"""After a step this small, the next would be under a hundredth of the blur."""
SAME_ANGLE_RAD = math.radians(1)


@dataclass(frozen=True)
class NotchFit:
    angle_rad: float
    """Of the lens frame's +x, on the unit circle of the rim's outline."""
    stddev_rad: float
    confidence: float
    """The correlation with the template."""
    flank_error_radii: float
    """How far its flanks lie from the template's."""


def find_notch(
    image: np.ndarray, rim: Rim, notches: tuple[Notch, ...], expected_rad: float | None = None
) -> NotchFit | None:
    """None when no notch shows, or when the marks could be read in more than one way.

    Among several notches, `expected_rad` saves trying each on every mark.
    """
    marks = _marks(image, rim, notches)
    pairs = [(mark, notch) for mark in marks for notch in notches]
    if len(notches) > 1 and expected_rad is not None:
        near = [(m, n) for m, n in pairs if _agree(m - math.radians(n.angle_deg), expected_rad, 5)]
        if len(near) == len(marks) and (fit := _read(image, rim, near, only_one=False)):
            return fit
    return _read(image, rim, pairs, only_one=len(notches) == 1)


def _agree(a_rad: float, b_rad: float, times: float = 1) -> bool:
    return abs(math.remainder(a_rad - b_rad, math.tau)) < times * SAME_ANGLE_RAD


def _read(
    image: np.ndarray, rim: Rim, pairs: list[tuple[float, Notch]], only_one: bool
) -> NotchFit | None:
    """The one angle that explains every mark which looks like a notch."""
    fits = [
        (mark, fit) for mark, notch in pairs if (fit := _fit(image, rim, notch, mark, only_one))
    ]
    if len(fits) == 1:
        return fits[0][1]
    marks = {mark for mark, _ in fits}
    readings = []
    for mark, first in fits:
        agreeing = [fit for _, fit in fits if _agree(fit.angle_rad, first.angle_rad)]
        if mark == fits[0][0] and len(agreeing) == len(marks):
            readings.append(agreeing)
    if len(readings) != 1:
        return None
    best = min(readings[0], key=lambda fit: fit.stddev_rad)
    weights = [1 / (fit.stddev_rad**2 + 1e-12) for fit in readings[0]]
    turns = [math.remainder(fit.angle_rad - best.angle_rad, math.tau) for fit in readings[0]]
    turn_rad = sum(w * turn for w, turn in zip(weights, turns, strict=True)) / sum(weights)
    return replace(best, angle_rad=(best.angle_rad + turn_rad) % math.tau)


@lru_cache(maxsize=16)
def _scan(notches: tuple[Notch, ...]) -> tuple[np.ndarray, np.ndarray, int]:
    """The heights at which to look, a box as wide as a notch, and the sectors to its sides."""
    heights = np.array((0.25, 0.4, 0.55)) * min(notch.height_radii for notch in notches)
    box = 2 * round(min(map(mean_width_rad, notches)) / math.tau * SECTORS / 2) + 1
    gap = math.ceil(1.6 * max(notch.half_width_deg for notch in notches) / 360 * SECTORS)
    return heights, np.full(box, 1 / (box * len(heights))), gap


def _marks(image: np.ndarray, rim: Rim, notches: tuple[Notch, ...]) -> list[float]:
    """The angles at which the band just outside the boundary is brighter than on both sides."""
    heights, box, gap = _scan(notches)
    points = ring_points(rim.outline, heights * rim.outline.radius_px, directions(SECTORS))
    levels, pad = sample(image, points).sum(0, float), gap + len(box) // 2
    band = np.correlate(np.concatenate((levels[-pad:], levels, levels[:pad])), box)
    beside = np.maximum(band[: -2 * gap], band[2 * gap :])
    rise = (band[gap:-gap] - beside) * on_sensor(points[-1:], image.shape)[0]

    angles: list[float] = []
    floor = max(1.0, MIN_FILL * rim.dim_contrast / 2, 0.2 * rise.max())
    while rise[best := int(rise.argmax())] > floor:
        mass = np.maximum(band[best : best + 2 * gap + 1] - beside[best], 0)
        middle = float(mass @ np.arange(len(mass)) / mass.sum()) - gap
        angles.append((best + middle) * math.tau / SECTORS)
        if len(angles) == len(notches) + SPARE_CANDIDATES:
            break
        rise.put(range(best - 2 * gap, best + 2 * gap + 1), 0, mode="wrap")
    return angles


def _fit(
    image: np.ndarray, rim: Rim, notch: Notch, mark_rad: float, any_shape: bool
) -> NotchFit | None:
    # Rounding the blur lets the templates be cached.
    blur_radii = 1.1 ** round(math.log(rim.blur_px / rim.outline.radius_px, 1.1))
    best = None
    for degree in LIGHTING_DEGREES:
        if (fit := _settle(image, rim, notch, mark_rad, blur_radii, degree)) is None:
            break
        if fit.flank_error_radii < max(0.7 * blur_radii, LEARNT_SLACK_RADII * bool(notch.outline)):
            best = min(best or fit, fit, key=lambda fit: fit.stddev_rad)
            if best.stddev_rad < PRECISE_RAD:
                break
    if best or notch.outline or not any_shape:
        return best
    # A triangle may stand for any notch. A cusp leaves its exact template no flank to hold on to,
    # but a soft one still finds the middle.
    return _settle(image, rim, notch, mark_rad, notch.height_radii / 5, degree=1)


def _settle(
    image: np.ndarray, rim: Rim, notch: Notch, angle_rad: float, blur_radii: float, degree: int
) -> NotchFit | None:
    """Turn the template until it lies on the mark. A `degree` of 1 marks the soft one."""
    model, soft = template(notch, blur_radii, degree), degree == 1
    for _ in range(MAX_STEPS):
        if (patch := model.shape.sample(image, ScopePose(rim.outline, angle_rad))) is None:
            return None
        step = model.step(patch)
        angle_rad += min(max(step.turn_rad, -2 * blur_radii), 2 * blur_radii)
        if abs(step.turn_rad) < SETTLED_BLURS * min(blur_radii, 0.003):
            break
    else:
        return None
    confidence, glow = model.shape.likeness(patch, max(1.0, MIN_FILL * rim.dim_contrast))
    # Far dimmer than the field, a vague mark is likely a block of the compression.
    if confidence < (MIN_CORRELATION if glow > MIN_FILL else MIN_DIM_CORRELATION):
        return None
    # With its shape unchecked, the mark could be glare or a letter of an overlay.
    if soft and (glow > MAX_GLOW or model.shape.symmetry(patch) < MIN_SYMMETRY):
        return None
    # A stripe across the notch can pull a fit with little misfit, but it pulls two lightings apart.
    other = template(notch, blur_radii, 2 if soft else degree - 1)
    stddev_rad = math.sqrt(step.variance + (other.step(patch).turn_rad - step.turn_rad) ** 2)
    angle_rad = (angle_rad - math.radians(notch.angle_deg)) % math.tau
    return NotchFit(angle_rad, stddev_rad, confidence, step.flank_error_radii)
