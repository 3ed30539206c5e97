"""The precise boundary: sub-pixel edge points, and a robust circle through them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from ssle_calib_ros.ring import blurred_step, directions, ring_image
from ssle_common.geometry import Circle

SECTORS = 240
RAYS_PER_SECTOR = 7
# These three are in samples along the radius.
OFFSETS = np.arange(-12.0, 13.0)
EDGE_POSITIONS = np.arange(-6.0, 6.1, 0.5)
BLURS = 0.6 * 1.05 ** np.arange(43)

MAX_BLUR_FOR_BEND = 2.0
"""In samples. Under more blur, a bend in the field's brightness looks like a shift of the edge."""
MIN_GLOW = 0.03
"""A share of the contrast. Fitting a bend that is not there only adds noise."""
USUAL_BLUR_PX = 1.2
MIN_CONTRAST = 1.5
"""Grey levels between the field and its surround."""
MIN_SUPPORT = 0.35
"""The share of the rim in view that must show an edge on the circle."""
MIN_SECTORS = SECTORS // 12


@dataclass(frozen=True)
class Rim:
    """A fitted boundary, and how well it is known."""

    circle: Circle
    blur_px: float
    """The standard deviation of the edge's blur."""
    dim_contrast: float
    """Grey levels between field and surround, where the rim is dimmest but for a tenth."""
    support: float
    """The share of the rim in view whose edge lies on the circle."""
    stddev_px: float
    """Of centre and radius together."""
    out_of_round_px: float
    """How far the best ellipse strays from the circle."""


def fit_rim(
    image: np.ndarray, guess: Circle, max_rounds: int, blur_px: float = USUAL_BLUR_PX
) -> Rim | None:
    """Unroll, find edge points and fit, until the points lie straight. None if they never do."""
    circle = guess
    for _ in range(max_rounds):
        rim = _fit_once(image, circle, blur_px)
        if rim is None:
            return None
        moved_px = rim.circle.distance_px(circle)
        circle, blur_px = rim.circle, rim.blur_px
        if moved_px < _pitch_px(circle):
            return rim if rim.support >= MIN_SUPPORT else None
    return None


def _pitch_px(circle: Circle) -> float:
    return max(0.6, circle.radius_px / 600)


