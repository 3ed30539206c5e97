"""The edge of the lit disc, found by walking out along each bright stripe."""

import numpy as np

from ssle_common import geometry
from ssle_ros.projector.model import Model
from ssle_ros.projector.plane import PlaneView

STEP_PERIODS = 0.04
LOOK_BACK = 22
"""Steps from a point to the level that it is compared with."""
DARK_SHARE = 0.55
NEAR_PERIODS = 2.6
"""An edge counts only this close to stripes that are known to lie on the board's plane."""


def disc_edge(view: PlaneView, model: Model, on_plane: np.ndarray) -> np.ndarray:
    """`(3, n)` points in metres. `on_plane` holds complex points of the lens frame."""
    x, y = model.mask(view.points_m[:, ::8, ::8][:, view.valid[::8, ::8]])
    stripes = np.arange(np.floor(y.min() / model.period), y.max() / model.period + 1)
    across = (stripes + (0.25 - model.phase_periods) % 1)[:, None] * model.period
    along = np.arange(0, abs(x).max(), STEP_PERIODS * model.period)
    if len(along) <= LOOK_BACK + 3 or not len(on_plane):
        return np.empty((3, 0))
    fields = _on_plane(view, model, np.vstack([side * along + 1j * across for side in (-1, 1)]))

    levels = view.ratio_at(fields)
    levels[np.isnan(levels).cumsum(1) > 0] = np.nan
    brightest_after = np.fmax.accumulate(levels[:, ::-1], axis=1)[:, ::-1]
    ends = brightest_after[:, LOOK_BACK:-3] < DARK_SHARE * levels[:, : -LOOK_BACK - 3]
    ends &= ~np.isnan(levels[:, LOOK_BACK + 3 :])
    found = np.flatnonzero(ends.any(1))
    edge = fields[found, ends[found].argmax(1) + LOOK_BACK]
    reach_radii = NEAR_PERIODS * model.period * view.lens.focal_length_radii
    return view.points_at(edge[abs(edge[:, None] - on_plane).min(1) < reach_radii])


def _on_plane(view: PlaneView, model: Model, mask: np.ndarray) -> np.ndarray:
    """Where these complex mask coordinates fall on the board's plane, in the lens frame."""
    mask = mask / np.maximum(abs(mask) * abs(model.projector.division_xi) ** 0.5 / 0.9, 1)
    near, far = (
        depth_m
        * np.array(
            (
                *geometry.mask_to_ray(model.projector, (mask.real, mask.imag), depth_m),
                1 + 0 * mask.real,
            )
        )
        for depth_m in (0.05, 0.15)
    )
    before, after = (np.tensordot(view.plane, points, 1) for points in (near, far))
    x, y, z = near + (far - near) * (1 - before) / (after - before)
    x, y = geometry.ray_to_field(view.lens, x / z, y / z)
    return np.where(z > 0, x + 1j * y, 2)
