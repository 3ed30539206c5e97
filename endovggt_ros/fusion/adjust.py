"""Bundle adjustment over a few keyframes: their poses, and the bend of each predicted depth.

Gauss-Newton with Cauchy weights. A pose's step is a shift and a turn in its own frame.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from endovggt_ros.fusion.keyframe import KNOTS, SIZE_PX, SPLINE, Keyframe, project, sample
from endovggt_ros.fusion.links import Link
from ssle_common.robot.poses import apply, from_vector, rotation_of

POSE = 6
ARM_STDDEV = np.repeat((0.0001, np.radians(0.05)), 3)
"""In metres and radians, between nearby poses. Most of a hand-eye error is common to them."""
BEND_SLOPE, BEND_CURVE = 0.06, 0.03
"""The usual first and second difference between knots, in the error of a predicted log depth."""
MIN_STDDEV_SHARE, MIN_SHARED_STDDEV_SHARE = 0.002, 0.01
"""Of a depth: for one point, and for each of many, since a frame's errors do not average out."""
CAUCHY_STDDEVS = 1.5
STEP_STDDEV = (0.1, 0.1, 0.3)
"""Damps each step, where nothing else does: a shift in depths, a turn in radians, and a bend."""


def _smoothness() -> np.ndarray:
    eye = np.eye(KNOTS)
    slope, curve = np.diff(eye, axis=0) / BEND_SLOPE, np.diff(eye, 2, axis=0) / BEND_CURVE
    line = slope.T @ slope + curve.T @ curve
    return np.kron(line, eye) + np.kron(eye, line)


SMOOTHNESS = _smoothness()


@dataclass(frozen=True)
class _Rows:
    """Misses in standard deviations, each of one point of a link."""

    points: np.ndarray
    misses: np.ndarray
    gradients: np.ndarray
    """`(n, 3)`: against the point's position in the target's frame."""
    target_bends: np.ndarray | None = None
    """`(n, KNOTS²)`: against the target's bend."""


def adjust(links: list[Link], free: list[Keyframe], steps: int, hold_first: bool = False) -> None:
    """Move the `free` keyframes. Others hold still, and so fix the origin and the scale.

    Where there are no others and no arm, `hold_first` gives that job to the first.
    """
    sizes = [POSE + (0 if each.bend is None else KNOTS**2) for each in free]
    ends = np.cumsum(sizes)
    places = {
        each: slice(end - size, end) for each, end, size in zip(free, ends, sizes, strict=True)
    }
    for _ in range(steps):
        H, g = np.zeros((ends[-1],) * 2), np.zeros(ends[-1])
        for link in links:
            _add_link(link, places, H, g)
        for keyframe, place in places.items():
            _add_priors(keyframe, H[place, place], g[place], hold_first and keyframe is free[0])
        try:
            step = -cho_solve(cho_factor(H, overwrite_a=True, check_finite=False), g)
        except np.linalg.LinAlgError:  # Rounding has outweighed the damping. The estimate stands.
            return
        for keyframe, place in places.items():
            shift, turn, bend = np.split(step[place], (3, POSE))
            keyframe.T_map_view = keyframe.T_map_view @ from_vector(turn, shift)
            if keyframe.bend is not None:
                keyframe.bend = keyframe.bend + bend.clip(-0.5, 0.5)


def surface_misses(link: Link) -> np.ndarray:
    """How far those of the host's points that the target sees lie off its surface."""
    return _on_surface(link, _placed(link)[-1], MIN_STDDEV_SHARE).misses


