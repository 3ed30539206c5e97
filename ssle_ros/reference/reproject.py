"""The Zivid's cloud as a depth for each pixel of the scope."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ssle_common import geometry
from ssle_common.geometry import ScopePose
from ssle_common.lens import Lens
from ssle_ros.reference.clouds import MIN_POINTS, Cloud, Grid

BEHIND_SHARE = 0.03
"""A point this much further than the z-buffer is hidden."""
GAP_CELLS, MARGIN_CELLS = 7, 3
"""A near surface's points lie further apart in the scope's view. It hides gaps this wide too."""
FLANK_M, STEP_SHARE, NEAREST_M = 0.0025, 0.1, 0.04
"""The Zivid loses an object's steep flanks. So a step in depth hides this much beside it too."""
MAX_ROUGHNESS_SHARE, MAX_ROUGHNESS_MEDIANS = 0.003, 2.0
"""Points that stray from their local plane by this share of depth, and by this many times the
usual noise, lie on two surfaces."""
MAX_EXTRAPOLATION_CELLS = 0.8
MIN_SPAN = 0.05
"""Of the cloud's rays. Less is a speck or a line."""


def reproject(
    cloud: Cloud, T_lens_zivid: np.ndarray, lens: Lens, pose: ScopePose, shape: tuple[int, ...]
) -> np.ndarray:
    """float32 metres for each pixel of a raw image of this shape; NaN outside the validity mask."""
    depth_m = np.full(shape, np.nan, np.float32)
    rays, inverse = _in_view(cloud.points_m, T_lens_zivid, lens)
    if len(inverse) < MIN_POINTS or np.ptp(rays, axis=1).min() < MIN_SPAN:
        return depth_m
    grid = Grid(rays, 1.3)
    cells = grid.cells(rays)
    unseen_rays, unseen_inverse = _in_view(_unseen_surface(cloud), T_lens_zivid, lens)
    front = grid.largest(
        np.append(cells, grid.cells(unseen_rays)), np.append(inverse, unseen_inverse)
    )
    front = cv2.morphologyEx(front, cv2.MORPH_CLOSE, np.ones((GAP_CELLS,) * 2))
    front = cv2.dilate(front, np.ones((MARGIN_CELLS,) * 2))
    flank_cells = round(FLANK_M * min(front.max(), 1 / NEAREST_M) / grid.pitch)
    beside = cv2.dilate(front, np.ones((2 * min(flank_cells, max(grid.shape)) + 1,) * 2, np.uint8))
    least = np.maximum((1 - BEHIND_SHARE) * front, (1 - STEP_SHARE) * beside)
    shown = inverse > least.reshape(-1)[cells]
    surface = _local_planes(grid, rays[:, shown], inverse[shown])
    surface[~(surface > least)] = np.nan

    field = pose.pixel_to_field(*np.indices(shape, np.float32)[::-1])
    inside = np.hypot(*field) < 1
    maps = np.full((2, *shape), -9, np.float32)
    maps[:, inside] = grid.pixels(
        np.array(geometry.field_to_ray(lens, *(f[inside] for f in field)))
    )
    return 1 / cv2.remap(surface, maps[0], maps[1], cv2.INTER_LINEAR, borderValue=np.nan)


def _in_view(
    points_m: np.ndarray, T_lens_zivid: np.ndarray, lens: Lens
) -> tuple[np.ndarray, np.ndarray]:
    """The scope's rays `(2, n)` to those points that it may see, and their inverse depths."""
    x, y, z = points = T_lens_zivid[:3, :3] @ points_m.T + T_lens_zivid[:3, 3:]
    points = points[:, np.hypot(x, y) < 1.05 * geometry.field_extent(lens) * z]
    return points[:2] / points[2], 1 / points[2]


def _unseen_surface(cloud: Cloud) -> np.ndarray:
    """Points across each of the Zivid's holes, at the depth of the nearest point that it has.

    The Zivid looks from the side, so it may see the background that lies behind a hole for the
    scope. These points hide that background, and give no depth themselves.
    """
    grid = Grid(cloud.rays, 1.3)
    inverse = grid.largest(grid.cells(cloud.rays), 1 / cloud.points_m[:, 2])
    holes = inverse == 0
    nearest = distance_transform_edt(holes, return_distances=False, return_indices=True)
    depth_m = 1 / inverse[tuple(nearest[:, holes])]
    return (
        np.vstack((grid.rays(np.array(holes.nonzero()[::-1])), np.ones_like(depth_m))) * depth_m
    ).T


def _local_planes(grid: Grid, rays: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """Each cell's inverse depth, from a plane through the points around it; NaN if none fits.

    The z-buffer's own values lean toward the scope, on slopes and by the Zivid's noise.
    """
    cells, (x, y) = grid.cells(rays), grid.pixels(rays)
    weight = grid.smooth_sum(cells, np.ones_like(x), 1.0)

    def mean(values: np.ndarray) -> np.ndarray:
        return grid.smooth_sum(cells, values, 1.0) / np.maximum(weight, 1e-9)

    mx, my, mz = mean(x), mean(y), mean(inverse)
    xx, yy, xy = mean(x * x) - mx * mx + 0.01, mean(y * y) - my * my + 0.01, mean(x * y) - mx * my
    xz, yz = mean(x * inverse) - mx * mz, mean(y * inverse) - my * mz
    slope_x, slope_y = np.array((yy * xz - xy * yz, xx * yz - xy * xz)) / (xx * yy - xy * xy)
    variance = mean(inverse * inverse) - mz * mz - slope_x * xz - slope_y * yz
    rows, columns = np.indices(grid.shape)
    dx, dy = columns - mx, rows - my
    valid = (weight > 0.08) & (np.hypot(dx, dy) < MAX_EXTRAPOLATION_CELLS)
    if valid.any():
        roughness = np.sqrt(variance.clip(0)) / np.maximum(mz, 1e-9)
        usual = float(np.median(roughness[valid]))
        valid &= roughness < max(MAX_ROUGHNESS_SHARE, MAX_ROUGHNESS_MEDIANS * usual)
    return np.where(valid, mz + slope_x * dx + slope_y * dy, np.nan).astype(np.float32)
