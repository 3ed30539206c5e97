"""Whether the arm's poses describe the motion that the images show."""

from dataclasses import dataclass

import numpy as np

from ssle_common.robot.poses import rotation_of, transform

MIN_KEYFRAMES = 3
MIN_BASELINE_M, MIN_BASELINE_SHARE = 0.005, 0.05
"""The lens must move this far, and by this share of the depth, to prove anything."""
POSSIBLE_DEPTH_M = (0.005, 0.6)
SLACK_M, SLACK_RAD, SLACK_SHARE = 0.0008, 0.008, 0.15
"""The two paths may differ by this much, or by this share of the motion; all are rms."""


@dataclass(frozen=True)
class ArmFit:
    T_base_map: np.ndarray
    scale: float
    """Applied to the map first."""
    agrees: bool
    decisive: bool
    """There was enough motion to tell."""


def fit_arm(T_map_view: np.ndarray, T_base_view: np.ndarray, depth: float | None) -> ArmFit:
    """Both are `(keyframes, 4, 4)`. `depth` is the map's usual one, or None if it is in metres."""
    turns = rotation_of(T_base_view) * rotation_of(T_map_view).inv()
    turn = turns.mean()
    seen, told = turn.apply(T_map_view[:, :3, 3].copy()), T_base_view[:, :3, 3]
    a, b = seen - seen.mean(0), told - told.mean(0)
    arm_moved = np.linalg.norm(np.ptp(b, axis=0)) > MIN_BASELINE_M
    view_moved = np.linalg.norm(np.ptp(a, axis=0)) > (
        MIN_BASELINE_SHARE * depth if depth else MIN_BASELINE_M
    )
    scale = max(float((a * b).sum() / ((a * a).sum() + 1e-30)), 1e-6) if depth else 1.0

    own = rotation_of(T_base_view)
    swing_rad, turn_miss_rad = (
        _rms((each * each.mean().inv()).as_rotvec()) for each in (own, turns)
    )
    agrees = turn_miss_rad < max(SLACK_RAD, SLACK_SHARE * swing_rad)
    if view_moved or (arm_moved and not depth):
        slack_m = SLACK_SHARE * _rms(b) if depth else max(SLACK_M, SLACK_SHARE * _rms(b))
        agrees &= _rms(scale * a - b) < slack_m
    if view_moved and depth:
        agrees &= POSSIBLE_DEPTH_M[0] < scale * depth < POSSIBLE_DEPTH_M[1]
    decisive = len(a) >= MIN_KEYFRAMES and arm_moved and view_moved
    T_base_map = transform(turn, told.mean(0) - scale * seen.mean(0))
    return ArmFit(T_base_map, scale, bool(agrees), bool(decisive))


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt((vectors**2).sum(1).mean()))