def _placed(link: Link) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The knots' shares of the host's points, `T_target_host`, and the points in both frames."""
    host, (x, y) = link.host, link.pixels.T
    depth, shares = host.surface.depth[y, x], np.empty(0)
    if host.bend is not None:
        shares = _knot_shares(link.pixels)
        depth = depth * np.exp(shares @ host.bend.astype(np.float32))
    points = host.surface.rays[y, x] * depth[:, None]
    T = np.linalg.inv(link.target.T_map_view) @ host.T_map_view
    return shares, T, points, apply(T, points)


def _knot_shares(pixels: np.ndarray) -> np.ndarray:
    x, y = pixels.round().astype(int).clip(0, SIZE_PX - 1).T
    return (SPLINE[y, :, None] * SPLINE[x, None]).reshape(len(pixels), KNOTS**2)


def _add_link(link: Link, places: dict[Keyframe, slice], H: np.ndarray, g: np.ndarray) -> None:
    shares, T, points, moved = _placed(link)
    kinds = [_on_matches(link, moved)]
    if link.same_surface:
        # The map has averaged many frames, and must hold the window against drift.
        min_share = MIN_SHARED_STDDEV_SHARE if link.target.texture else MIN_STDDEV_SHARE
        kinds.append(_on_surface(link, moved, min_share))
    for rows in kinds:
        if not len(rows.points):
            continue
        # Far from the answer every miss is large, and the weights must not reject them all.
        scale = CAUCHY_STDDEVS * max(1.0, float(np.median(abs(rows.misses))))
        weights = (1 / np.sqrt(1 + (rows.misses / scale) ** 2)).astype(np.float32)[:, None]
        of_target = (weights * rows.gradients).astype(np.float32)
        of_host, own = of_target @ T[:3, :3].astype(np.float32), points[rows.points]
        host = [of_host, np.cross(own, of_host)]
        if link.host.bend is not None:
            host.append(shares[rows.points] * (of_host * own).sum(1, keepdims=True))
        target = [-of_target, np.cross(of_target, moved[rows.points])]
        if rows.target_bends is not None:
            target.append(weights * rows.target_bends)
        blocks = [
            (slice(place.start, place.start + J.shape[1]), J)
            for keyframe, J in ((link.host, np.hstack(host)), (link.target, np.hstack(target)))
            if (place := places.get(keyframe))
        ]
        for row, J in blocks:
            g[row] += J.T @ (weights[:, 0] * rows.misses).astype(np.float32)
            for column, other in blocks:
                if row.start <= column.start:  # Cholesky reads only the upper triangle.
                    H[row, column] += J.T @ other


def _on_matches(link: Link, moved: np.ndarray) -> _Rows:
    camera = link.target.surface.camera
    chosen = np.flatnonzero(link.weights.any((1, 2)) & (moved[:, 2] > 1e-6))
    weights, points = link.weights[chosen], moved[chosen]
    misses = weights @ (project(points, camera) - link.seen_px[chosen])[..., None]
    sideways = weights * (camera.focal_px / points[:, 2, None, None])
    gradients = np.concatenate(
        (sideways, -sideways @ (points[:, :2] / points[:, 2:])[..., None]), -1
    )
    return _Rows(chosen.repeat(2), misses.ravel(), gradients.reshape(-1, 3))


def _on_surface(link: Link, moved: np.ndarray, min_share: float) -> _Rows:
    """From the point to the plane that the target sees along the same ray."""
    target, (x, y) = link.target.surface, link.pixels.T
    if not len(moved):
        return _Rows(np.empty(0, int), np.empty(0), np.empty((0, 3)))
    pixels = project(moved, target.camera)
    normals, depth, share = (
        sample(m, pixels) for m in (target.normals, target.depth, target.stddev_share)
    )
    share = np.hypot(share, link.host.surface.stddev_share[y, x]).clip(min_share)
    chosen = np.flatnonzero(np.isfinite(normals[:, 0] + depth + share))
    points, depth = moved[chosen], depth[chosen]
    if (bend := link.target.bend) is not None:
        shares = _knot_shares(pixels[chosen])
        depth = depth * np.exp(shares @ bend.astype(np.float32))
    gradients = normals[chosen] / (share[chosen] * depth)[:, None]
    reach = (gradients * points).sum(1)
    # The standard deviation grows with the target's depth too. Without that, all would shrink.
    target_bends = None if bend is None else -shares * reach[:, None]
    return _Rows(chosen, reach * (1 - depth / points[:, 2]), gradients, target_bends)


def _add_priors(keyframe: Keyframe, H: np.ndarray, g: np.ndarray, held: bool) -> None:
    shift, turn, bend = STEP_STDDEV
    typical = np.nanmean(keyframe.surface.depth[::8, ::8])
    typical *= 1 if keyframe.bend is None else np.exp(keyframe.bend.mean())
    stddev = np.repeat((shift * typical, turn), 3) * (1e-5 if held else 1)
    H[:POSE, :POSE] += np.diag(stddev**-2.0)
    if keyframe.T_base_view is not None:
        off = np.linalg.inv(keyframe.T_base_view) @ keyframe.T_map_view
        H[:POSE, :POSE] += np.diag(ARM_STDDEV**-2)
        g[:POSE] += np.append(off[:3, 3], rotation_of(off).as_rotvec()) / ARM_STDDEV**2
    if keyframe.bend is not None:
        mean_stddev = 1e-4 if held else bend
        H[POSE:, POSE:] += SMOOTHNESS + 1 / (mean_stddev * KNOTS**2) ** 2 + np.eye(KNOTS**2)
        g[POSE:] += SMOOTHNESS @ keyframe.bend
