"""Which poses a calibration still lacks, in words."""

import math

import numpy as np

from ssle_calib_ros.calibration.bundle import Solution

ENOUGH_VIEWS, ENOUGH_PAIRS, ENOUGH_ANGLES = 6, 4, 3
EDGE_RADII = 0.6
TILT_DEG = 18
APART_RAD = math.radians(35)
DISTANCE_RATIO = 1.25
SIDES = {"right": 1, "bottom": 1j, "left": -1, "top": -1j}


def missing_poses(solution: Solution, turns: bool, pairs: bool) -> list[str]:
    """Each completes "add …". Sides are those of the latest view's image."""
    views, missing = solution.views, []
    slopes = solution.T_lens_board[solution.tilts_deg > TILT_DEG, :2, 2] @ (1, 1j)
    if not len(slopes):
        missing.append("the board tilted by about 30°")
    elif _count_apart(np.angle(slopes), math.pi) < 2:
        missing.append("the board tilted about its other axis")

    x, y = np.hstack([view.fields for view in views])
    last = views[-1]
    points = (x + 1j * y) * np.exp(1j * last.pose.notch_angle_rad)
    (center_x, center_y), (height, width) = last.pose.boundary.center_px, last.shot.image.shape
    room = np.array((width - center_x, height - center_y, center_x, center_y))
    reaches = EDGE_RADII * np.minimum(room / last.pose.boundary.radius_px, 1)
    bare = [
        s for s, reach in zip(SIDES, reaches, strict=True) if (points / SIDES[s]).real.max() < reach
    ]
    if bare:
        missing.append(f"the board near the rim at the {', '.join(bare)}")

    angles = np.array([view.pose.notch_angle_rad for view in views])
    if turns and (lacking := ENOUGH_ANGLES - _count_apart(angles, math.tau)) > 0:
        missing.append(f"{_some(lacking, 'more angle')} of the scope, a quarter turn on")
    if pairs:
        missing += missing_pairs(solution)
    elif not missing and len(views) < ENOUGH_VIEWS:
        missing.append(_some(ENOUGH_VIEWS - len(views), "more pose"))
    return missing


def missing_pairs(solution: Solution) -> list[str]:
    distances = [
        view.shot.detection.depths_m(T).mean()
        for view, T in zip(solution.views, solution.T_lens_board, strict=True)
        if view.shot.stripes is not None
    ]
    missing = []
    if len(distances) < ENOUGH_PAIRS:
        missing.append(f"stripes at {_some(ENOUGH_PAIRS - len(distances), 'more pose')}")
    if distances and max(distances) < DISTANCE_RATIO * min(distances):
        missing.append(f"stripes on a board nearer or farther than {1000 * distances[-1]:.0f} mm")
    return missing


def remedy(missing: list[str]) -> str:
    """What to do next. With nothing missing, a fit that has failed points at the board."""
    if missing:
        return f"add {'; '.join(missing)}"
    return "check that the board is flat, sharp and printed true, and add other poses"


def _count_apart(angles_rad: np.ndarray, period_rad: float) -> int:
    kept: list[float] = []
    for angle in angles_rad.tolist():
        if all(abs(math.remainder(angle - other, period_rad)) > APART_RAD for other in kept):
            kept.append(angle)
    return len(kept)


def _some(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"
