"""Finding the boundary with no prior, to within a pixel or two."""

import math
from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from ssle_calib_ros.tracking.ring import directions, median, on_sensor, ring_points, sample
from ssle_common.geometry import Ellipse

SEARCH_SIZE_PX = 270
RAYS = 120
EDGE_WEIGHTS = (1.0, 0.4, 0.2)
"""For each ray's first edges from outside. The brightest is often the lit disc, or a trocar."""
MIN_STEPS = (1.5, 0.7, 8.0)
"""Grey levels that make an edge: usually, for a rim that hardly shows, and past glare outside."""
TOLERANCE_PX = 1.0
TRIALS = 160
MIN_RADIUS_SHARE = 0.15
"""Of the image's shorter side."""
MAX_STRETCH = 0.2
ELLIPSE_GAIN = 1.2
"""An ellipse is tried as well if it has this many times the best circle's edge points."""


def search_boundary(image: np.ndarray) -> Iterator[Ellipse]:
    """Outlines with much dark-to-bright edge on them and darkness outside, the likeliest first."""
    factor = max(1, round(min(image.shape) / SEARCH_SIZE_PX))
    small = shrink(image, factor)
    # With only the corners outside the rim, the surround is a very small share of the frame.
    levels = np.sort(small[2:-2:2, 2:-2:2], axis=None, kind="stable")
    darkest, bright = (float(levels[int(share * len(levels))]) for share in (0.003, 0.95))
    black = float(levels[np.searchsorted(levels, darkest + 2, "right") // 2])
    if bright - black < 4:
        return
    for points, weights in _edge_points(small, black, bright):
        for outline in _consensus(points, weights, small.shape):
            if _dark_outside(small, outline, black, bright):
                x, y = (factor * (c + 0.5) - 0.5 for c in outline.center_px)
                yield Ellipse((x, y), factor * outline.radius_px, outline.stretch)


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of `factor` pixels a side, from the top left corner."""
    # Halving has a fast path in OpenCV.
    step = 2 if factor % 2 == 0 else factor
    height, width = (side // step for side in image.shape)
    whole = image[: height * step, : width * step]
    small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
    return small if step == factor else shrink(small, factor // step)


def _edge_points(
    small: np.ndarray, black: float, bright: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of `MIN_STEPS`, complex points and their weights, on rays from the middle."""
    moments = cv2.moments((small > black + 0.1 * (bright - black)).view(np.uint8))
    x, y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    height, width = small.shape
    reach = math.hypot(max(x, width - x), max(y, height - y))
    inward = np.arange(reach + 4, MIN_RADIUS_SHARE * min(height, width) / 2, -1.0)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (3, 3), 0.7)
    rays = directions(RAYS)[0]
    pixels = ring_points(Ellipse((x, y), 0), inward, rays)
    visible = on_sensor(pixels, small.shape)[2:-2]

    # In logarithms a dim rim against black counts as much as a bright edge within the field.
    levels = np.maximum(sample(smooth, pixels) - black, 0)
    log = np.log(levels + 3)
    rise = log[2:] - log[:-2]
    outer, inner, middle = levels[:-4], levels[4:], rise[1:-1]
    step, dark = inner - outer, (outer < 0.15 * (bright - black)) & visible
    noise = median(abs(step[dark][::3])) if dark.any() else 0
    peak = (middle >= rise[:-2]) & (middle > rise[2:]) & (outer < 0.3 * (bright - black))
    ray, row = np.nonzero((peak & visible).T)
    excess = step[row, ray] - 0.4 * outer[row, ray]
    # Logarithms put a bright edge too far out, so the point moves to the middle of its rise.
    climb = np.maximum(np.diff(levels[row + np.arange(5)[:, None], ray], axis=0), 1e-3)
    points = complex(x, y) + (inward[row] - (np.arange(4) + 0.5) @ climb / climb.sum(0)) * rays[ray]
    for min_step in MIN_STEPS:
        chosen = np.flatnonzero(excess > max(min_step, 5 * noise))
        rank = np.arange(len(chosen)) - np.searchsorted(ray[chosen], ray[chosen])
        first = rank < len(EDGE_WEIGHTS)
        yield points[chosen[first]], np.take(EDGE_WEIGHTS, rank[first])


def _consensus(
    points: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]
) -> Iterator[Ellipse]:
    """The best circle, after the best ellipse if that has many more points."""
    if len(weights) < RAYS // 12:
        return
    circle, circle_score = _ransac(points, weights, shape, 3)
    if circle_score * ELLIPSE_GAIN < np.count_nonzero(weights == EDGE_WEIGHTS[0]):
        ellipse, score = _ransac(points, weights, shape, 5)
        if ellipse and score > ELLIPSE_GAIN * circle_score:
            yield ellipse
    if circle:
        yield circle


