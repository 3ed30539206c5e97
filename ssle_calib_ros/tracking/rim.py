"""The precise boundary: a robust ellipse through the edge points of the ring image."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ssle_calib_ros.tracking.edges import BLURS, OFFSETS, find_edges
from ssle_calib_ros.tracking.ring import (
    EDGE_MARGIN_PX,
    directions,
    median,
    on_sensor,
    ring_points,
    sample,
)
from ssle_common.geometry import Ellipse

SECTORS = 240
RAYS_PER_SECTOR = 7
FOLLOWED_SECTORS, DISTINCT_RADII = 100, 0.0002
"""Following takes only this many sectors of a rim that they fit this well. The filter helps."""
FINEST_PITCH_PX = 0.38
USUAL_FOCUS = 14.0
FOCUS_GAIN = 0.25
"""Each change of blur moves the radius a little, so a sequence averages it."""
MIN_SUPPORT = 0.35
"""The share of the rim in view that must show an edge on the outline."""
MIN_SECTORS = SECTORS // 12
ELLIPSE_PX, ELLIPSE_RADII = 1.0, 0.002
"""An outline keeps its usual shape unless the edge strays from that by more than both of these."""
SETTLED_SCATTER = 0.9
STRETCH_PRIOR_RADII = 0.05
"""Keeps the shape of a short arc from running wild."""

_RAYS = directions(SECTORS)[0].astype(complex)
# What the centre, the radius and the stretch each add to the edge's offset in each sector.
_DESIGN = np.stack(
    (_RAYS.real, _RAYS.imag, np.ones(SECTORS), (_RAYS**2).real, (_RAYS**2).imag), axis=1
)
_RIDGE = np.diag((1e-6, 1e-6, 1e-6, 1, 1))


@dataclass(frozen=True)
class _Evidence:
    """The edge points as a linear problem: five offsets in pixels from the ellipse `base`."""

    base: Ellipse
    normal: np.ndarray
    best: np.ndarray
    scatter: float
    """The variance of unit weight."""
    design: np.ndarray
    """The rows of `_DESIGN` whose edge lies on the outline."""
    residuals_px: np.ndarray
    """Of those rows."""

    def ellipse(self, offsets_px: np.ndarray) -> Ellipse:
        dx, dy, dr, a, b = (offsets_px / self.base.radius_px).tolist()
        moved = Ellipse(
            self.base.to_pixel(dx, dy), self.base.radius_px * (1 + dr), self.base.stretch
        )
        return moved.stretched(complex(a, b) / (1 + dr))

    def hold(self, stretch: complex) -> tuple[Ellipse, float, float]:
        """The best ellipse of this shape, its stddev, and how far the edge strays from it."""
        wanted = self.base.stretch_to(stretch) * self.base.radius_px
        change = np.array((0, 0, 0, wanted.real, wanted.imag)) - self.best
        covariance = cv2.invert(self.normal[:3, :3])[1]
        change[:3] = -covariance @ (self.normal[:3, 3:] @ change[3:])
        gaps = self.design @ change
        found = self.ellipse(self.best + change)
        return (
            Ellipse(found.center_px, found.radius_px, stretch),
            math.sqrt(self.scatter * abs(covariance.trace())),
            math.sqrt(2 * (gaps @ gaps) / len(gaps)),
        )


@dataclass(frozen=True)
class Rim:
    """A fitted boundary, and how well it is known."""

    outline: Ellipse
    stddev_px: float
    """Of centre and radius together, given the shape."""
    out_of_round_px: float
    """How far the edge in view strays from the shape that was asked for."""
    pitch_px: float
    """Of the samples along the radius."""
    focus: float
    """As in `Edges`."""
    dim_contrast: float
    """Grey levels between field and surround, where the rim is dimmest but for a tenth."""
    support: float
    """The share of the rim in view whose edge lies on the outline."""
    in_view: float
    """The share of the rim that is on the sensor."""
    evidence: _Evidence

    @property
    def blur_px(self) -> float:
        """The standard deviation of the edge's blur."""
        return float(BLURS[round(self.focus)]) * self.pitch_px

    @property
    def lumpiness_px(self) -> float:
        """The edge's waves of three and four to a turn. Uneven light makes them, a tilt none."""
        rays = self.evidence.design[:, :2] @ (1, 1j)
        waves = (self.evidence.residuals_px @ rays**order for order in (3, 4))
        return 2 * math.hypot(*map(abs, waves)) / len(rays)

    @property
    def free_outline(self) -> Ellipse:
        """The best ellipse of any shape. Of a short arc, only the part in view is precise."""
        return self.evidence.ellipse(self.evidence.best)

    def shaped(self, stretch: complex) -> "Rim":
        """With an outline of this shape, unless the edge plainly has another."""
        outline, stddev_px, out_of_round_px = self.evidence.hold(stretch)
        if out_of_round_px > max(ELLIPSE_PX, ELLIPSE_RADII * outline.radius_px):
            outline = self.free_outline
        return replace(self, outline=outline, stddev_px=stddev_px, out_of_round_px=out_of_round_px)


