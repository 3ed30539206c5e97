"""From a calibrated lens and pairs of board and stripe images to a whole rig."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from ssle_calib_ros.calibration.advice import missing_pairs, remedy
from ssle_calib_ros.calibration.calibrate import LensCalibration
from ssle_common.errors import Say, WorkError
from ssle_common.fields import describe
from ssle_common.rig import Mask, Projector, Rig
from ssle_ros.projector.model import Model
from ssle_ros.projector.plane import PlaneView
from ssle_ros.projector.stages import MIN_PAIRS, PHASE_NOISE, fit_projector

WINDOWS_PER_VIEW = 3
"""How many independent measurements a view is worth: its windows share the error of its plane."""
MAX_DEPTH_STDDEV = 0.01
"""A share of the depth."""
MIN_DISPARITY_PERIODS = 0.1
"""Between the boards and infinity."""
RANGE_PERIODS, MIN_FAR_PERIODS = 1.05, 0.35
"""The working range spans this much disparity, and ends this far short of infinity."""


@dataclass(frozen=True)
class RigCalibration:
    rig: Rig
    pairs: int
    rms_periods: float
    depth_stddev_m: float
    """That the calibration adds, in the middle of the working range."""


def calibrate_rig(
    lens: LensCalibration, range_m: tuple[float, float] | None = None, say: Say = lambda _: None
) -> RigCalibration:
    """With no `range_m`, the working range lies around the boards. Raises `WorkError`."""
    solution = lens.solution
    views = [
        PlaneView(view, view.shot.stripes, T_lens_board, lens.optics.lens)
        for view, T_lens_board in zip(solution.views, solution.T_lens_board, strict=True)
        if view.shot.stripes is not None
    ]
    advice = remedy(missing_pairs(solution))
    lacking = WorkError(f"these pairs do not determine the projector: {advice}")
    if len(views) < MIN_PAIRS:
        raise lacking
    model, measured = fit_projector(views, say)

    errors = np.concatenate([stripes.errors(model) for stripes in measured])
    rms = math.sqrt(np.mean(errors**2))
    board_m = float(measured[0].view.board_depths_m.mean())
    if _disparity(model, board_m) / board_m < MIN_DISPARITY_PERIODS:
        raise WorkError("the stripes hardly move with depth: turn the mask across the baseline")
    range_m = range_m or _working_range(model, [stripes.view for stripes in measured])
    depth_m = 2 / (1 / range_m[0] + 1 / range_m[1])
    noise = max(rms, PHASE_NOISE / 2) * math.sqrt(len(errors) / len(measured) / WINDOWS_PER_VIEW)
    optics = lens.optics
    share = math.hypot(
        _depth_stddev(model, depth_m) * noise / PHASE_NOISE / depth_m, solution.focal_stddev
    )
    if not share < MAX_DEPTH_STDDEV:
        raise lacking
    x, y, z, a, b, c, xi, lit_radius, period, phase = model.vector.round(8).tolist()
    try:
        rig = Rig(
            format_version=1,
            lens=optics.lens,
            head=optics.head,
            projector=Projector((x, y, z), (a, b, c), xi, lit_radius),
            mask=Mask(period, round(phase % 1, 8)),
            working_range_m=range_m,
        )
    except ValidationError as error:
        raise WorkError(f"the fit gives no possible rig: {describe(error)}") from error
    return RigCalibration(rig, len(measured), rms, share * depth_m)


def _disparity(model: Model, depth_m: float) -> float:
    """Periods that the stripes move on the optical axis, per unit of inverse depth."""
    near, far = model.stripe(np.outer((0, 0, depth_m), (1 / 1.01, 1 / 0.99)))
    return float(abs(near - far) * depth_m / 0.02) + 1e-9


def _depth_stddev(model: Model, depth_m: float) -> float:
    """Over the middle of the field, if each window's noise were `PHASE_NOISE` and its own."""
    points_m = depth_m * np.array(((0, 0.3, -0.3, 0, 0), (0, 0, 0, 0.3, -0.3), (1, 1, 1, 1, 1)))
    nudged = np.array([Model(model.vector + step).stripe(points_m) for step in 1e-8 * np.eye(10)])
    slopes = (nudged - model.stripe(points_m)) / 1e-8
    variance = (slopes * (model.covariance @ slopes)).sum(0).mean()
    return math.sqrt(abs(variance)) / _disparity(model, depth_m) * depth_m**2


def _working_range(model: Model, views: list[PlaneView]) -> tuple[float, float]:
    inverse = [1 / view.board_depths_m.mean() for view in views]
    farthest, nearest = min(inverse), max(inverse)
    middle = (farthest + nearest) / 2
    per_period = 1 / _disparity(model, 1 / middle)
    far = max(
        middle - RANGE_PERIODS / 2 * per_period,
        min(MIN_FAR_PERIODS * per_period, 0.8 * farthest),
        1,
    )
    return round(1 / (far + RANGE_PERIODS * per_period), 4), round(1 / far, 4)
