"""The notch's template: a patch of the lens frame, and a linear model of the levels in it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ssle_calib_ros.ring import blurred_step
from ssle_common.geometry import ScopePose, inside_notch
from ssle_common.rig import Notch

SAMPLES_PER_HEIGHT = 20


@dataclass(frozen=True)
class Step:
    """What one linear fit says of a patch."""

    turn_rad: float
    """The turn that best lays the template on it."""
    variance: float
    flank_error_radii: float
    """How far its flanks lie from the template's, half way up."""


@dataclass(frozen=True)
class Template:
    """Arrays are flat, with one entry for each point of the patch."""

    blur_radii: float
    tip_radii: float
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
    """`(terms + 4, points)`: the lit opening, the black level, and errors of blur, slope, width."""
    solver: np.ndarray
    """The pseudo-inverse of `model`."""

    def sample(self, image: np.ndarray, pose: ScopePose) -> np.ndarray | None:
        """The image's levels at the template's points; None if the sensor's edge cuts the notch."""
        tip_x, tip_y = pose.field_to_pixel(self.tip_radii, 0.0)
        if not (0 <= tip_x <= image.shape[1] - 1 and 0 <= tip_y <= image.shape[0] - 1):
            return None
        x, y = pose.field_to_pixel(self.x_radii, self.y_radii)
        left, top = max(int(x.min()), 0), max(int(y.min()), 0)
        crop = image[top : int(y.max()) + 2, left : int(x.max()) + 2].astype(np.float32)
        x, y = (x - left).astype(np.float32), (y - top).astype(np.float32)
        patch = cv2.remap(crop, x[None], y[None], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return patch[0].astype(float)

    def step(self, patch: np.ndarray) -> Step:
        """One Gauss-Newton step on the angle. All else is linear, and projected out."""
        terms = self.solver @ patch
        residual = patch - terms @ self.model
        turn = self.turn * (terms[: len(self.lighting)] @ self.lighting)
        turn -= (self.solver @ turn) @ self.model
        influence = turn * residual / (turn @ turn + 1e-9)
        # Neighbouring samples share pixels, which about doubles the variance.
        variance = 2 * float(influence @ influence)
        return Step(float(influence.sum()), variance, abs(terms[-1]) / max(terms[0], 1e-9))


@lru_cache(maxsize=64)
def template(notch: Notch, blur_radii: float, lighting_degree: int) -> Template:
    """The same points serve every blur and degree of one notch."""
    height, half_width = notch.height_radii, math.radians(notch.half_width_deg)
    pitch = height / SAMPLES_PER_HEIGHT
    columns = math.ceil(1.5 * half_width / pitch)
    rows = np.arange(-3, SAMPLES_PER_HEIGHT + 6)
    x, y = (
        grid.ravel()
        for grid in np.meshgrid(1 + pitch * rows, pitch * np.r_[-columns : columns + 1])
    )

    def opening(turn_rad: float = 0, grow: float = 0, blur: float = blur_radii) -> np.ndarray:
        flank = inside_notch(notch, x + turn_rad * y, y - turn_rad * x) + grow
        return blurred_step(np.maximum(1 - np.hypot(x, y), flank) / blur)

    nudge, plain = blur_radii / 10, opening()
    turn = (opening(nudge) - opening(-nudge)) / (2 * nudge)
    wider = (opening(grow=nudge) - opening(grow=-nudge)) / (2 * nudge)
    softer = opening(blur=1.1 * blur_radii) - plain
    u, v, orders = (x - 1) / height - 0.5, y / half_width, range(lighting_degree + 1)
    lighting = np.array([u**i * v**j for i in orders for j in orders if i + j in orders])
    model = np.vstack((lighting * plain, np.ones_like(x), softer, wider * u, wider))
    outside = np.hypot(x, y) > 1 + min(2 * blur_radii, 0.3 * height)
    solver = np.linalg.pinv(model.T)
    return Template(blur_radii, 1 + height, x, y, plain, outside, turn, lighting, model, solver)
