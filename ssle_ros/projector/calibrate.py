"""From a calibrated lens and pairs of board and stripe images to a whole rig.

Stripes repeat, so the fit goes in stages. Their spacing on tilted boards has no such ambiguity, and
gives the baseline. That tells which stripe is which, so that their phase can be fitted. Last, the
edge of the lit disc fixes the projector's axis.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import ValidationError

from ssle_calib_ros.calibration.advice import missing_pairs
from ssle_calib_ros.calibration.calibrate import LensCalibration
from ssle_calib_ros.calibration.shots import Say
from ssle_common.errors import WorkError
from ssle_common.rig import Mask, Projector, Rig, describe
from ssle_ros.projector.disc import disc_edge
from ssle_ros.projector.model import Model
from ssle_ros.projector.plane import PlaneView

PHASE_NOISE, EDGE_NOISE = 0.004, 0.05
"""In periods."""
ON_PLANE = 0.04
"""Stripes further than this many periods from their place lie on something else."""
MAX_OFFSET = 0.012
"""Of a whole view, in periods. More means that the board moved between its two images."""
MIN_WINDOWS, MIN_PAIRS, MIN_EDGE_POINTS = 8, 2, 12
WINDOWS_PER_VIEW = 3
"""How many independent measurements a view is worth: its windows share the error of its plane."""
MAX_DEPTH_STDDEV = 0.01
"""A share of the depth."""
RANGE_PERIODS, MIN_FAR_PERIODS = 1.05, 0.35
"""The working range spans this much disparity, and ends this far short of infinity."""


@dataclass(frozen=True)
class RigCalibration:
    rig: Rig
    pairs: int
    rms_periods: float
    depth_stddev_m: float
    """That the calibration adds, in the middle of the working range."""


@dataclass(frozen=True)
class _Stripes:
    """What one view's windows on the plane measured."""

    view: PlaneView
    points_m: np.ndarray
    fields: np.ndarray
    coordinates: np.ndarray

    def errors(self, model: Model) -> np.ndarray:
        return _wrap(model.stripe(self.points_m) - self.coordinates)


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
    advice = "; ".join(missing_pairs(solution)) or "pairs with more tilt, and at other distances"
    lacking = WorkError(f"these pairs do not determine the projector: add {advice}")
    if len(views) < MIN_PAIRS:
        raise lacking
    model, views = _from_spacing(views, say)
    model, measured = _from_phase(model, views, say)
    if len(measured) < MIN_PAIRS:
        raise lacking
    model, measured = _with_disc(model, measured)

    errors = np.concatenate([stripes.errors(model) for stripes in measured])
    rms = math.sqrt(np.mean(errors**2))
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


def _wrap(periods: np.ndarray) -> np.ndarray:
    return periods - periods.round()


def _period_radii(model: Model, view: PlaneView) -> float:
    return model.period * view.lens.focal_length_radii


def _from_spacing(views: list[PlaneView], say: Say) -> tuple[Model, list[PlaneView]]:
    """Fit the steps of the stripe coordinate between neighbouring windows on the boards."""
    waves = np.array([view.wave() for view in views]) ** 2
    wave = np.sqrt(waves[abs(waves[:, None] - waves).sum(1).argmin()])
    model = Model.from_wave(wave, views[0].lens.focal_length_radii)
    for _ in range(2):
        pairs, kept = [], []
        for view in views:
            samples = view.demodulate(
                model.stripe(view.points_m), _period_radii(model, view), view.valid
            )
            shifts = np.where(samples.on_board, samples.shifts, np.nan)
            if np.count_nonzero(~np.isnan(shifts)) < MIN_WINDOWS:
                say(f"{view.name}: its stripes are skipped: too few show on the board")
                continue
            kept.append(view)
            for a, b in (
                (np.s_[..., 1:], np.s_[..., :-1]),
                (np.s_[..., 1:, :], np.s_[..., :-1, :]),
            ):
                known = ~np.isnan(step := _wrap(shifts[a] - shifts[b]))
                pairs.append(
                    np.vstack(
                        (samples.points_m[a][:, known], samples.points_m[b][:, known], step[known])
                    )
                )
        if len(views := kept) < MIN_PAIRS:
            raise WorkError("too few pairs show stripes on the board: is the projector on?")
        model = _fit_steps(model, np.hstack(pairs))
    return model, views


