"""The notch: found by correlation along the ring, then placed by fitting its template."""

import math
from dataclasses import dataclass

import numpy as np

from ssle_calib_ros.notch_template import Template, template
from ssle_calib_ros.rim import Rim
from ssle_calib_ros.ring import ring_image
from ssle_common.geometry import ScopePose
from ssle_common.rig import Notch

SECTORS = 720
CANDIDATES = 3
MIN_FILL = 0.25
"""The notch shows the scene, so it is at least this bright against the rim's dim parts."""
MIN_CORRELATION = 0.7
LIGHTING_DEGREES = (4, 3)
"""Enough to follow a stripe that crosses the notch."""
MAX_STEPS = 8
STEP_TOLERANCE_RAD = 1e-4


@dataclass(frozen=True)
class NotchFit:
    angle_rad: float
    stddev_rad: float
    flank_error_radii: float
    """How far its flanks lie from the template's."""


def find_notch(image: np.ndarray, rim: Rim, notch: Notch) -> NotchFit | None:
    """None when no notch shows, or when more than one mark could be it."""
    fits = (_fit(image, rim, notch, angle) for angle in _candidates(image, rim, notch))
    found = [fit for fit in fits if fit is not None]
    return found[0] if len(found) == 1 else None


def _candidates(image: np.ndarray, rim: Rim, notch: Notch) -> list[float]:
    """The angles at which the band just outside the boundary is brighter than on both sides."""
    offsets_px = np.array((0.25, 0.35, 0.45, 0.55)) * notch.height_radii * rim.circle.radius_px
    levels, visible = ring_image(image, rim.circle, offsets_px, SECTORS, 1)
    half_width = notch.half_width_deg / 360 * SECTORS
    box, gap = 2 * round(half_width / 2) + 1, math.ceil(1.6 * half_width)
    wrapped = levels.mean(0).take(np.arange(-(box // 2), SECTORS + box // 2), mode="wrap")
    band = np.correlate(wrapped, np.full(box, 1 / box))
    beside = np.maximum(np.roll(band, gap), np.roll(band, -gap))
    rise = (band - beside) * visible.all(0)

    angles: list[float] = []
    floor = max(1.0, MIN_FILL * rim.dim_contrast / 2, 0.2 * rise.max())
    while len(angles) < CANDIDATES and rise[best := int(rise.argmax())] > floor:
        around = np.arange(best - gap, best + gap + 1)
        mass = np.maximum(band[around % SECTORS] - beside[best], 0)
        angles.append(float(mass @ around / mass.sum()) * math.tau / SECTORS)
        rise[np.arange(best - 2 * gap, best + 2 * gap + 1) % SECTORS] = 0
    return angles


def _fit(image: np.ndarray, rim: Rim, notch: Notch, guess_rad: float) -> NotchFit | None:
    # Rounding the blur lets the templates be cached.
    blur_radii = 1.1 ** round(math.log(rim.blur_px / rim.circle.radius_px, 1.1))
    exact = (template(notch, blur_radii, degree) for degree in LIGHTING_DEGREES)
    # A notch of another shape, such as a cusp, leaves the exact template no flank to hold on to.
    # A soft one still finds its middle.
    soft = (template(notch, notch.height_radii / 5, degree) for degree in (1, 2))
    guess = ScopePose(rim.circle, guess_rad)
    min_level = max(1.0, MIN_FILL * rim.dim_contrast)
    fit = _settle(image, guess, min_level, *exact)
    if fit and fit.flank_error_radii < 0.7 * blur_radii:
        return fit
    return _settle(image, guess, min_level, *soft)


def _settle(
    image: np.ndarray, pose: ScopePose, min_level: float, model: Template, check: Template
) -> NotchFit | None:
    """Turn `model` until it lies on the notch. `check` differs from it only in its lighting."""
    for _ in range(MAX_STEPS):
        if (patch := model.sample(image, pose)) is None:
            return None
        step, reach_rad = model.step(patch), 2 * model.blur_radii
        turn_rad = min(max(step.turn_rad, -reach_rad), reach_rad)
        pose = ScopePose(pose.boundary, pose.notch_angle_rad + turn_rad)
        if abs(turn_rad) < STEP_TOLERANCE_RAD:
            break
    else:
        return None
    if not _looks_like_notch(patch, model, min_level):
        return None
    # A stripe across the notch can pull a fit with little misfit, but it pulls the two apart.
    pull_rad = check.step(patch).turn_rad - step.turn_rad
    stddev_rad = math.sqrt(step.variance + pull_rad**2)
    return NotchFit(pose.notch_angle_rad % math.tau, stddev_rad, step.flank_error_radii)


def _looks_like_notch(patch: np.ndarray, model: Template, min_level: float) -> bool:
    """Judged on the notch's middle level, since a stripe may light a part of it."""
    levels, shape = patch[model.outside], model.opening[model.outside]
    if shape.max() < 0.7 or shape.min() > 0.05:
        return False
    black, open_levels = levels[shape <= 0.05].mean(), np.sort(levels[shape >= 0.7])
    level = open_levels[len(open_levels) // 2] - black
    if level < min_level:
        return False
    clipped = np.minimum(levels, black + 1.5 * level)
    return bool(np.corrcoef(clipped, shape)[0, 1] > MIN_CORRELATION)
