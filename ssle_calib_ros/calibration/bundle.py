"""The joint fit: the lens, Q, the board's flaws, and each view's board pose and boundary centre."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ssle_calib_ros.calibration.views import View
from ssle_calib_ros.tracking.orbit import PLAY_RADII, Sighting, commonest_zoom, fit_orbit
from ssle_common.distortion import COEFFICIENTS, Distortion

PRIOR_STDDEV = {"xi": 10, "k1": 10, "k2": 1, "k3": 1, "p1": 0.01, "p2": 0.01}
"""These hold only the coefficients that the boards leave free. Those not listed get 0.3."""
FIRST_FOCALS_RADII = (1.0, 2.0, 4.0)
FIRST_BARREL = -0.15
"""ξ over the focal length squared: about what endoscopes have at the rim."""
MIN_NOISE_PX = 0.02
OUTLIER_STDDEVS = 3.0
BOARD_STDDEV = 0.002
"""Of its flaws, as a share of its size: its bow along each side, and a stretch of the print."""
FLAWS, MIN_VIEWS_FOR_FLAWS = 3, 3
"""Fewer views cannot tell the board from the lens, and take the board as ten times as true."""
PER_VIEW = 8
"""Unknowns: the board's rotation vector and position, and the shift of the boundary's centre."""


@dataclass(frozen=True)
class Intrinsics:
    """As a `Lens`, but free to be anything on the way to the answer."""

    focal_radii: float
    principal_point_radii: tuple[float, float]
    distortion: Distortion

    @classmethod
    def from_vector(cls, model: str, vector: np.ndarray) -> "Intrinsics":
        focal, x, y, *coefficients = vector[: 3 + len(COEFFICIENTS[model])].tolist()
        return cls(focal, (x, y), Distortion(model, tuple(coefficients)))

    @property
    def vector(self) -> np.ndarray:
        return np.r_[self.focal_radii, self.principal_point_radii, self.distortion.coefficients]


@dataclass(frozen=True)
class Solution:
    views: list[View]
    intrinsics: Intrinsics
    covariance: np.ndarray
    """Of `Intrinsics.vector`."""
    q_radii: tuple[float, float] | None
    q_stddev_radii: float | None
    bow_m: float
    """How far the board's middle stands off its sides."""
    T_lens_board: np.ndarray
    """`(views, 4, 4)`."""
    errors_px: list[np.ndarray]
    """For each view, `(n, 2)` from the detected to the projected points."""

    @property
    def focal_stddev(self) -> float:
        """As a share of the focal length."""
        return math.sqrt(abs(self.covariance[0, 0])) / abs(self.intrinsics.focal_radii)

    @property
    def tilts_deg(self) -> np.ndarray:
        """Of each board, from facing the scope squarely."""
        return np.degrees(np.arccos(abs(self.T_lens_board[:, 2, 2]).clip(max=1)))

    @cached_property
    def view_rms_px(self) -> np.ndarray:
        return np.sqrt([(errors**2).sum(1).mean() for errors in self.errors_px])

    @cached_property
    def rms_px(self) -> float:
        return math.sqrt((np.vstack(self.errors_px) ** 2).sum(1).mean())