def _fit_steps(model: Model, pairs: np.ndarray) -> Model:
    """`pairs` is `(7, n)`: two points, and how much more the stripes step than `model` says."""
    ahead, behind = pairs[:3], pairs[3:6]
    steps = model.stripe(ahead) - model.stripe(behind) + pairs[6]
    return model.fit(lambda m: (m.stripe(ahead) - m.stripe(behind) - steps) / PHASE_NOISE)


def _measure(model: Model, view: PlaneView, spread: bool) -> _Stripes:
    """The windows on the board; with `spread`, all that join them and lie on its plane."""
    lit = (
        np.hypot(*(mask := model.mask(view.points_m)))
        < model.projector.lit_radius - model.period / 3
    )
    expected = mask[1] / model.period + model.phase_periods
    samples = view.demodulate(expected, _period_radii(model, view), lit)
    chosen = samples.on_board & ~np.isnan(samples.shifts)
    if spread:
        fitting = abs(samples.shifts) < ON_PLANE
        regions = cv2.connectedComponents(fitting.view(np.uint8), connectivity=4)[1]
        chosen = fitting & np.isin(regions, regions[chosen])
    points_m = samples.points_m[:, chosen]
    coordinates = model.stripe(points_m) + samples.shifts[chosen]
    return _Stripes(view, points_m, samples.fields[chosen], coordinates)


def _fit_stripes(model: Model, measured: list[_Stripes], edge_m: np.ndarray | None = None) -> Model:
    points_m = np.hstack([stripes.points_m for stripes in measured])
    coordinates = np.concatenate([stripes.coordinates for stripes in measured])
    edge_m = points_m[:, :0] if edge_m is None else edge_m

    def residuals(trial: Model) -> np.ndarray:
        outside = (np.hypot(*trial.mask(edge_m)) - trial.projector.lit_radius) / trial.period
        return np.r_[
            _wrap(trial.stripe(points_m) - coordinates) / PHASE_NOISE, outside / EDGE_NOISE
        ]

    return model.fit(residuals)


def _from_phase(model: Model, views: list[PlaneView], say: Say) -> tuple[Model, list[_Stripes]]:
    measured = [_measure(model.lit_to(math.inf), view, spread=False) for view in views]
    errors = np.concatenate([stripes.errors(model) for stripes in measured])
    model = model.shifted(-np.angle(np.exp(1j * math.tau * errors).sum()) / math.tau).lit_to(
        math.inf
    )
    while len(measured) >= MIN_PAIRS:
        model = _fit_stripes(model, measured)
        offsets = [np.median(abs(stripes.errors(model))) for stripes in measured]
        if max(offsets) < MAX_OFFSET:
            break
        moved = measured.pop(int(np.argmax(offsets)))
        say(f"{moved.view.name}: its stripes are skipped: they lie elsewhere; did the board move?")
    return model, measured


def _with_disc(model: Model, measured: list[_Stripes]) -> tuple[Model, list[_Stripes]]:
    """Spread out from the boards over their panel, up to the edge of the light."""
    views = [stripes.view for stripes in measured]
    for _ in range(2):
        model = _fit_stripes(model, measured := [_measure(model, v, spread=True) for v in views])
    edge_m = np.hstack([disc_edge(stripes.view, model, stripes.fields) for stripes in measured])
    if edge_m.shape[1] >= MIN_EDGE_POINTS:
        lit = model.lit_to(float(np.median(np.hypot(*model.mask(edge_m)))))
        lit = _fit_stripes(lit, measured, edge_m)
        outside = abs(np.hypot(*lit.mask(edge_m)) - lit.projector.lit_radius) / lit.period
        if (on_edge := outside < 4 * EDGE_NOISE).mean() > 0.5:
            measured = [_measure(lit, view, spread=True) for view in views]
            return _fit_stripes(lit, measured, edge_m[:, on_edge]), measured

    fields = np.concatenate([stripes.fields for stripes in measured])
    outermost = fields[abs(fields) > 1 - 2.5 * _period_radii(model, views[0])]
    if len(np.unique(np.angle(outermost) // (math.tau / 12))) < 6:
        raise WorkError(
            "the edge of the projector's light lies on no board: "
            "add pairs with the board on a flat white panel that fills the view"
        )
    rim = np.exp(1j * np.linspace(0, math.tau, 60))
    reach = max(np.hypot(*model.mask(view.points_at(rim))).max() for view in views)
    return model.lit_to(reach + model.period), measured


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
