"""Fitting the projector to the stripes on the boards' planes.

Stripes repeat, so the fit goes in stages. Their spacing on tilted boards has no such ambiguity, and
gives the baseline. That tells which stripe is which, so that their phase can be fitted. Last, the
edge of the lit disc fixes the projector's axis.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ssle_common.errors import Say, WorkError
from ssle_ros.projector.disc import disc_edge
from ssle_ros.projector.model import Model
from ssle_ros.projector.plane import PlaneView

PHASE_NOISE, EDGE_NOISE = 0.004, 0.05
"""In periods."""
ON_PLANE = 0.04
"""Stripes further than this many periods from their place lie on something else."""
MAX_OFFSET = 0.012
"""Of a whole view, in periods. More means that the board moved between its two images."""
MAX_PANEL_STEP = 0.002
MIN_DARK_RIM_SHARE = 0.25
MIN_WINDOWS, MIN_PAIRS, MIN_EDGE_POINTS = 8, 2, 6
_NEIGHBOURS = ((np.s_[..., 1:], np.s_[..., :-1]), (np.s_[..., 1:, :], np.s_[..., :-1, :]))


@dataclass(frozen=True)
class Stripes:
    """What one view's windows on the plane measured."""

    view: PlaneView
    points_m: np.ndarray
    fields: np.ndarray
    coordinates: np.ndarray
    on_board: np.ndarray

    def errors(self, model: Model) -> np.ndarray:
        return _wrap(model.stripe(self.points_m) - self.coordinates)

    def panel_step(self, model: Model) -> float:
        """In periods, from the stripes on the board to those around it."""
        board, panel = (self.errors(model)[self.on_board == side] for side in (True, False))
        return float(panel.mean() - board.mean()) if len(board) and len(panel) else 0.0


def fit_projector(views: list[PlaneView], say: Say) -> tuple[Model, list[Stripes]]:
    """The model, and what each view that agrees with it measured. Raises `WorkError`."""
    model, views = _from_spacing(views, say)
    return _with_disc(*_from_phase(model, views, say), say)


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
            for ahead, behind in _NEIGHBOURS:
                steps = _wrap(shifts[ahead] - shifts[behind])
                pair = np.vstack((samples.points_m[ahead], samples.points_m[behind], steps[None]))
                pairs.append(pair[:, ~np.isnan(steps)])
        if len(views := kept) < MIN_PAIRS:
            raise WorkError("too few pairs show stripes on the board: is the projector on?")
        model = _fit_steps(model, np.hstack(pairs))
    return model, views


def _fit_steps(model: Model, pairs: np.ndarray) -> Model:
    """`pairs` is `(7, n)`: two points, and how much more the stripes step than `model` says."""
    ahead, behind = pairs[:3], pairs[3:6]
    steps = model.stripe(ahead) - model.stripe(behind) + pairs[6]
    return model.fit(lambda m: (m.stripe(ahead) - m.stripe(behind) - steps) / PHASE_NOISE)


def _measure(model: Model, view: PlaneView, spread: bool) -> Stripes:
    """The windows on the board; with `spread`, all that join them and lie on its plane."""
    x, y = model.mask(view.points_m)
    lit = np.hypot(x, y) < model.projector.lit_radius - model.period / 3
    expected = y / model.period + model.phase_periods
    samples = view.demodulate(expected, _period_radii(model, view), lit)
    chosen = samples.on_board & ~np.isnan(samples.shifts)
    if spread:
        fitting = abs(samples.shifts) < ON_PLANE
        regions = cv2.connectedComponents(fitting.view(np.uint8), connectivity=4)[1]
        chosen = fitting & np.isin(regions, regions[chosen])
    points_m = samples.points_m[:, chosen]
    coordinates = model.stripe(points_m) + samples.shifts[chosen]
    return Stripes(view, points_m, samples.fields[chosen], coordinates, samples.on_board[chosen])


def _fit_stripes(model: Model, measured: list[Stripes], edge_m: np.ndarray | None = None) -> Model:
    points_m = np.hstack([stripes.points_m for stripes in measured])
    coordinates = np.concatenate([stripes.coordinates for stripes in measured])
    edge_m = points_m[:, :0] if edge_m is None else edge_m

    def residuals(trial: Model) -> np.ndarray:
        errors = _wrap(trial.stripe(points_m) - coordinates)
        return np.r_[errors / PHASE_NOISE, _outside(trial, edge_m) / EDGE_NOISE]

    return model.fit(residuals)


def _from_phase(model: Model, views: list[PlaneView], say: Say) -> tuple[Model, list[Stripes]]:
    measured = [_measure(model, view, spread=False) for view in views]
    errors = np.concatenate([stripes.errors(model) for stripes in measured])
    model = model.shifted(-np.angle(np.exp(1j * math.tau * errors).sum()) / math.tau)
    while len(measured) >= MIN_PAIRS:
        model = _fit_stripes(model, measured)
        offsets = [np.median(abs(stripes.errors(model))) for stripes in measured]
        if max(offsets) < MAX_OFFSET:
            return model, measured
        moved = measured.pop(int(np.argmax(offsets)))
        say(f"{moved.view.name}: its stripes are skipped: they lie elsewhere; did the board move?")
    raise WorkError("the stripes fit no one projector: keep board and scope still within each pair")


def _with_disc(model: Model, boards: list[Stripes], say: Say) -> tuple[Model, list[Stripes]]:
    """Spread out from the boards over their panel, up to the edge of the light."""
    views = [stripes.view for stripes in boards]
    for _ in range(2):
        model = _fit_stripes(model, measured := [_measure(model, v, spread=True) for v in views])
    edge_m = np.hstack([disc_edge(stripes.view, model, stripes.fields) for stripes in measured])
    on_edge = np.zeros(edge_m.shape[1], bool)
    if len(on_edge) >= MIN_EDGE_POINTS:
        model = model.lit_to(float(np.median(np.hypot(*model.mask(edge_m)))))
        model = _fit_stripes(model, measured, edge_m)
        on_edge = abs(_outside(model, edge_m)) < 4 * EDGE_NOISE
    if on_edge.sum() < max(MIN_EDGE_POINTS, len(on_edge) / 2):
        if np.median([view.dark_rim_share() for view in views]) < MIN_DARK_RIM_SHARE:
            raise WorkError(
                "the edge of the projector's light hardly shows, and depth needs it to tell the "
                "stripes apart: add a pair near enough to show it, or stop the beam down"
            )
        raise WorkError(
            "the edge of the projector's light lies on no board: "
            "add pairs with the board flush on a flat white panel that fills the view"
        )

    measured = [_measure(model, view, spread=True) for view in views]
    model = _fit_stripes(model, measured, edge_m := edge_m[:, on_edge])
    if abs(np.median([stripes.panel_step(model) for stripes in measured])) > MAX_PANEL_STEP:
        say("the board is not flush with what lies around it, so only its own stripes are used")
        measured = [_measure(model, view, spread=False) for view in views]
        model = _fit_stripes(model, measured, edge_m)
    return model, measured


def _outside(model: Model, points_m: np.ndarray) -> np.ndarray:
    """Of the lit disc, in periods."""
    return (np.hypot(*model.mask(points_m)) - model.projector.lit_radius) / model.period
