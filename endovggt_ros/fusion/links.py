"""What two keyframes say about each other."""

from dataclasses import dataclass

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX, Keyframe, project, sample
from ssle_common.robot.poses import apply

SPACING_PX, WINDOW_PX = 10, 15
BEST_MATCH_PX = 0.15
PIXELS_PER_INDEPENDENT_ERROR = 25
"""Errors in a window are correlated, so that it averages fewer of them than it has pixels."""
_STEPS = np.arange(SPACING_PX // 2 + 3, SIZE_PX - 3, SPACING_PX)
GRID = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)


@dataclass(frozen=True)
class Link:
    """Points of the host, and where the target sees them."""

    host: Keyframe
    target: Keyframe
    pixels: np.ndarray
    """int `(n, 2)`, in the host."""
    seen_px: np.ndarray
    """`(n, 2)`, in the target."""
    weights: np.ndarray
    """`(n, 2, 2)`: turns a miss in pixels into standard deviations; 0 for a point with no match.

    A vessel fixes a point only across itself.
    """
    same_surface: bool = True
    """The points should also lie on the target's depth."""


def surface_link(host: Keyframe, target: Keyframe) -> Link:
    pixels = GRID[host.surface.depth[GRID[:, 1], GRID[:, 0]] > 0]
    return Link(host, target, pixels, np.zeros(pixels.shape), np.zeros((len(pixels), 2, 2)))


def matched_link(host: Keyframe, target: Keyframe, levels: int, same_surface: bool) -> Link:
    """The target is first warped onto the host, so that Lucas-Kanade finds only what is left.

    With one pyramid level it matches the fine textures, and with more the coarse ones.
    """
    assert host.texture and target.texture
    own, other = (
        each.fine if levels == 1 else each.coarse for each in (host.texture, target.texture)
    )
    link = surface_link(host, target)
    warp, warped, shared = _warped(host, target, other)
    clear = cv2.blur(shared.astype(np.float32), (WINDOW_PX,) * 2) > 0.85
    chosen = np.flatnonzero(clear[link.pixels[:, 1], link.pixels[:, 0]])
    if len(chosen):
        starts = link.pixels[chosen].astype(np.float32)
        ends, found, errors = cv2.calcOpticalFlowPyrLK(
            own, warped, starts, None, winSize=(WINDOW_PX,) * 2, maxLevel=levels
        )
        seen_px = sample(warp, ends)
        good = (found[:, 0] > 0) & (abs(seen_px - SIZE_PX / 2).max(1) < SIZE_PX / 2)
        chosen = chosen[good]
        link.seen_px[chosen] = seen_px[good]
        link.weights[chosen] = _weights(own, starts[good], errors[good, 0])
    return Link(host, target, link.pixels, link.seen_px, link.weights, same_surface)


def likeness(host: Keyframe, target: Keyframe) -> tuple[float, float]:
    """The share of the host that the target sees, and their textures' correlation there."""
    assert host.texture and target.texture
    _, warped, shared = _warped(host, target, target.texture.coarse)
    a, b = (levels[shared] - np.float32(128) for levels in (host.texture.coarse, warped))
    overlap = len(a) / max(1, int(host.texture.usable.sum()))
    return overlap, float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))


def _warped(
    host: Keyframe, target: Keyframe, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each host pixel's place in the target, the texture there, and where both are usable."""
    assert host.texture and target.texture
    T_target_host = np.linalg.inv(target.T_map_view) @ host.T_map_view
    warp = project(apply(T_target_host, host.points()), target.surface.camera)
    x, y = cv2.split(warp)
    warped = cv2.remap(levels, x, y, cv2.INTER_LINEAR, borderValue=(128,))
    usable = cv2.remap(target.texture.usable.view(np.uint8), x, y, cv2.INTER_NEAREST)
    return warp, warped, host.texture.usable & (usable > 0)


def _weights(host: np.ndarray, starts: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """From each window's gradients, against the difference that is left after its match."""
    if not len(starts):
        return np.empty((0, 2, 2))
    dx, dy = (cv2.Sobel(host, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    moments = cv2.blur(cv2.merge((dx * dx, dx * dy, dx * dy, dy * dy)), (WINDOW_PX,) * 2)
    strengths, directions = np.linalg.eigh(sample(moments, starts).reshape(-1, 2, 2))
    noise = (errors[:, None] + 1) ** 2
    # Noise has gradients too, and those fix nothing.
    strengths = (strengths - 0.1 * noise).clip(1e-6) * WINDOW_PX**2 / PIXELS_PER_INDEPENDENT_ERROR
    stddev_px = np.sqrt(BEST_MATCH_PX**2 + noise / strengths)
    return directions.transpose(0, 2, 1) / stddev_px[..., None]