def fit_rim(image: np.ndarray, guess: Ellipse, stretch: complex) -> Rim | None:
    """From a guess that is a few pixels off, preferring this shape. None if it does not settle."""
    # The finer the pitch, the less the profiles reach into what lies near the rim.
    finest_px = max(FINEST_PITCH_PX, guess.radius_px / 600)
    for pitch_px in (finest_px, 2 * finest_px, 4 * FINEST_PITCH_PX)[: 2 + (finest_px < 0.6)]:
        if rim := _settle(image, guess, stretch, pitch_px):
            if pitch_px > finest_px and rim.blur_px < 1.5 * pitch_px:
                rim = _settle(image, rim.outline, stretch, pitch_px / 2) or rim
            return rim if rim.support >= MIN_SUPPORT else None
    return None


def _settle(image: np.ndarray, guess: Ellipse, stretch: complex, pitch_px: float) -> Rim | None:
    """Unroll, find edge points and fit, until the points lie straight."""
    focus = USUAL_FOCUS
    for _ in range(6):
        rim = _fit_once(image, guess, stretch, pitch_px, focus, 1, SECTORS)
        if rim is None or _moved(rim) < 1:
            return rim
        guess, focus = rim.outline, rim.focus
    return None


def follow_rim(
    image: np.ndarray, guess: Ellipse, stretch: complex, last: Rim, refocus: bool
) -> Rim | None:
    """The quick form of `fit_rim`, for a boundary that is still much like `last`."""
    most = FOLLOWED_SECTORS if last.stddev_px < DISTINCT_RADII * guess.radius_px else SECTORS
    gain = FOCUS_GAIN if refocus else 0
    rim = _fit_once(image, guess, stretch, last.pitch_px, last.focus, gain, most)
    if rim and _moved(rim) > 2:
        rim = _fit_once(image, rim.outline, stretch, rim.pitch_px, rim.focus, FOCUS_GAIN, SECTORS)
        rim = rim if rim and _moved(rim) <= 2 else None
    if rim is None or rim.support < max(MIN_SUPPORT, 0.85 * last.support):
        return None
    return rim


def _moved(rim: Rim) -> float:
    """In samples, how far the outline lies from its guess."""
    return rim.outline.distance_px(rim.evidence.base) / rim.pitch_px


def _fit_once(
    image: np.ndarray,
    guess: Ellipse,
    stretch: complex,
    pitch_px: float,
    focus: float,
    gain: float,
    most_sectors: int,
) -> Rim | None:
    offsets_px = OFFSETS * pitch_px
    sectors = _in_view(guess, offsets_px, image.shape)
    in_view = len(sectors) / SECTORS
    if len(sectors) < MIN_SECTORS:
        return None
    sectors = sectors[:: max(1, len(sectors) // most_sectors)]
    rays = directions(SECTORS, RAYS_PER_SECTOR).take(sectors, 1)
    samples = sample(image, ring_points(guess, offsets_px, rays)).astype(np.float32)
    mean = np.full(RAYS_PER_SECTOR, 1 / RAYS_PER_SECTOR, np.float32)
    edges = find_edges(mean @ samples.reshape(-1, *rays.shape), focus, gain)
    if edges.too_soft or len(edges.profile) < MIN_SECTORS:
        return None

    design, values_px = _DESIGN[sectors[edges.profile]], edges.position * pitch_px
    prior = 1 / (STRETCH_PRIOR_RADII * guess.radius_px) ** 2
    best, normal, scatter = _robust_fit(design, values_px, edges.variance * pitch_px**2, prior)
    residuals_px = values_px - design @ best
    on_outline = np.flatnonzero(abs(residuals_px) < max(1.5, 0.004 * guess.radius_px))
    if len(on_outline) < MIN_SECTORS:
        return None
    dim_contrast = float(np.sort(edges.contrast)[len(design) // 10])
    evidence = _Evidence(guess, normal, best, scatter, design[on_outline], residuals_px[on_outline])
    support = len(on_outline) / len(sectors)
    return Rim(guess, 0, 0, pitch_px, edges.focus, dim_contrast, support, in_view, evidence).shaped(
        stretch
    )


def _in_view(guess: Ellipse, offsets_px: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The sectors whose whole profile lies on the sensor."""
    (x, y), (height, width) = guess.center_px, shape
    reach_px = (guess.radius_px + offsets_px[-1]) * (1 + abs(guess.stretch))
    if min(x, y, width - 1 - x, height - 1 - y) > reach_px + EDGE_MARGIN_PX:
        return np.arange(SECTORS)
    inner, outer = on_sensor(ring_points(guess, offsets_px[[0, -1]], _RAYS), shape)
    return np.flatnonzero(inner & outer)


def _robust_fit(
    design: np.ndarray, values: np.ndarray, variance: np.ndarray, stretch_prior: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Reweighted least squares with a Cauchy loss: solution, normal matrix and scatter."""
    # A bright edge is not as exact as its noise suggests, so no point may outweigh the rest.
    prior = 1 / (variance + median(variance) / 2)
    weights, ridge = prior, stretch_prior * _RIDGE
    scatter = math.inf
    for _ in range(6):
        weighted = design.T * weights
        normal = weighted.dot(design) + ridge
        solution = cv2.invert(normal)[1].dot(weighted.dot(values))
        squared = (values - design.dot(solution)) ** 2 * prior
        before, scatter = scatter, 2.2 * median(squared) + 1e-9
        if scatter > SETTLED_SCATTER * before:
            break
        weights = prior / (1 + squared / (4 * scatter))
    return solution, normal, scatter
