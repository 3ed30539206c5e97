"""Depth from parallax, once the poses are known. It restores the steps that a spline cannot."""

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX, Keyframe, Surface, masked_blur, project
from ssle_common.robot.poses import apply

STRIDE = 2
OFFSETS = (0.45 * np.sinh(1.6 * np.linspace(-1, 1, 25)) / np.sinh(1.6)).astype(np.float32)
"""The changes in log depth that are tried."""
CHECKED, RIM_PX = slice(4, None, 8), 9
MAX_DIFFERENCE = 40
"""In texture levels. It keeps a hidden point from outweighing its other views."""
WINDOWS = (5, 13)
USUAL_DIFFERENCE, PRIOR_STDDEV = 13, 0.07
CONFIRMED_SHARE, MAX_STEP_SHARE, MAX_STDDEV_SHARE = 0.02, 0.08, 0.25
"""Of the depth."""
REFINED_SHARE = 0.3
"""Of the network's own error, once geometry has corrected it."""


def swept(host: Keyframe, others: list[Keyframe]) -> Surface:
    """The host's surface, moved along each ray to where the others' texture agrees with its own.

    Where nothing has texture, or the camera has not shifted, it stays as it is.
    """
    grid = (slice(None, None, STRIDE),) * 2
    depth, usable = host.depth()[grid], _inner(host)[grid]
    filled = np.where(depth > 0, depth, np.nanmean(depth))
    inverse = np.exp(-OFFSETS)[:, None, None] / filled
    costs = (
        np.mean([_differences(host, other, inverse) for other in others], 0, np.float32) * usable
    )
    costs = np.ascontiguousarray(costs.transpose(1, 2, 0))
    costs = np.mean([cv2.blur(costs, (side, side)) for side in WINDOWS], 0)
    # Where even the best offset matches badly, as on a moving highlight, the costs say little.
    costs *= (USUAL_DIFFERENCE / (costs.min(-1, keepdims=True) + 2)) ** 2
    costs += (OFFSETS / PRIOR_STDDEV) ** 2 / 2
    chances = np.exp(np.maximum(costs.min(-1, keepdims=True) - costs, -30))
    chances /= chances.sum(-1, keepdims=True)
    offset = cv2.medianBlur(chances @ OFFSETS, 5)
    change = cv2.resize(masked_blur(offset, depth > 0, 0), (SIZE_PX,) * 2)
    return Surface(
        host.surface.camera, host.surface.depth * np.exp(change), host.surface.stddev_share
    )


def trusted(host: Keyframe, others: list[Keyframe]) -> Surface:
    """The pixels of a predicted depth that another view bears out, if there is one.

    The skirts that join an edge's two sides go too.
    """
    points, surface = host.points(), host.surface
    depth = points[..., 2]
    steps = cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, np.ones((5, 5)))
    confirmed = np.full(depth.shape, not others)
    for other in others:
        moved = apply(np.linalg.inv(other.T_map_view) @ host.T_map_view, points)
        x, y = cv2.split(project(moved, other.surface.camera))
        seen = cv2.remap(other.depth(), x, y, cv2.INTER_NEAREST)
        confirmed |= abs(seen - moved[..., 2]) < CONFIRMED_SHARE * seen
    sure = confirmed & (steps < MAX_STEP_SHARE) & (surface.stddev_share < MAX_STDDEV_SHARE)
    kept = np.where(sure, depth, np.float32(np.nan))
    return Surface(surface.camera, kept, REFINED_SHARE * surface.stddev_share)


def _differences(host: Keyframe, other: Keyframe, inverse_depth: np.ndarray) -> np.ndarray:
    """uint8, for each offset and each sampled pixel."""
    assert host.texture and other.texture
    grid = (slice(None, None, STRIDE),) * 2
    P = (other.surface.camera.K @ (np.linalg.inv(other.T_map_view) @ host.T_map_view)[:3]).astype(
        np.float32
    )
    turned = np.einsum("ij,yxj->iyx", P[:, :3], host.surface.rays[grid])
    x, y, z = (
        (turned[i] + P[i, 3] * inverse_depth).reshape(-1, turned.shape[-1]) for i in range(3)
    )
    z = np.maximum(z, 1e-3)
    seen = cv2.remap(other.texture.fine, x / z, y / z, cv2.INTER_LINEAR)
    own = np.tile(host.texture.fine[grid], (len(OFFSETS), 1))
    differences = np.minimum(cv2.absdiff(seen, own), MAX_DIFFERENCE).reshape(inverse_depth.shape)
    # A view that loses the point at some offsets would favour the others.
    x, y, z = (
        each.reshape(inverse_depth.shape)[CHECKED].reshape(-1, each.shape[1]) for each in (x, y, z)
    )
    shown = cv2.remap(_inner(other), x / z, y / z, cv2.INTER_NEAREST)
    return differences * shown.reshape(-1, *differences.shape[1:]).min(0)


def _inner(keyframe: Keyframe) -> np.ndarray:
    """Without the rim, where some of the lamp's falloff is left in the texture."""
    assert keyframe.texture
    return cv2.erode(keyframe.texture.usable.view(np.uint8), np.ones((RIM_PX,) * 2))
