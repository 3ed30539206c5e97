"""The notch: found by correlation along the ring, then placed by fitting its template."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ssle_calib_ros.rim import Rim
from ssle_calib_ros.ring import blurred_step, ring_image
from ssle_common.geometry import ScopePose, inside_notch
from ssle_common.rig import Notch

SECTORS = 720
CANDIDATES = 3
PATCH_SAMPLES_PER_HEIGHT = 20
LIGHTING_DEGREE = 3
STEP_TOLERANCE_RAD = 1e-4
MIN_FILL = 0.25
"""The notch shows the scene, so it is at least this bright against the field beside it."""
MIN_CORRELATION = 0.6


@dataclass(frozen=True)
class NotchFit:
    angle_rad: float
    stddev_rad: float


def find_notch(image: np.ndarray, rim: Rim, notch: Notch) -> NotchFit | None:
    """None when no notch shows, or when more than one mark could be it."""
    # Few blurs occur, and each has one cached template. A notch of another shape, such as a cusp,
    # leaves a sharp template no flank to hold on to, but a soft one still finds its middle.
    blur_radii = 1.1 ** round(math.log(rim.blur_px / rim.circle.radius_px, 1.1))
    fits = (
        _fit_template(image, ScopePose(rim.circle, angle), notch, blur_radii)
        or _fit_template(image, ScopePose(rim.circle, angle), notch, notch.height_radii / 5)
        for angle in _candidates(image, rim, notch)
    )
    found = [fit for fit in fits if fit is not None]
    return found[0] if len(found) == 1 else None


def _candidates(image: np.ndarray, rim: Rim, notch: Notch) -> list[float]:
    """The angles at which the band just outside the boundary is brighter than on both sides."""
    heights = np.array((-0.3, 0.25, 0.35, 0.45, 0.55))
    offsets_px = heights * notch.height_radii * rim.circle.radius_px
    levels, visible = ring_image(image, rim.circle, offsets_px, SECTORS, 1)
    half_width = notch.half_width_deg / 360 * SECTORS
    box, gap = 2 * round(half_width / 2) + 1, math.ceil(1.6 * half_width)

    def smooth(row: np.ndarray) -> np.ndarray:
        return np.convolve(
            np.concatenate((row[-box:], row, row[:box])), np.full(box, 1 / box), "same"
        )[box:-box]

    field, band = smooth(levels[0]), smooth(levels[1:].mean(0))
    beside = np.maximum(np.roll(band, gap), np.roll(band, -gap))
    rise = (band - beside) * visible.all(0)
    rise[rise < 0.5 * MIN_FILL * (field - beside)] = 0

    angles: list[float] = []
    floor = max(1.0, 0.2 * rise.max())
    while len(angles) < CANDIDATES and rise[best := int(rise.argmax())] > floor:
        around = np.arange(best - gap, best + gap + 1)
        mass = np.maximum(band[around % SECTORS] - beside[best], 0)
        angles.append(float(mass @ around / mass.sum()) * math.tau / SECTORS)
        rise[np.arange(best - 2 * gap, best + 2 * gap + 1) % SECTORS] = 0
    return angles


@dataclass(frozen=True)
class _Template:
    """A patch of the lens frame around the notch, flattened, and a linear model of its levels."""

    x_radii: np.ndarray
    y_radii: np.ndarray
    opening: np.ndarray
    """1 where the field stop lets light through."""
    outside: np.ndarray
    """Which points lie clear of the boundary."""
    turn: np.ndarray
    """The change of `opening` per radian that the notch turns."""
    lighting: np.ndarray
    """`(terms, points)`: polynomials for the scene behind the opening."""
    model: np.ndarray
    """`(terms + 4, points)`: the lit opening, black level, and errors of shape and blur."""
    solver: np.ndarray
    """The pseudo-inverse of `model`."""


@lru_cache(maxsize=32)
def _template(notch: Notch, blur_radii: float) -> _Template:
    height, half_width = notch.height_radii, math.radians(notch.half_width_deg)
    pitch = height / PATCH_SAMPLES_PER_HEIGHT
    columns = math.ceil(1.5 * half_width / pitch)
    x, y = np.meshgrid(1 + pitch * np.arange(-3, 26), pitch * np.arange(-columns, columns + 1))
    x, y = x.ravel(), y.ravel()

    def opening(turn_rad: float = 0, grow: float = 0, blur: float = blur_radii) -> np.ndarray:
        flank = inside_notch(notch, x + turn_rad * y, y - turn_rad * x) + grow
        return blurred_step(np.maximum(1 - np.hypot(x, y), flank) / blur)

    nudge, plain = blur_radii / 10, opening()
    u, v = (x - 1) / height, y / half_width
    orders = range(LIGHTING_DEGREE + 1)
    lighting = np.array([u**i * v**j for i in orders for j in orders if i + j in orders])
    wider = opening(grow=nudge) - opening(grow=-nudge)
    softer = opening(blur=1.1 * blur_radii) - plain
    model = np.vstack((lighting * plain, np.ones_like(x), wider, wider * u, softer))
    turn = (opening(nudge) - opening(-nudge)) / (2 * nudge)
    outside = np.hypot(x, y) > 1 + min(2 * blur_radii, 0.3 * height)
    return _Template(x, y, plain, outside, turn, lighting, model, np.linalg.pinv(model.T))


def _fit_template(
    image: np.ndarray, guess: ScopePose, notch: Notch, blur_radii: float
) -> NotchFit | None:
    """Gauss-Newton on the angle. Everything else about the patch is linear, and projected out."""
    template, angle_rad = _template(notch, blur_radii), guess.notch_angle_rad
    for _ in range(8):
        patch = _patch(image, ScopePose(guess.boundary, angle_rad), template)
        if patch is None:
            return None
        terms = template.solver @ patch
        residual = patch - terms @ template.model
        turn = template.turn * (terms[: len(template.lighting)] @ template.lighting)
        turn -= (template.solver @ turn) @ template.model
        information = turn @ turn + 1e-9
        step_rad = float(np.clip(turn @ residual / information, -2 * blur_radii, 2 * blur_radii))
        angle_rad += step_rad
        if abs(step_rad) < STEP_TOLERANCE_RAD:
            break
    else:
        return None
    if not _looks_like_notch(patch, template):
        return None
    # Misfit counts where it can move the angle: on the flanks.
    variance = (turn * residual) @ (turn * residual) / information**2
    return NotchFit(angle_rad % math.tau, math.sqrt(2 * variance))


def _patch(image: np.ndarray, pose: ScopePose, template: _Template) -> np.ndarray | None:
    """The levels at the template's points; None if the sensor's edge cuts the notch."""
    x, y = pose.field_to_pixel(template.x_radii, template.y_radii)
    left, top, right, bottom = int(x.min()), int(y.min()), int(x.max()) + 2, int(y.max()) + 2
    tip_x, tip_y = pose.field_to_pixel(template.x_radii[template.opening > 0.5].max(), 0.0)
    if not (0 <= tip_x <= image.shape[1] - 1 and 0 <= tip_y <= image.shape[0] - 1):
        return None
    left, top = max(left, 0), max(top, 0)
    crop = image[top:bottom, left:right].astype(np.float32)
    x, y = (x - left).astype(np.float32), (y - top).astype(np.float32)
    patch = cv2.remap(crop, x[None], y[None], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return patch[0].astype(float)


def _looks_like_notch(patch: np.ndarray, template: _Template) -> bool:
    outside, opening = template.outside, template.opening
    levels = patch[outside] - patch[opening < 0.05].mean()
    field = patch[~outside & (opening > 0.5)].mean() - patch[opening < 0.05].mean()
    shape = opening[outside] - opening[outside].mean()
    fill = levels @ shape / (shape @ shape)
    return bool(fill > MIN_FILL * field and fill * shape.std() > MIN_CORRELATION * levels.std())
