"""The map: points with a confidence, each refined or forgotten by the keyframes that see it."""

from dataclasses import dataclass, field, fields, replace

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX, Surface, masked_blur, project
from endovggt_ros.fusion.render import front_sums
from ssle_common.geometry import Pinhole
from ssle_common.robot.poses import apply

MAX_POINTS = 400_000
"""Past this, those unseen for longest go."""
SAME_STDDEVS, MIN_SAME_SHARE = 3.0, 0.01
HIDDEN_SHARE = 0.1
"""A point this far behind a surface is hidden by it. A nearer one is where that surface was."""
MAX_VIEWS = 8
"""A point's weight stops at this many views, so that it follows a slow drift."""


@dataclass(frozen=True)
class Surfels:
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    colors: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.uint8))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    """The inverse variance of the depth."""
    ages: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """Keyframes since it was last seen."""

    def fused(self, surface: Surface, colors: np.ndarray, T_map_view: np.ndarray) -> "Surfels":
        """With one more view, whose `colors` are `(SIZE_PX, SIZE_PX, 3)`."""
        seen, pixels, z = self._in_view(surface.camera, T_map_view)
        cells = _cells(pixels)
        view_weights = 1 / (surface.stddev_share * surface.depth) ** 2
        depth, new_weight = _depth_at(surface.depth, pixels, cells), view_weights.ravel()[cells]
        slack = np.maximum(
            SAME_STDDEVS * np.sqrt(1 / new_weight + 1 / self.weights[seen]), MIN_SAME_SHARE * z
        )
        same = abs(depth - z) < slack

        # Beside an edge, a point may belong to either side.
        around = np.ones((3, 3))
        nearest = cv2.erode(np.nan_to_num(surface.depth, nan=np.inf), around).ravel()[cells]
        farthest = cv2.dilate(np.nan_to_num(surface.depth), around).ravel()[cells]
        moved = (z < nearest - slack) | (
            (z > farthest + slack) & (z < farthest * (1 + HIDDEN_SHARE))
        )
        keep = np.ones(len(self.points), bool)
        keep[seen[moved & (depth > 0)]] = False

        points, shades, weights, ages = (
            self.points,
            self.colors.copy(),
            self.weights.copy(),
            self.ages + 1,
        )
        index, new_weight, origin = (
            seen[same],
            new_weight[same],
            T_map_view[:3, 3].astype(np.float32),
        )
        pull = new_weight / (new_weight + weights[index])
        # Whole arrays are updated faster than chosen rows of them.
        stretch = np.zeros((len(points), 1), np.float32)
        stretch[index, 0] = pull * (depth[same] / z[same] - 1)
        points = points + (points - origin) * stretch
        old = shades.take(index, 0).astype(np.float32)
        shades[index] = (
            old + pull[:, None] * (colors.reshape(-1, 3).take(cells[same], 0) - old) + 0.5
        )
        weights[index], ages[index] = (
            np.minimum(weights[index] + new_weight, MAX_VIEWS * new_weight),
            0,
        )

        covered = np.zeros((SIZE_PX, SIZE_PX), np.uint8)
        covered.ravel()[cells[same]] = 1
        gapless = np.maximum(covered, cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((2, 2))))
        fresh = (gapless == 0) & (surface.depth > 0)
        added = apply(T_map_view, surface.rays[fresh] * surface.depth[fresh, None])
        return Surfels(
            np.concatenate((points.compress(keep, 0), added)),
            np.concatenate((shades.compress(keep, 0), colors[fresh])),
            np.concatenate((weights[keep], view_weights[fresh])),
            np.concatenate((ages[keep], np.zeros(len(added), np.int32))),
        )._bounded()

    def moved(self, T_new_old: np.ndarray, scale: float) -> "Surfels":
        points = apply(T_new_old, scale * self.points)
        return replace(self, points=points, weights=self.weights / scale**2)

    def seen_from(self, camera: Pinhole, T_map_view: np.ndarray) -> Surface:
        """The nearest layer, smoothed over the gaps between its points."""
        seen, pixels, z = self._in_view(camera, T_map_view)
        counts, sums, weights = front_sums(_cells(pixels), z, SIZE_PX, self.weights[seen])
        depth, weight = (
            masked_blur(each / counts.clip(1), counts > 0, 1) for each in (sums, weights)
        )
        depth[cv2.blur((counts > 0).astype(np.float32), (3, 3)) < 0.3] = np.nan
        return Surface(camera, depth, 1 / (depth * np.sqrt(weight.clip(1e-12) / MAX_VIEWS)))

    def _in_view(self, camera: Pinhole, T_map_view: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which points, their pixels and their depths."""
        points = apply(np.linalg.inv(T_map_view), self.points)
        pixels = project(points, camera)
        inside = (pixels > -0.5) & (pixels < SIZE_PX - 0.5)
        seen = np.flatnonzero(inside[:, 0] & inside[:, 1])
        return seen, pixels.take(seen, 0), points[:, 2].take(seen)

    def _bounded(self) -> "Surfels":
        if len(self.points) <= MAX_POINTS:
            return self
        recent = np.sort(np.argpartition(self.ages, MAX_POINTS)[:MAX_POINTS])
        return Surfels(*(getattr(self, each.name)[recent] for each in fields(self)))


def _cells(pixels: np.ndarray) -> np.ndarray:
    x, y = pixels.round().astype(np.int32).T
    return y * SIZE_PX + x


def _depth_at(depth: np.ndarray, pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Between pixels, to first order. `cv2.remap` takes only 32,767 points in a row."""
    offsets = pixels - pixels.round()
    down, across = (np.nan_to_num(slope).ravel()[cells] for slope in np.gradient(depth))
    return depth.ravel()[cells] + across * offsets[:, 0] + down * offsets[:, 1]
