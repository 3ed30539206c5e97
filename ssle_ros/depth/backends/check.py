"""A built-in frame for any rig, and whether two back ends agree on it."""

import math
from dataclasses import dataclass

import numpy as np

from ssle_common import geometry
from ssle_common.geometry import RECTIFIED_SIZE_PX, Pinhole
from ssle_ros.depth.carrier import Carrier

MIN_MEASURED, MIN_NEAR_KEPT = 0.1, 0.8
MAX_DISPUTED, MAX_MEAN_SHARE, MAX_WORST_SHARE, MAX_STDDEV_SHARE = 0.02, 0.001, 0.01, 0.1
"""Of the pixels; and of the depth, on average and at the 99.9th percentile; and of its stddev."""
Result = tuple[np.ndarray, np.ndarray]


def built_in_frame(carrier: Carrier) -> np.ndarray:
    """A rectified view of mottled folds that span the range, with one bulge that is too near."""
    rig = carrier.rig
    x, y = rays = Pinhole.covering(rig.lens, RECTIFIED_SIZE_PX).lens_rays()
    near, far = (1 / depth_m for depth_m in rig.working_range_m)
    folds = 0.5 + 0.2 * np.sin(5 * x + 1) * np.cos(4 * y) + 0.2 * x
    bulge = np.exp(-((x - 0.2) ** 2 + (y + 0.1) ** 2) / 0.02)
    depth_m = 1 / (far + (near - far) * (folds + 0.7 * bulge))
    mask = carrier.mask_at(rays, depth_m)
    inside = ((rig.projector.lit_radius - np.hypot(*mask)) / rig.mask.period * 4 + 0.5).clip(0, 1)
    stripes = 1 + 0.6 * np.sin(math.tau * geometry.stripe_coordinate(rig, mask[1]))
    albedo = (1 + 0.15 * np.sin(31 * x) * np.sin(23 * y)) * carrier.depth_m / depth_m
    level = (10 + 70 * albedo * inside * stripes) * geometry.in_field(rig.lens, RECTIFIED_SIZE_PX)
    return (
        (level + np.random.default_rng(0).normal(2, 1, level.shape)).clip(0, 255).astype(np.uint8)
    )


@dataclass(frozen=True)
class Difference:
    mean_m: float
    problem: str | None


def compare(result: Result, reference: Result) -> Difference:
    (depth_m, stddev_m), (true_m, true_stddev_m) = result, reference
    both = np.isfinite(depth_m) & np.isfinite(true_m)
    if np.isfinite(true_m).mean() < MIN_MEASURED:
        return Difference(math.nan, "this model and rig give too little depth to check it by")
    same = both | (depth_m == true_m) | (np.isnan(depth_m) & np.isnan(true_m))
    if (disputed := 1 - same.mean()) > MAX_DISPUTED:
        return Difference(math.nan, f"it disputes whether {disputed:.0%} of the pixels have depth")
    near = true_m == -np.inf
    if np.count_nonzero(depth_m[near] == -np.inf) < MIN_NEAR_KEPT * np.count_nonzero(near):
        return Difference(math.nan, "it misses what is too near")
    gaps_m = abs(depth_m[both] - true_m[both])
    shares, mean_m = gaps_m / true_m[both], float(gaps_m.mean())
    if shares.mean() > MAX_MEAN_SHARE or np.percentile(shares, 99.9) > MAX_WORST_SHARE:
        worst = f"up to {1000 * gaps_m.max():.2f} mm"
        return Difference(mean_m, f"its depth is {1000 * mean_m:.2f} mm off, and {worst}")
    if not np.mean(abs(stddev_m[both] / true_stddev_m[both] - 1)) < MAX_STDDEV_SHARE:
        return Difference(mean_m, "its standard deviations differ")
    return Difference(mean_m, None)
