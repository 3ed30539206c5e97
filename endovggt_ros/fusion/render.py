"""Pictures of a cloud."""

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import project
from ssle_common.geometry import Pinhole
from ssle_common.robot.poses import apply, from_vector

PANEL_PX, TILT_RAD = 420, 0.7
SAME_LAYER_SHARE = 0.03


def front_sums(
    cells: np.ndarray, z: np.ndarray, size: int, *values: np.ndarray
) -> list[np.ndarray]:
    """Over each pixel's nearest layer: the count of points, the sum of `z`, and of each value."""
    front = np.full((size, size), np.inf, np.float32)
    np.minimum.at(front.ravel(), cells, z)
    # A near surface hides what shows through the gaps between its points.
    shown = z < cv2.erode(front, np.ones((3, 3))).ravel()[cells] * (1 + SAME_LAYER_SHARE)
    columns = (None, *(each[shown] for each in (z, *values)))
    return [np.bincount(cells[shown], each, size**2).reshape(size, size) for each in columns]


def render(
    points: np.ndarray, colors: np.ndarray, camera: Pinhole, spread_px: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The mean colour and depth of each pixel's nearest layer; a depth of NaN if it has none."""
    size = camera.size_px
    pixels = project(points, camera).round().astype(np.int32)
    inside = ((pixels >= 0) & (pixels < size)).all(1)
    cells, z, colors = pixels[inside] @ (1, size), points[inside, 2], colors[inside]
    sums = np.stack(front_sums(cells, z, size, *colors.T), -1)
    spread = cv2.blur(sums.astype(np.float32), (spread_px,) * 2)
    means = spread[..., 1:] / np.where(spread[..., :1] > 1e-3, spread[..., :1], np.float32(np.nan))
    return np.nan_to_num(means[..., 1:]).round().astype(np.uint8), means[..., 0]


def picture(points: np.ndarray, colors: np.ndarray, path: np.ndarray) -> np.ndarray:
    """BGR: the cloud from behind its origin, the same by depth, and from the side with the path."""
    center = np.median(points, axis=0)
    reach = np.percentile(np.linalg.norm(points - center, axis=1), 99)
    near, far = np.percentile(points[:, 2], (1, 99))
    nearness = cv2.convertScaleAbs(((far - points[:, 2:]) / (far - near + 1e-9)).clip(0), alpha=255)
    by_depth = cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO)[:, 0]
    gain = 235 / max(np.percentile(colors, 99), 1)
    bright = cv2.convertScaleAbs(colors[:, ::-1], alpha=gain)
    panels = []
    for shades, tilt_rad in ((bright, 0), (by_depth, 0), (bright, TILT_RAD)):
        T = from_vector((0, tilt_rad, 0), (0, 0, 4 * reach)) @ from_vector((0, 0, 0), -center)
        camera = Pinhole(PANEL_PX, (1.5 if tilt_rad else 1.8) * PANEL_PX)
        panels.append(render(apply(T, points), shades, camera, 3)[0])
    line = project(apply(T, path), camera).round().astype(np.int32)
    cv2.polylines(panels[-1], [line], False, (0, 255, 0), 1, cv2.LINE_AA)
    cv2.circle(panels[-1], line[0].tolist(), 3, (0, 255, 0), -1)
    return np.hstack(panels)
