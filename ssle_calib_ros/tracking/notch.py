"""The notches: found by correlation along the ring, then placed by fitting their templates."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ssle_calib_ros.tracking.notch_template import template
from ssle_calib_ros.tracking.rim import Rim
from ssle_calib_ros.tracking.ring import directions, median, on_sensor, ring_points, sample
from ssle_common.geometry import ScopePose
from ssle_common.lens import Notch
from ssle_common.notch_shape import mean_width_rad

SECTORS = 720
SECTOR_RAD = math.tau / SECTORS
FOLLOWED_SECTORS = 20
"""To each side of the prediction."""
SPARE_CANDIDATES = 2
MIN_FILL = 0.25
"""The notch shows the scene, so it is at least this bright against the rim's dim parts."""
MIN_CORRELATION, MIN_DIM_CORRELATION = 0.7, 0.85
MIN_LONE_CORRELATION, TIED_CORRELATION = 0.92, 0.04
MIN_SYMMETRY, MAX_SOFT_GLOW = 0.85, 2.0
MAX_GLOW = 1.3
"""Of a notch, over the brightest of the field beside it. More is a glint or an overlay."""
FIELD_RADII = np.array((-0.012, -0.03, -0.05))
LEARNT_SLACK_RADII = 0.003
"""Gamma and sharpening move the flanks of a learnt outline by up to this."""
LIGHTING_DEGREE = 4
"""Of the polynomial for the scene behind the notch: enough to follow a stripe across it."""
PRECISE_RAD, LOOSE_RAD = 0.0004, 0.0008
PLAIN_CORRELATION = 0.88
SMEARED_SOFTNESS, SMEARED_RAD = 0.4, 0.003
"""A turn during the exposure smears the notch but not the rim, and uneven light then pulls it."""
MAX_STEPS = 8
SETTLED_BLURS = 0.3
"""After a step this small, the next would be a few hundredths of the blur."""
SAME_ANGLE_RAD = math.radians(1)


@dataclass(frozen=True)
class NotchFit:
    angle_rad: float
    """Of the lens frame's +x, on the unit circle of the rim's outline."""
    stddev_rad: float
    confidence: float
    """The correlation with the template."""
    notch: Notch
    soft: bool
    """Which notch placed it best, and whether only its soft template did."""
    flank_error_radii: float


def find_notch(image: np.ndarray, rim: Rim, notches: tuple[Notch, ...]) -> NotchFit | None:
    """None when no notch shows, or when the marks could be read in more than one way."""
    marks = []
    for mark_rad in _marks(image, rim, notches, range(SECTORS)):
        if _glares(image, rim, notches, mark_rad):
            continue
        fits = [_fit(image, rim, notch, mark_rad, len(notches) == 1) for notch in notches]
        if likest := max((fit.confidence for fit in fits if fit), default=0):
            marks.append(
                [fit for fit in fits if fit and fit.confidence > likest - TIED_CORRELATION]
            )
    # A reading is an angle that explains every mark which looks like a notch.
    readings = []
    for first in marks[0] if marks else ():
        agreeing = [
            fit
            for fit in itertools.chain(*marks)
            if abs(math.remainder(fit.angle_rad - first.angle_rad, math.tau)) < SAME_ANGLE_RAD
        ]
        # Of several notches, one alone must show plainly which it is.
        sure = len(notches) == 1 or len(marks) > 1 or first.confidence > MIN_LONE_CORRELATION
        if sure and len(agreeing) == len(marks):
            readings.append(min(agreeing, key=lambda fit: fit.stddev_rad))
    return readings[0] if len(readings) == 1 else None


def follow_notch(image: np.ndarray, rim: Rim, last: NotchFit, angle_rad: float) -> NotchFit | None:
    """The quick form of `find_notch`: the notch of `last`, near where this angle puts it."""
    sector = round((angle_rad + math.radians(last.notch.angle_deg)) / SECTOR_RAD)
    nearby = range(sector - FOLLOWED_SECTORS, sector + FOLLOWED_SECTORS)
    mark_rad = next(_marks(image, rim, (last.notch,), nearby), None)
    fit = None if mark_rad is None else _settle(image, rim, last.notch, mark_rad, last.soft)
    if fit is None or fit.confidence < last.confidence - 2 * TIED_CORRELATION:
        return None
    return fit if fit.stddev_rad < max(PRECISE_RAD, 1.5 * last.stddev_rad) else None


@lru_cache(maxsize=16)
def _scan(notches: tuple[Notch, ...]) -> tuple[np.ndarray, np.ndarray, int]:
    """The heights at which to look, a box as wide as a notch, and the sectors to its sides."""
    heights = np.array((0.25, 0.4, 0.55)) * min(notch.height_radii for notch in notches)
    box = 2 * round(min(map(mean_width_rad, notches)) / SECTOR_RAD / 2) + 1
    gap = math.ceil(1.6 * math.radians(max(notch.half_width_deg for notch in notches)) / SECTOR_RAD)
    return heights, np.full(box, 1 / (box * len(heights))), gap


