"""The paper's metrics over the validity mask, pooled over all pixels of all frames."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

DELTA = 1.1
DISTANCE_STEP_M = 0.01
_BINS = 132
"""Steps up to the largest depth that a set can store."""


@dataclass(frozen=True)
class Scores:
    """Errors are over the pixels of the mask that the method answers; None if there are none."""

    coverage: float
    mae_mm: float | None
    abs_rel: float | None
    delta_1: float | None
    delta_2: float | None
    over_5mm: float | None
    filled_mae_mm: float
    """Over the whole mask, once each hole has the nearest answer, so that holes cannot flatter."""
    within_2_stddev: float | None
    mae_mm_by_distance_mm: dict[int, float]
    """By the middle of each step of true depth."""


class Tally:
    def __init__(self, fallback_m: float) -> None:
        """`fallback_m` fills a frame that has no answer at all."""
        self._fallback_m = fallback_m
        self._masked, self._filled_mm, self._within, self._has_stddev = 0, 0.0, 0, False
        self._sums = np.zeros(5)
        self._by_distance = np.zeros((2, _BINS))

    def add(self, depth_m: np.ndarray, stddev_m: np.ndarray | None, true_m: np.ndarray) -> None:
        mask, answered = true_m > 0, depth_m > 0
        filled_m = np.full_like(true_m, self._fallback_m)
        if answered.any():
            nearest = distance_transform_edt(~answered, return_distances=False, return_indices=True)
            filled_m = depth_m[tuple(nearest)]
        self._masked += int(mask.sum())
        self._filled_mm += 1000 * float(abs(filled_m - true_m)[mask].sum(dtype=float))

        z, true = (each[mask & answered].astype(float) for each in (depth_m, true_m))
        error, ratio = abs(z - true), np.maximum(z / true, true / z)
        terms = (1000 * error, error / true, ratio < DELTA, ratio < DELTA**2, error > 0.005)
        self._sums += [term.sum() for term in terms]
        bins = (true / DISTANCE_STEP_M).astype(int)
        self._by_distance += [np.bincount(bins, weights, _BINS) for weights in (None, terms[0])]
        if stddev_m is not None:
            self._within += int((error < 2 * stddev_m[mask & answered]).sum())
            self._has_stddev = True

    def scores(self) -> Scores:
        counts, errors_mm = self._by_distance
        count = float(counts.sum())
        mae, rel, d1, d2, over = (float(s) / count if count else None for s in self._sums)
        by_distance = {
            round(1000 * DISTANCE_STEP_M * (n + 0.5)): float(errors_mm[n] / counts[n])
            for n in counts.nonzero()[0]
        }
        within = self._within / count if count and self._has_stddev else None
        filled_mm = self._filled_mm / self._masked
        return Scores(count / self._masked, mae, rel, d1, d2, over, filled_mm, within, by_distance)
