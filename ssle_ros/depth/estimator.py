"""Depth from a rectified frame: runs the back end, and judges the frame as a whole."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ssle_common.errors import InputError, Say
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX, Pinhole
from ssle_common.rig import Rig
from ssle_ros.depth.backends.backend import REFERENCE
from ssle_ros.depth.backends.choice import Chooser
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.judge import Judge

MIN_TOO_NEAR_PIXELS = 16
BLIND_RADIUS_PX = 22
"""Of a hole, so about 12° across. Edges, shadows and glints leave narrower ones."""


@dataclass(frozen=True)
class DepthFrame:
    """One frame's depth, in the scope's optical frame."""

    camera: Pinhole
    depth_m: np.ndarray
    """float32 `(256, 256)`; NaN for unknown, -Inf for too near."""
    stddev_m: np.ndarray
    """float32 `(256, 256)`; NaN where `depth_m` is not finite."""
    problem: str | None = None
    """Why the frame has no depth at all, unless that is only because it is too near."""
    lit: np.ndarray | None = None
    """bool `(256, 256)`: where there should be depth."""

    @classmethod
    def blind(cls, camera: Pinhole, problem: str) -> "DepthFrame":
        unknown = np.full((camera.size_px, camera.size_px), np.nan, np.float32)
        return cls(camera, unknown, unknown, problem)

    @property
    def too_near(self) -> bool:
        return bool(np.count_nonzero(self.depth_m == -np.inf) >= MIN_TOO_NEAR_PIXELS)

    @property
    def nearest_m(self) -> float:
        """The smallest depth; -Inf when a region is too near, NaN when one is blind.

        What hides the stripes may be nearer than all that shows around it.
        """
        if self.too_near:
            return -math.inf
        if self.lit is not None:
            holes = (np.isnan(self.depth_m) & self.lit).view(np.uint8)
            if cv2.distanceTransform(holes, cv2.DIST_L2, 3).max() > BLIND_RADIUS_PX:
                return math.nan
        measured = self.depth_m[self.depth_m > 0]
        return float(measured.min()) if measured.size else math.nan

    def points_m(self) -> np.ndarray:
        """float32 `(256, 256, 3)`; NaN where there is no depth."""
        z = np.where(self.depth_m > 0, self.depth_m, np.float32(np.nan))
        x, y = _rays(self.camera)
        return cv2.merge((x * z, y * z, z))

    def preview(self, range_m: tuple[float, float]) -> np.ndarray:
        """BGR: red for near to blue for far, magenta for too near, black for unknown."""
        near_m, far_m = range_m
        measured = self.depth_m > 0
        nearness = (far_m - np.where(measured, self.depth_m, far_m)) / (far_m - near_m)
        picture = cv2.applyColorMap(cv2.convertScaleAbs(nearness, alpha=255), cv2.COLORMAP_TURBO)
        picture[~measured] = 0
        picture[self.depth_m == -np.inf] = (255, 0, 255)
        return picture


_rays = cache(Pinhole.rays)


class DepthEstimator:
    def __init__(
        self,
        rig: Rig,
        model: Path | None = None,
        threads: int = 1,
        backend: str = REFERENCE,
        say: Say = lambda _: None,
    ) -> None:
        """`say` is told which back end runs, and why no other."""
        self.camera = Pinhole.covering(rig.lens, DEPTH_SIZE_PX)
        carrier = Carrier(rig)
        self.backend = Chooser(carrier, model, threads, say).open(backend)
        self.judge = Judge(carrier)

    def reset(self) -> None:
        """Forget earlier frames, when the next is unrelated."""
        self.judge.reset()

    def estimate(self, rectified: np.ndarray) -> DepthFrame:
        """`rectified` is the uint8 `(512, 512)` image of `Rectifier.rectify`."""
        return self.judged(rectified, self.run(rectified))

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The half of `estimate` that keeps no state. None for a black frame."""
        expected = (RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX)
        if rectified.shape != expected or rectified.dtype != np.uint8:
            raise InputError(
                f"the rectified image is {rectified.dtype} {rectified.shape}, "
                f"expected uint8 {expected}"
            )
        return self.backend.run(rectified) if cv2.countNonZero(rectified) else None

    def judged(
        self, rectified: np.ndarray, maps: tuple[np.ndarray, np.ndarray] | None
    ) -> DepthFrame:
        """The other half, for the frames in their order."""
        if maps is None:
            return DepthFrame.blind(self.camera, "the tracker has no lock on the scope")
        depth_m, stddev_m = maps
        depth_m, problem = self.judge.review(rectified, depth_m)
        stddev_m[np.isnan(depth_m)] = np.nan
        return DepthFrame(self.camera, depth_m, stddev_m, problem, self.judge.lit)
