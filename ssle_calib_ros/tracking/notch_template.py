"""A notch's template: a patch around it, and a linear model of the levels in that patch."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ssle_calib_ros.tracking.ring import blurred_step, median, sample
from ssle_common.geometry import ScopePose
from ssle_common.lens import Notch
from ssle_common.notch_shape import inside_stop, mean_width_rad

SAMPLES_PER_HEIGHT = 20
ROWS = np.arange(-3, SAMPLES_PER_HEIGHT + 6)
"""A patch's points run outward from just inside the boundary, one column after another."""


@dataclass(frozen=True)
class Step:
    """What one linear fit says of a patch."""

    turn_rad: float
    """The turn that best lays the template on it."""
    variance: float
    flank_error_radii: float
    """How far its flanks lie from the template's."""
    softness: float
    """How much more blurred than the template it is, as a share of that blur."""


@dataclass(frozen=True)
class Shape:
    """The notch under one blur. Arrays are flat, with one entry for each point of the patch."""

    tip_radii: float
    grid: np.ndarray
    """`(points, 3)`: x and y in radii with the notch on +x, and 1."""
    reach_radii: float
    """Of the patch, from the notch's foot."""
    opening: np.ndarray
    """1 where the field stop lets light through."""
    turn: np.ndarray
    """The change of `opening` per radian that the notch turns."""
    errors: np.ndarray
    """`(3, points)`: its change with the blur, and with the flanks' slope and width."""
    outside: np.ndarray
    """The indices of the points that lie clear of the boundary."""
    shut: np.ndarray
    open: np.ndarray
    """Those of them that are wholly dark, and those that are mostly lit."""

    def sample(self, image: np.ndarray, pose: ScopePose) -> np.ndarray | None:
        """The image's levels at the patch's points; None if the sensor's edge cuts the notch."""
        tip_x, tip_y = pose.field_to_pixel(self.tip_radii, 0.0)
        if not (0 <= tip_x <= image.shape[1] - 1 and 0 <= tip_y <= image.shape[0] - 1):
            return None
        (x0, y0), (x1, y1), (x2, y2) = (pose.field_to_pixel(*p) for p in ((0, 0), (1, 0), (0, 1)))
        # Sampling floats keeps the fractions of a grey level that a dim notch needs.
        reach = self.reach_radii * pose.boundary.radius_px * (1 + abs(pose.boundary.stretch)) + 2
        left, top = max(int(x1 - reach), 0), max(int(y1 - reach), 0)
        crop = image[top : int(y1 + reach), left : int(x1 + reach)].astype(np.float32)
        affine = np.array(((x1 - x0, y1 - y0), (x2 - x0, y2 - y0), (x0 - left, y0 - top)), "f4")
        return sample(crop, (self.grid @ affine)[None])[0]

    def likeness(self, patch: np.ndarray, min_level: float) -> tuple[float, float]:
        """The correlation with the patch, and the notch's level over the field's at its foot.

        Both are 0 if too little light comes through the notch.
        """
        if not (len(self.shut) and len(self.open)):
            return 0.0, 0.0
        # Judged on the notch's middle level, since a stripe may light a part of it.
        black = float(patch[self.shut].sum()) / len(self.shut)
        level = median(patch[self.open]) - black
        if level < min_level:
            return 0.0, 0.0
        clipped = np.minimum(patch[self.outside], black + 1.5 * level)
        foot_level = max(median(patch[:: len(ROWS)]) - black, 1e-3)
        return _correlation(clipped, self.opening[self.outside]), level / foot_level

    def symmetry(self, patch: np.ndarray) -> float:
        """The correlation of the mark with its mirror image."""
        mirrored = patch.reshape(-1, len(ROWS))[::-1].ravel()
        return _correlation(patch[self.outside], mirrored[self.outside])


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return cv2.compareHist(a, b, cv2.HISTCMP_CORREL)