def _marks(image: np.ndarray, rim: Rim, notches: tuple[Notch, ...], span: range) -> Iterator[float]:
    """The angles at which the band just outside the boundary is brighter than on both sides."""
    heights, box, gap = _scan(notches)
    pad = gap + len(box) // 2
    rays = directions(SECTORS).take(np.arange(span.start - pad, span.stop + pad), mode="wrap")
    points = ring_points(rim.outline, heights * rim.outline.radius_px, rays)
    band = np.correlate(sample(image, points).sum(0, float), box)
    beside = np.maximum(band[: -2 * gap], band[2 * gap :])
    rise = band[gap:-gap] - beside
    if rim.in_view < 1:
        rise *= on_sensor(points[-1:], image.shape)[0, pad:-pad]

    floor = max(1.0, MIN_FILL * rim.dim_contrast / 2, 0.2 * rise.max())
    for _ in range(len(notches) + SPARE_CANDIDATES):
        if rise[best := int(rise.argmax())] <= floor:
            return
        mass = np.maximum(band[best : best + 2 * gap + 1] - beside[best], 0)
        middle = float(mass @ np.arange(len(mass)) / mass.sum()) - gap
        yield (span[best] + middle) * SECTOR_RAD
        rise.put(range(best - 2 * gap, best + 2 * gap + 1), 0, mode="wrap")


def _glares(image: np.ndarray, rim: Rim, notches: tuple[Notch, ...], mark_rad: float) -> bool:
    """A notch shows the scene, so it is no brighter than all of the field to its sides."""
    (heights, _, gap), radius_px = _scan(notches), rim.outline.radius_px
    sides = np.r_[-4 * gap : -gap, gap : 4 * gap] * SECTOR_RAD
    field, mark, black = (
        sample(image, ring_points(rim.outline, offsets * radius_px, np.exp(1j * (mark_rad + at))))
        for offsets, at in ((FIELD_RADII, sides), (heights, np.zeros(1)), (heights, sides))
    )
    level, brightest = np.array((mark.mean(), field.max())) - median(black.ravel())
    return bool(level > MAX_GLOW * brightest + 2)


def _fit(
    image: np.ndarray, rim: Rim, notch: Notch, mark_rad: float, any_shape: bool
) -> NotchFit | None:
    fit = _settle(image, rim, notch, mark_rad, soft=False)
    if fit or notch.outline or not any_shape:
        return fit
    # A triangle may stand for any notch. A cusp leaves its exact template no flank to hold on to,
    # but a soft one still finds the middle.
    return _settle(image, rim, notch, mark_rad, soft=True)


def _settle(
    image: np.ndarray, rim: Rim, notch: Notch, angle_rad: float, soft: bool
) -> NotchFit | None:
    """Turn the template until it lies on the mark."""
    # Rounding the blur lets the templates be cached.
    blur_radii = 1.1 ** round(math.log(rim.blur_px / rim.outline.radius_px, 1.1))
    blur_radii, degree = (notch.height_radii / 5, 1) if soft else (blur_radii, LIGHTING_DEGREE)
    model = template(notch, blur_radii, degree)
    for _ in range(MAX_STEPS):
        if (patch := model.shape.sample(image, ScopePose(rim.outline, angle_rad))) is None:
            return None
        step = model.step(patch)
        angle_rad += min(max(step.turn_rad, -2 * blur_radii), 2 * blur_radii)
        if abs(step.turn_rad) < SETTLED_BLURS * min(blur_radii, 0.003):
            break
    else:
        return None
    slack_radii = max(0.7 * blur_radii, LEARNT_SLACK_RADII if notch.outline else 0)
    if not soft and step.flank_error_radii > slack_radii:
        return None
    confidence, glow = model.shape.likeness(patch, max(1.0, MIN_FILL * rim.dim_contrast))
    # Far dimmer than the field, a vague mark is likely a block of the compression.
    if confidence < (MIN_CORRELATION if glow > MIN_FILL else MIN_DIM_CORRELATION):
        return None
    # With its shape unchecked, the mark could be a letter of an overlay.
    if soft and (glow > MAX_SOFT_GLOW or model.shape.symmetry(patch) < MIN_SYMMETRY):
        return None

    def pulled(other_degree: int) -> tuple[float, float]:
        other = template(notch, blur_radii, other_degree).step(patch)
        return other.turn_rad - step.turn_rad, other.variance

    # A stripe across the notch can pull a fit with little misfit, but it pulls two lightings apart.
    stddev_rad = math.sqrt(step.variance + pulled(2 if soft else degree - 1)[0] ** 2)
    if stddev_rad > LOOSE_RAD and not soft:
        # The plainer lighting may be the one that is wrong, if two richer ones agree with this.
        (first_rad, variance), (second_rad, _) = pulled(degree + 1), pulled(degree + 2)
        richer_rad = math.sqrt(variance + np.ptp((0, first_rad, second_rad)) ** 2)
        if richer_rad < stddev_rad:
            angle_rad, stddev_rad = angle_rad + (first_rad + second_rad) / 3, richer_rad
    if not soft and confidence < PLAIN_CORRELATION:
        # What spoils the likeness pulls the fit by more than its residuals show.
        stddev_rad = max(2 * stddev_rad, SMEARED_RAD * (step.softness > SMEARED_SOFTNESS))
    angle_rad = (angle_rad - math.radians(notch.angle_deg)) % math.tau
    return NotchFit(angle_rad, stddev_rad, confidence, notch, soft, step.flank_error_radii)
