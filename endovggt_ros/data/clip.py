"""A few frames of one sweep, with their truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ssle_common.geometry import Pinhole
from ssle_common.robot.poses import apply, rescaled


@dataclass(frozen=True)
class Clip:
    """Seen by a square, centred pinhole. Lengths are in any unit."""

    images: np.ndarray
    """uint8 `(frames, size, size, 3)` RGB; 0 outside the field."""
    depth: np.ndarray
    """float32 `(frames, size, size)`; 0 where unknown."""
    T_world_camera: np.ndarray
    """`(frames, 4, 4)`."""
    half_view: float
    """The tangent of half the field of view."""
    one_unit: bool = True
    """False if the depth is missing, or has another unit than the poses."""

    def normalised(self) -> "Clip":
        """In the first camera's frame, with the points a mean distance of 1 from it, as in VGGT."""
        T = np.linalg.inv(self.T_world_camera[0]) @ self.T_world_camera
        points = [
            apply(pose, unproject(depth, self.half_view)[depth > 0])
            for pose, depth in zip(T, self.depth, strict=True)
        ]
        distances = np.linalg.norm(np.concatenate(points), axis=1)
        unit = distances.mean() if distances.size else 1.0
        return replace(self, depth=self.depth / unit, T_world_camera=rescaled(T, 1 / unit))

    def depth_at(self, size_px: int) -> np.ndarray:
        """Sampled and not averaged, which would join an edge's two sides."""
        nearest = cv2.INTER_NEAREST_EXACT
        return np.stack([cv2.resize(d, (size_px,) * 2, interpolation=nearest) for d in self.depth])


@dataclass(frozen=True)
class ClipRef:
    origin: str
    """Clips of one origin show the same scene, and so must stay on one side of a split."""
    name: str
    """Different for each clip."""
    load: Callable[[int], Clip]
    """At about this size in pixels."""


def camera_for(size_px: int, half_view: float) -> Pinhole:
    return Pinhole(size_px, size_px / 2 / half_view)


def unproject(depth: np.ndarray, half_view: float) -> np.ndarray:
    """A square depth image to `(size, size, 3)` points."""
    x, y = camera_for(len(depth), half_view).rays()
    return np.stack((x * depth, y * depth, depth), -1)