def fit_division(views: list[View], unturned: list[Sighting]) -> Solution:
    """In the division model, with no guess."""
    # A few views are enough to choose where to start.
    few = _Problem(views[:: 1 + len(views) // 5], [], "division")
    starts = (
        Intrinsics(focal, (0, 0), Distortion("division", (FIRST_BARREL * focal**2,)))
        for focal in FIRST_FOCALS_RADII
    )
    best = min((few.solve(start, steps=15) for start in starts), key=lambda fit: fit.rms_px)
    # Far from the answer, a board's tilt can come out reversed, so the poses are found again.
    return refit(refit(best, views, unturned, "division"), views, unturned, "division")


def refit(start: Solution, views: list[View], unturned: list[Sighting], model: str) -> Solution:
    """From an earlier solution in the same model, or in the division model."""
    guess = start.intrinsics
    if model != guess.distortion.model:
        (xi,), count = guess.distortion.coefficients, len(COEFFICIENTS[model])
        first = (xi + 1 / 3,) if model == "fisheye" else (xi, xi**2)
        distortion = Distortion(model, (*first, *(0.0,) * count)[:count])
        poses = start.T_lens_board if views is start.views else None
        guess = Intrinsics(guess.focal_radii, guess.principal_point_radii, distortion)
    else:
        poses = None
    noise_px = float(np.median(abs(np.vstack(start.errors_px)))) * 1.48
    problem = _Problem(views, unturned, model, max(noise_px, MIN_NOISE_PX))
    return problem.solve(guess, steps=60, T_lens_board=poses)


class _Problem:
    """The unknowns: the intrinsics; the board's flaws; Q and its pixel, if any; each view's own."""

    def __init__(
        self, views: list[View], unturned: list[Sighting], model: str, noise_px: float = 1.0
    ) -> None:
        self._views, self._model, self._noise_px = views, model, noise_px
        self._counts = [len(view.shot.detection.pixels) for view in views]
        self._view_of = np.repeat(np.arange(len(views)), self._counts)
        self._points_m = np.vstack([view.shot.detection.points_m for view in views])
        self._radii_px = np.array([view.pose.boundary.radius_px for view in views])
        self._rim_stddevs = np.array([view.shot.rim.stddev_px for view in views]) / self._radii_px
        self._turns = np.exp(1j * np.array([view.pose.notch_angle_rad for view in views]))
        fields = np.hstack([view.fields for view in views])
        self._fields = fields[0] + 1j * fields[1]
        self._priors = np.array([PRIOR_STDDEV.get(name, 0.3) for name in COEFFICIENTS[model]])
        self._lens_size = 3 + len(self._priors)
        board_stddev = BOARD_STDDEV / (1 if len(views) >= MIN_VIEWS_FOR_FLAWS else 10)
        self._priors = np.r_[self._priors, [board_stddev] * FLAWS]
        self._q_at = self._lens_size + FLAWS
        self._size_m = float(np.ptp(self._points_m, axis=0).max())
        self._flaws = self._flaw_shapes()

        sightings = [Sighting(v.pose.boundary, v.pose.notch_angle_rad) for v in views] + unturned
        self._orbiting = np.array(commonest_zoom(sightings))
        orbit = fit_orbit([sightings[index] for index in self._orbiting])
        self._orbit = orbit if orbit and orbit.q_radii is not None else None
        self._frame = sightings[self._orbiting[0]].boundary
        x, y = self._frame.from_pixel(*np.transpose([s.boundary.center_px for s in sightings]))
        self._centers = x + 1j * y
        self._shared = self._q_at + 4 * bool(self._orbit)

        # The view whose own unknowns each residual depends on; -1 for none.
        owners = np.where(self._orbiting < len(views), self._orbiting, -1)
        pairs = (self._view_of, np.arange(len(views)), owners if self._orbit else owners[:0])
        self._owners = np.r_[np.concatenate(pairs).repeat(2), np.full(len(self._priors), -1)]

    def solve(
        self, guess: Intrinsics, steps: int, T_lens_board: np.ndarray | None = None
    ) -> Solution:
        T = self._locate_boards(guess) if T_lens_board is None else T_lens_board
        per_view = np.c_[
            Rotation.from_matrix(T[:, :3, :3]).as_rotvec(), T[:, :3, 3], 0 * T[:, 0, :2]
        ]
        start = [np.r_[guess.vector, np.zeros(FLAWS)], per_view.ravel()]
        if self._orbit and (q := self._orbit.q_radii) is not None:
            start.insert(
                1, np.array((q.real, q.imag, *self._frame.from_pixel(*self._orbit.pivot_px)))
            )
        result = least_squares(
            self._residuals,
            np.concatenate(start),
            self._jacobian,
            x_scale="jac",
            loss="soft_l1",
            f_scale=OUTLIER_STDDEVS,
            ftol=1e-6,
            max_nfev=steps,
        )
        return self._solution(result.x, result.jac, result.fun)

    def _flaw_shapes(self) -> np.ndarray:
        """`(points, 3, FLAWS)`: how each flaw moves each point. None moves the board as a whole."""
        low, high = self._points_m[:, :2].min(0), self._points_m[:, :2].max(0)
        centered_m = self._points_m[:, :2] - (low + high) / 2
        shapes = np.zeros((len(centered_m), 3, FLAWS))
        shapes[:, 2, :2] = self._size_m * (1 / 3 - (2 * centered_m / (high - low)) ** 2)
        shapes[:, :2, 2] = centered_m * (1, -1)
        return shapes

    def _locate_boards(self, guess: Intrinsics) -> np.ndarray:
        normalised = (self._fields - complex(*guess.principal_point_radii)) / guess.focal_radii
        rays = np.stack(guess.distortion.undistort(normalised.real, normalised.imag), 1)
        T = np.tile(np.eye(4), (len(self._views), 1, 1))
        for index, pose in enumerate(T):
            ours = self._view_of == index
            _, rotation, position = cv2.solvePnP(
                self._points_m[ours], np.nan_to_num(rays[ours]).clip(-9, 9), np.eye(3), np.zeros(4)
            )
            pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rotation)[0], position.ravel()
        return T

    def _errors_radii(self, unknowns: np.ndarray) -> np.ndarray:
        """Complex, in the lens frame."""
        lens = Intrinsics.from_vector(self._model, unknowns)
        views = unknowns[self._shared :].reshape(-1, PER_VIEW)
        R = Rotation.from_rotvec(views[:, :3]).as_matrix()[self._view_of]
        flaws_m = self._flaws @ unknowns[self._lens_size : self._q_at]
        # A detector may number a board as if seen from behind.
        flaws_m[:, 2] *= np.sign(R[:, 2, 2])
        x, y, z = (
            np.einsum("nij,nj->ni", R, self._points_m + flaws_m) + views[self._view_of, 3:6]
        ).T
        x, y = lens.distortion.distort(x / z, y / z)
        shifts = (views[:, 6] + 1j * views[:, 7]) / self._turns
        projected = complex(*lens.principal_point_radii) + lens.focal_radii * (x + 1j * y)
        return projected + shifts[self._view_of] - self._fields

    def _residuals(self, unknowns: np.ndarray) -> np.ndarray:
        """In standard deviations: the points, the centres, their orbit, and the priors."""
        views = unknowns[self._shared :].reshape(-1, PER_VIEW)
        shifts = views[:, 6] + 1j * views[:, 7]
        points = self._errors_radii(unknowns) * self._radii_px[self._view_of] / self._noise_px
        parts = [points, shifts / (self._rim_stddevs + 1e-5)]
        if self._orbit:
            q, pivot = unknowns[self._q_at : self._shared].copy().view(complex)
            spokes = pivot - self._centers
            # Without an angle, only the length of the spoke is known.
            gaps = (abs(spokes) - abs(q)).astype(complex)
            gaps[: len(views)] = spokes[: len(views)] - shifts - q * self._turns
            parts.append(gaps[self._orbiting] / max(PLAY_RADII, self._orbit.residual_radii))
        priors = unknowns[3 : self._q_at] / self._priors
        return np.r_[np.concatenate(parts).view(float), priors]

    def _jacobian(self, unknowns: np.ndarray) -> np.ndarray:
        """By differences. Views are independent, so one nudge serves them all."""
        base, nudge = self._residuals(unknowns), 1e-8
        jacobian, owned = np.zeros((len(base), len(unknowns))), np.flatnonzero(self._owners >= 0)
        for column in range(self._shared + PER_VIEW):
            nudged = unknowns.copy()
            nudged[column if column < self._shared else np.s_[column::PER_VIEW]] += nudge
            slope = (self._residuals(nudged) - base) / nudge
            if column < self._shared:
                jacobian[:, column] = slope
            else:
                jacobian[owned, column + PER_VIEW * self._owners[owned]] = slope[owned]
        return jacobian

    def _solution(
        self, unknowns: np.ndarray, jacobian: np.ndarray, residuals: np.ndarray
    ) -> Solution:
        views = unknowns[self._shared :].reshape(-1, PER_VIEW)
        T = np.tile(np.eye(4), (len(views), 1, 1))
        T[:, :3, :3], T[:, :3, 3] = Rotation.from_rotvec(views[:, :3]).as_matrix(), views[:, 3:6]
        errors = self._errors_radii(unknowns) * (self._turns * self._radii_px)[self._view_of]
        errors_px = np.split(errors.view(float).reshape(-1, 2), np.cumsum(self._counts)[:-1])
        q_x, q_y = unknowns[self._q_at : self._q_at + 2].tolist()
        return Solution(
            self._views,
            Intrinsics.from_vector(self._model, unknowns),
            self._covariance(jacobian, residuals),
            (q_x, q_y) if self._orbit else None,
            self._orbit.error_radii if self._orbit else None,
            float(abs(unknowns[self._lens_size : self._q_at - 1]).max()) * self._size_m,
            T,
            errors_px,
        )

    def _covariance(self, jacobian: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """That of independent noise, plus that of errors which the points of one view share."""
        scale = np.linalg.norm(jacobian, axis=0) + 1e-12
        scaled = jacobian / scale
        inverse = np.linalg.inv(scaled.T @ scaled + 1e-13 * np.eye(len(scale)))
        ours = (inverse / np.outer(scale, scale))[: self._lens_size]
        bounded = residuals.clip(-OUTLIER_STDDEVS, OUTLIER_STDDEVS)
        pulls = (self._owners == np.arange(len(self._views))[:, None]) * bounded @ jacobian @ ours.T
        return ours[:, : self._lens_size] + pulls.T @ pulls
