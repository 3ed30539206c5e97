"""Finding the boundary with no prior, to within a pixel or two."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from ssle_calib_ros.ring import directions, ring_image
from ssle_common.geometry import Circle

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


def search_boundary(image: np.ndarray) -> Iterator[Circle]:
    """Circles with much dark-to-bright edge on them and darkness outside, the likeliest first."""
    factor = max(1, round(min(image.shape) / SEARCH_SIZE_PX))
    small = shrink(image, factor)
    black, bright = np.percentile(small[::3, ::3], (2, 95))
    if bright - black < 4:
        return
    for points, weights in _edge_points(small, black, bright):
        circle = _consensus_circle(points, weights, small.shape)
        if circle and _dark_outside(small, circle, black, bright):
            x, y = (factor * (c + 0.5) - 0.5 for c in circle.center_px)
            yield Circle((x, y), factor * circle.radius_px)


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of `factor` pixels a side, from the top left corner."""
    height, width = (side // factor for side in image.shape)
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _edge_points(
    small: np.ndarray, black: float, bright: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of `MIN_STEPS`, `(2, n)` points and their weights, on rays from the middle."""
    moments = cv2.moments((small > black + 0.1 * (bright - black)).view(np.uint8))
    center = np.array((moments["m10"], moments["m01"])) / moments["m00"]
    height, width = small.shape
    reach = math.hypot(max(center[0], width - center[0]), max(center[1], height - center[1]))
    inward = np.arange(reach, MIN_RADIUS_SHARE * min(height, width) / 2, -1.0)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (3, 3), 0.7)
    levels, visible = ring_image(smooth, Circle(tuple(center), 0), inward, RAYS, 1)

    # In logarithms a dim rim against black counts as much as a bright edge within the field.
    levels = np.maximum(levels - black, 0)
    log = np.log(levels + 3)
    rise = log[2:] - log[:-2]
    outer, inner, middle = levels[:-4], levels[4:], rise[1:-1]
    step, dark = inner - outer, (outer < 0.15 * (bright - black)) & visible[:-4]
    noise = np.median(abs(step[dark])) if dark.any() else 0
    peak = (middle >= rise[:-2]) & (middle > rise[2:])
    peak &= (outer < 0.3 * (bright - black)) & visible[:-4]
    for min_step in MIN_STEPS:
        ray, row = np.nonzero((peak & (step > max(min_step, 5 * noise) + 0.4 * outer)).T)
        rank = np.arange(len(ray)) - np.searchsorted(ray, ray)
        ray, row, rank = (array[rank < len(EDGE_WEIGHTS)] for array in (ray, row, rank))
        points = center[:, None] + inward[row + 2] * directions(RAYS)[:, ray]
        yield points, np.take(EDGE_WEIGHTS, rank)


def _consensus_circle(
    points: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]
) -> Circle | None:
    """RANSAC, then least squares on the points that agree."""
    if len(weights) < RAYS // 12:
        return None
    # A circle is x² + y² = a x + b y + c, which is linear in (a, b, c).
    design, squares = np.vstack((points, np.ones(len(weights)))).T, (points**2).sum(0)
    chances = weights**2 / (weights**2).sum()
    triples = np.random.default_rng(0).choice(len(weights), (TRIALS, 3), p=chances)
    triples = triples[abs(np.linalg.det(design[triples])) > 1]
    models = np.linalg.solve(design[triples], squares[triples, None])[..., 0]

    for _ in range(3):
        x, y = models[:, 0] / 2, models[:, 1] / 2
        radii = np.sqrt(models[:, 2] + x * x + y * y)
        possible = (radii > MIN_RADIUS_SHARE * min(shape)) & (radii < 0.6 * math.hypot(*shape))
        possible &= (x > 0) & (x < shape[1]) & (y > 0) & (y < shape[0])
        if not possible.any():
            return None
        agree = abs(squares - models @ design.T) < 2 * TOLERANCE_PX * radii[:, None]
        best = np.argmax(possible * (agree @ weights))
        models = np.linalg.lstsq(design[agree[best]], squares[agree[best]], rcond=None)[0][None]
    return Circle((float(x[best]), float(y[best])), float(radii[best]))


def _dark_outside(small: np.ndarray, circle: Circle, black: float, bright: float) -> bool:
    """A field stop hides the scene; the edge of a round organ does not."""
    offsets = circle.radius_px * np.array((0.03, 0.08, 0.15, 0.25, 0.4))
    levels, visible = ring_image(small, circle, offsets, RAYS, 1)
    return bool(visible.any() and np.mean(levels[visible] < black + 0.15 * (bright - black)) > 0.7)