def _fit_once(image: np.ndarray, circle: Circle, blur_px: float) -> Rim | None:
    pitch_px = _pitch_px(circle)
    levels, visible = ring_image(image, circle, OFFSETS * pitch_px, SECTORS, RAYS_PER_SECTOR)
    in_view = np.flatnonzero(visible.all(0))
    if len(in_view) < MIN_SECTORS:
        return None
    profiles = levels[:, in_view] - levels[:, in_view].mean(0)
    # The sectors that are flattest inside tell the blur best.
    contrast = profiles[:8].mean(0) - profiles[-8:].mean(0)
    rise = abs(profiles[:3].mean(0) - profiles[4:7].mean(0)) / np.maximum(contrast, 1e-3)
    flattest = np.argsort(rise + (contrast < MIN_CONTRAST))[: max(MIN_SECTORS, len(in_view) // 3)]
    blur = _best_blur(profiles[:, flattest], int(abs(BLURS - blur_px / pitch_px).argmin()))
    # The lit disc's glow bends the profile. A camera's sharpening does too, as a bright line just
    # inside the edge, but fitting that would move the edge.
    glows = _median(profiles[:3].mean(0) - profiles[8:10].mean(0) - MIN_GLOW * contrast) > 0
    distinct = BLURS[blur] < MAX_BLUR_FOR_BEND and _median(contrast) > 2 * MIN_CONTRAST
    position, variance, found = _edges(profiles, blur, bend=glows and distinct)
    found &= contrast > MIN_CONTRAST
    # A steep rise, as beside the lit disc, is also curved, and that shifts the fitted edge.
    variance += (3 * BLURS[blur] * rise) ** 2
    if found.sum() < MIN_SECTORS:
        return None

    cos, sin = directions(SECTORS)[:, in_view[found]].astype(float)
    design = np.stack((cos, sin, np.ones_like(cos), cos * cos - sin * sin, 2 * cos * sin), 1)
    offsets_px, variance_px = position[found] * pitch_px, variance[found] * pitch_px**2
    (dx, dy, dr), weights, stddev_px = _robust_fit(design[:, :3], offsets_px, variance_px)
    residual_px = offsets_px - design[:, :3] @ (dx, dy, dr)
    ellipse = _weighted_fit(design, offsets_px, weights)[0]
    on_circle = abs(residual_px) < max(1.5, 0.004 * circle.radius_px)
    x, y = circle.center_px
    return Rim(
        Circle((x + float(dx), y + float(dy)), circle.radius_px + float(dr)),
        float(BLURS[blur] * pitch_px),
        float(np.sort(contrast[found])[found.sum() // 10]),
        float(on_circle.sum() / len(in_view)),
        stddev_px,
        math.hypot(*ellipse[3:]),
    )


@cache
def _step_basis(blur: int, bend: bool) -> np.ndarray:
    """`(terms, positions, offsets)`: an orthonormal, zero-mean basis for a step times a slope.

    The field brightens inward, so the steepest point of the profile lies inside the true edge.
    Fitting the slope, and its bend, with the step removes that bias. The step is the last term.
    """
    inside = EDGE_POSITIONS[:, None] - OFFSETS
    step = blurred_step(inside / BLURS[blur])
    terms = [step * inside**2] if bend else []
    q, r = np.linalg.qr(np.stack((np.ones_like(step), *terms, step * inside, step), -1))
    signed = q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
    return np.ascontiguousarray(signed[..., 1:].transpose(2, 0, 1), np.float32)


def _explained(profiles: np.ndarray, blur: int, bend: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each edge position and profile: the energy that the model explains, and its step."""
    *rise, step = _step_basis(blur, bend) @ profiles
    return sum(term * term for term in rise) + np.maximum(step, 0) ** 2, step


def _best_blur(profiles: np.ndarray, start: int) -> int:
    """The index into `BLURS` that fits best. One field stop has one blur all round."""
    energy = (profiles * profiles).sum(0)

    @cache
    def misfit(blur: int) -> float:
        peak = _peak(_explained(profiles, blur, bend=False)[0])[1]
        return float(np.log(np.maximum(energy - peak, 0) + 0.1).sum())

    # Walk downhill. In a sequence, the last frame's blur is nearly always still right.
    blur = start
    for stride in (3, 1):
        for direction in (stride, -stride):
            while 0 <= blur + direction < len(BLURS) and misfit(blur + direction) < misfit(blur):
                blur += direction
    return blur


def _peak(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's fractional best row, its score, and the curvature there, by a parabola."""
    row = scores[1:-1].argmax(0)
    before, at, after = scores[row + np.arange(3)[:, None], np.arange(scores.shape[1])]
    curvature = np.maximum(2 * at - before - after, 1e-6)
    shift = np.minimum(np.maximum((after - before) / (2 * curvature), -1), 1)
    return row + 1 + shift, at + (after - before) * shift / 4, curvature


def _edges(
    profiles: np.ndarray, blur: int, bend: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each profile's edge position and its variance, in samples, and whether it has an edge."""
    explained, step = _explained(profiles, blur, bend)
    row, peak, curvature = _peak(explained)
    spacing = EDGE_POSITIONS[1] - EDGE_POSITIONS[0]
    noise = np.maximum((profiles * profiles).sum(0) - peak, 0) / (len(OFFSETS) - 4) + 0.01
    variance = 2 * noise / curvature * spacing**2
    height = step[row.round().astype(int), np.arange(len(row))]
    found = (row > 0) & (row < len(EDGE_POSITIONS) - 1) & (variance < 1) & (height > 0)
    return EDGE_POSITIONS[0] + spacing * row, variance, found


def _weighted_fit(
    design: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    weighted = design.T * weights
    covariance = np.linalg.inv(weighted @ design + 1e-9 * np.eye(design.shape[1]))
    return covariance @ (weighted @ values), covariance


def _robust_fit(
    design: np.ndarray, values: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Reweighted least squares with a Cauchy loss: the solution, the weights, and its stddev."""
    # A bright edge is not as exact as its noise suggests, so no point may outweigh the rest.
    prior = 1 / (variance + _median(variance) / 2)
    weights = prior
    for _ in range(5):
        solution, covariance = _weighted_fit(design, values, weights)
        squared = (values - design @ solution) ** 2 * prior
        spread = 2.2 * _median(squared) + 1e-9
        weights = prior / (1 + squared / (4 * spread))
    return solution, weights, math.sqrt(spread * np.trace(covariance))


def _median(values: np.ndarray) -> float:
    """`np.median` takes ten times as long on arrays this small."""
    return float(np.sort(values)[len(values) // 2])