@dataclass(frozen=True)
class Template:
    shape: Shape
    lighting: np.ndarray
    """`(terms, points)`: polynomials for the scene behind the opening."""
    basis: np.ndarray
    """`(terms + 4, points)`, orthonormal: the lit opening, the black level and `Shape.errors`."""
    to_terms: np.ndarray
    """From coordinates in `basis` to the amount of each of those."""

    def step(self, patch: np.ndarray) -> Step:
        """One Gauss-Newton step on the angle. All else is linear, and projected out."""
        # At this size, `dot` takes a third less time than `@`.
        coordinates = self.basis.dot(patch)
        terms = self.to_terms.dot(coordinates)
        turn = self.shape.turn * terms[: len(self.lighting)].dot(self.lighting)
        turn -= self.basis.dot(turn).dot(self.basis)
        residual, gain = patch - coordinates.dot(self.basis), 1 / (float(turn.dot(turn)) + 1e-9)
        influence = turn * residual
        # Neighbouring samples share pixels, which about doubles the variance.
        variance = 2 * float(influence.dot(influence)) * gain**2
        level, *_, sharper, slope, width = terms.tolist()
        level = max(level, 1e-9)
        flank_error = math.hypot(width, slope / 4) / level
        return Step(float(turn.dot(residual)) * gain, variance, flank_error, -sharper / level)


@lru_cache(maxsize=128)
def template(notch: Notch, blur_radii: float, lighting_degree: int) -> Template:
    """The same points serve every blur and degree of one notch."""
    shape = _shape(notch, blur_radii)
    x, y, _ = shape.grid.T.astype(float)
    u, v = (x - 1) / notch.height_radii - 0.5, y / mean_width_rad(notch)
    us, vs = (np.vander(w, lighting_degree + 1, increasing=True).T for w in (u, v))
    lighting = np.vstack([row * vs[: len(vs) - degree] for degree, row in enumerate(us)])
    model = np.vstack((lighting * shape.opening, np.ones_like(x), shape.errors))
    gram = model @ model.T
    inverse = np.linalg.inv(np.linalg.cholesky(gram + np.diag(1e-10 * gram.diagonal() + 1e-30)))
    return Template(shape, *(a.astype(np.float32) for a in (lighting, inverse @ model, inverse.T)))


@lru_cache(maxsize=16)
def _patch(notch: Notch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Complex points around the notch, their distance inside the stop, and its change per turn."""
    pitch = notch.height_radii / SAMPLES_PER_HEIGHT
    columns = math.ceil(math.radians(notch.half_width_deg) / pitch) + 8
    across = pitch * np.r_[-columns : columns + 1]
    points = ((1 + pitch * ROWS) + 1j * across[:, None]).ravel()
    nudge = pitch / 10
    before, inside, after = (
        inside_stop(notch, points * np.exp(1j * nudge * n)) for n in (1, 0, -1)
    )
    return points, inside, (after - before) / (2 * nudge)


@lru_cache(maxsize=64)
def _shape(notch: Notch, blur_radii: float) -> Shape:
    (points, inside, turn), height = _patch(notch), notch.height_radii
    opening, nudge = blurred_step(inside / blur_radii), blur_radii / 10
    edge = (blurred_step((inside + nudge) / blur_radii) - opening) / nudge
    edge = (edge + (opening - blurred_step((inside - nudge) / blur_radii)) / nudge) / 2
    wider = edge * (inside > 1 - abs(points))
    errors = np.array((edge * inside, wider * ((points.real - 1) / height - 0.5), wider))
    outside = np.flatnonzero(abs(points) > 1 + min(2 * blur_radii, 0.3 * height))
    return Shape(
        tip_radii=1 + height,
        grid=np.stack((points.real, points.imag, np.ones(len(points))), 1).astype(np.float32),
        reach_radii=float(abs(points - 1).max()),
        opening=opening.astype(np.float32),
        turn=(edge * turn).astype(np.float32),
        errors=errors,
        outside=outside,
        shut=outside[opening[outside] <= 0.05],
        open=outside[opening[outside] >= 0.7],
    )