@cache
def _draws(count: int) -> np.ndarray:
    return np.random.default_rng(0).random((TRIALS, count))


def _ransac(
    points: np.ndarray, weights: np.ndarray, shape: tuple[int, ...], terms: int
) -> tuple[Ellipse | None, float]:
    """Of 3 terms for a circle and 5 for an ellipse, with least squares on the points that agree."""
    # A conic is |z|² = c + Re(conj(b) z) + Re(conj(q) z²), which is linear in c, b and q.
    columns = (np.ones(len(points)), points.real, points.imag, (points**2).real, (points**2).imag)
    design, squares = np.stack(columns[:terms], 1), abs(points) ** 2
    chances = np.cumsum(weights**2)
    picks = np.searchsorted(chances, _draws(terms) * chances[-1])
    picks = picks[abs(np.linalg.det(design[picks])) > 1]
    models = np.linalg.solve(design[picks], squares[picks, None])[..., 0]

    for _ in range(3):
        centers, radii, stretches = _conics(models)
        possible = (radii > MIN_RADIUS_SHARE * min(shape)) & (radii < 0.6 * math.hypot(*shape))
        possible &= (centers.real > 0) & (centers.real < shape[1]) & (abs(stretches) < MAX_STRETCH)
        possible &= (centers.imag > 0) & (centers.imag < shape[0])
        if not possible.any():
            return None, 0.0
        agree = abs(squares - models @ design.T) < 2 * TOLERANCE_PX * radii[:, None]
        best = np.argmax(scores := possible * (agree @ weights))
        models = np.linalg.lstsq(design[agree[best]], squares[agree[best]], rcond=None)[0][None]
    center = (float(centers[best].real), float(centers[best].imag))
    return Ellipse(center, float(radii[best]), complex(stretches[best])), float(scores[best])


def _conics(models: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Complex centres, radii and stretches; NaN for what is no ellipse."""
    b = models[:, 1] + 1j * models[:, 2]
    q = models[:, 3] + 1j * models[:, 4] if models.shape[1] > 3 else 0 * b
    with np.errstate(all="ignore"):
        flatness = 1 - abs(q) ** 2
        centers = (b + q * b.conj()) / (2 * flatness)
        stretches = q / (1 + np.sqrt(flatness))
        size = (models[:, 0] + (b.conj() * centers).real / 2) * (1 + abs(stretches) ** 2)
        return centers, np.sqrt(size) / (1 - abs(stretches) ** 2), stretches


def _dark_outside(small: np.ndarray, outline: Ellipse, black: float, bright: float) -> bool:
    """A field stop hides the scene; the edge of a round organ does not."""
    offsets = outline.radius_px * np.array((0.015, 0.04, 0.08, 0.15, 0.25, 0.4))
    points = ring_points(outline, offsets, directions(RAYS))
    levels = sample(small, points)[on_sensor(points, small.shape)]
    return bool(levels.size and np.mean(levels < black + 0.15 * (bright - black)) > 0.7)
