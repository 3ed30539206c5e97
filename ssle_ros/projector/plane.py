"""One pair of images on a grid of the lens frame, with the board's plane behind each point."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ssle_calib_ros.calibration.views import View
from ssle_calib_ros.tracking.ring import on_sensor, sample
from ssle_common import geometry
from ssle_common.lens import Lens

GRID = 480
REACH_RADII = 0.988
"""Further out, the field stop's own edge darkens the image."""
STEPS = np.linspace(-1, 1, GRID)
WINDOW_PERIODS = 0.65
"""The standard deviation of the window in which the stripes' phase is measured."""
MIN_WINDOW_SHARE = 0.97
MIN_MODULATION = 0.08


@dataclass(frozen=True)
class Samples:
    """Arrays have a row and a column for each window."""

    points_m: np.ndarray
    """`(3, rows, columns)`, in the 3-D lens frame."""
    fields: np.ndarray
    """Complex points of the 2-D lens frame."""
    shifts: np.ndarray
    """In periods, from the stripes that were expected to those that show. NaN where none do."""
    on_board: np.ndarray


class PlaneView:
    """Arrays are `(GRID, GRID)`, over the lens frame from -1 to 1."""

    def __init__(self, view: View, stripes: np.ndarray, T_lens_board: np.ndarray, lens: Lens):
        self.name, self.lens = view.shot.name, lens
        self.plane = T_lens_board[:3, 2] / (T_lens_board[:3, 2] @ T_lens_board[:3, 3])
        """Its product with a ray `(x, y, 1)` is the inverse depth."""
        self.board_depths_m = view.shot.detection.depths_m(T_lens_board)
        x, y = np.meshgrid(STEPS, STEPS)
        self.fields = x + 1j * y
        pixels = np.dstack(view.pose.field_to_pixel(x, y)).astype(np.float32)
        blur_px = view.pose.boundary.radius_px / GRID
        lamp, self._stripes = (
            sample(cv2.GaussianBlur(image.astype(np.float32), (0, 0), blur_px), pixels)
            for image in (view.shot.image, stripes)
        )
        stop = geometry.Ellipse((0, 0), 1, complex(*lens.stop_stretch)).from_pixel(x, y)
        off_center, visible = np.hypot(*stop), on_sensor(pixels, stripes.shape)
        surround = visible & (off_center > 1.01)
        for levels in (lamp, self._stripes):
            levels -= np.median(levels[surround]) if surround.any() else levels[visible].min()
        self._lamp = np.maximum(lamp, 0.5)
        self.points_m = self.points_at(self.fields)
        self.valid = visible & (off_center < REACH_RADII)
        self.valid &= self.points_m[2] < 3 * self.board_depths_m.max()

        corners = np.ascontiguousarray(view.fields.T)
        self.on_board = np.zeros((GRID, GRID), np.uint8)
        hull = cv2.convexHull(((corners + 1) * (GRID - 1) / 2).round().astype(np.int32))
        cv2.fillConvexPoly(self.on_board, hull, 1)

    def points_at(self, fields: np.ndarray) -> np.ndarray:
        """`(3, ...)`: where the rays of these points of the lens frame meet the plane."""
        inward = fields / np.maximum(abs(fields) / 1.05, 1)
        rays = np.array(
            (*geometry.field_to_ray(self.lens, inward.real, inward.imag), 1 + 0 * inward.real)
        )
        return rays / np.maximum(np.tensordot(self.plane, rays, 1), 0.01)

    @cached_property
    def ratio(self) -> np.ndarray:
        """The projector's light over the lamp's, in which the print cancels."""
        return (self._stripes / self._lamp).astype(np.float32)

    def dark_rim_share(self) -> float:
        """How much of the field's outermost band the projector leaves dark."""
        lit = cv2.dilate(np.where(self.valid, self.ratio, 0), np.ones((GRID // 40,) * 2, np.uint8))
        band = self.valid & ~cv2.erode(self.valid.view(np.uint8), np.ones((5, 5), np.uint8)).view(
            bool
        )
        return float(np.mean(lit[band] < 0.4 * np.median(lit[self.on_board > 0])))

    def wave(self) -> complex:
        """The strongest stripes on the board, in periods per radius along x and y."""
        window = cv2.GaussianBlur(self.on_board * self.valid.astype(np.float32), (0, 0), GRID / 60)
        ripple = self.ratio / np.maximum(cv2.blur(self.ratio, (GRID // 8,) * 2), 1e-3) - 1
        power = abs(np.fft.rfft2(window * ripple.clip(-1, 2), (2 * GRID, 2 * GRID))) ** 2
        pitch = STEPS[1] - STEPS[0]
        waves = np.fft.rfftfreq(2 * GRID, pitch) + 1j * np.fft.fftfreq(2 * GRID, pitch)[:, None]
        return complex(waves.flat[np.argmax(power * (abs(waves) > 3))])

    def demodulate(self, expected: np.ndarray, period_radii: float, lit: np.ndarray) -> Samples:
        """`expected` is each grid point's stripe coordinate, and `lit` says which points count.

        In each window the stripes are fitted as the lamp's image times a sinusoid, plus haze.
        """
        centers = np.arange(-1, 1, period_radii)
        window = np.exp(-(((STEPS - centers[:, None]) / (WINDOW_PERIODS * period_radii)) ** 2) / 2)
        window /= WINDOW_PERIODS * period_radii * math.sqrt(math.tau) / (STEPS[1] - STEPS[0])
        window, used = window.astype(np.float32), (self.valid & lit).astype(np.float32)
        angle = (math.tau * expected).astype(np.float32)
        terms = np.array((self._lamp * np.sin(angle), self._lamp * np.cos(angle), self._lamp, used))
        columns = np.concatenate((terms, self._stripes[None]))
        sums = np.array([window @ (term * used * columns) @ window.T for term in terms], float)
        sums = sums.transpose(2, 3, 0, 1)
        normal = sums[..., :4] * (1 + 1e-4 * np.eye(4)) + 1e-9 * np.eye(4)
        sine, cosine = np.moveaxis(np.linalg.solve(normal, sums[..., 4:])[..., :2, 0], -1, 0)

        modulation = np.hypot(sine, cosine) * sums[..., 2, 3] / np.maximum(sums[..., 3, 4], 1)
        shows = (sums[..., 3, 3] > MIN_WINDOW_SHARE) & (modulation > MIN_MODULATION)
        fields = centers + 1j * centers[:, None]
        shifts = np.where(shows, np.arctan2(cosine, sine) / math.tau, np.nan)
        return Samples(
            self.points_at(fields), fields, shifts, window @ self.on_board @ window.T > 0.3
        )

    def ratio_at(self, fields: np.ndarray) -> np.ndarray:
        """For `(rows, columns)` complex points; NaN outside the field."""
        points = (np.dstack((fields.real, fields.imag)) + 1) * (GRID - 1) / 2
        return sample(np.where(self.valid, self.ratio, np.nan), points.astype(np.float32))
