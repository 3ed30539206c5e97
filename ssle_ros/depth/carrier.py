"""The rig's carrier, and the maps that let one network serve any rig.

The *carrier* is the stripe pattern that a flat wall shows at the middle of the working range, in
inverse depth. The *carrier grid* samples the frame so that those stripes are upright and evenly
spaced, and so that nearer tissue shifts their phase up. *Disparity* is that shift, in periods.
"""

import math
from dataclasses import dataclass

import numpy as np

from ssle_common import geometry
from ssle_common.errors import InputError
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX, XY, Pinhole, Values
from ssle_common.rig import Rig, load_rig

CELLS_PER_PERIOD = 4
"""The network gives one answer per cell."""
SAMPLES_PER_CELL = 3
"""Along each side."""
MAX_RANGE_PERIODS = 1.1
MIN_PERIOD_PX = 7.0
MIN_STRIPES = 8


@dataclass(frozen=True)
class RigMaps:
    """The rig as the depth stage takes it, named as the graph's inputs.

    An index and its weight are a bilinear lookup: see `_bilinear_lookup`.
    """

    sample_index: np.ndarray
    sample_weight: np.ndarray
    """`(4, 9, cells, cells)`: each cell's samples, from the rectified image."""
    cell_maps: np.ndarray
    """`(1, 4, cells, cells)`: see `Carrier.cell_maps`."""
    pixel_index: np.ndarray
    pixel_weight: np.ndarray
    """`(4, 1, 256, 256)`: each depth pixel, from the cells."""
    inverse_depth: np.ndarray
    """`(3, 256, 256)`: each pixel's inverse depth in 1/m, as a quadratic in disparity."""
    working_range_m: np.ndarray
    """`(2,)`."""


class Carrier:
    """The carrier grid of one rig. Raises `InputError` for stripes that cannot be decoded."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        near_m, far_m = rig.working_range_m
        self.depth_m = 2 / (1 / near_m + 1 / far_m)
        span = self._across((0.0, 0.0), near_m) - self._across((0.0, 0.0), far_m)
        self._sign = math.copysign(1, span)

        angles = np.linspace(0, math.tau, 90)
        rim = geometry.field_to_ray(rig.lens, np.cos(angles), np.sin(angles))
        # The lit disc's edge tells the stripe order, so the grid keeps a margin around it.
        reach = rig.projector.lit_radius / rig.mask.period + 2
        outline = np.clip(
            np.array(self.mask_at(rim, self.depth_m)) / rig.mask.period, -reach, reach
        )
        stripes = np.ptp(outline, axis=1).max()
        self._center_periods = (outline.min(1) + outline.max(1)) / 2
        self.cells = 8 * round(stripes * CELLS_PER_PERIOD / 8 + 0.25)
        self._check(abs(span), stripes)

    def rays(self, per_cell: int) -> XY:
        """The lens-frame rays of the grid, with `per_cell` samples along each side of a cell."""
        return geometry.mask_to_ray(self.rig.projector, self._grid(per_cell), self.depth_m)

    def disparity(self, ray: XY, depth_m: Values) -> Values:
        """The shift from the carrier, in periods, of a surface at this depth along these rays."""
        return self._sign * (self._across(ray, depth_m) - self._across(ray, self.depth_m))

    def cell_maps(self) -> np.ndarray:
        """`(4, cells, cells)`, in periods.

        The carrier's phase; the distance inside the lit disc, on the carrier's wall; that
        distance's change per period of disparity; and the distance inside the field stop.
        """
        rig, rays = self.rig, self.rays(1)

        def inside_disc(depth_m: float) -> np.ndarray:
            return (
                rig.projector.lit_radius - np.hypot(*self.mask_at(rays, depth_m))
            ) / rig.mask.period

        # Counting stripes backwards swaps bright and dark, and half a period swaps them back.
        phase = (
            self._sign * geometry.stripe_coordinate(rig, self._grid(1)[1]) + (self._sign < 0) / 2
        )
        near_m = rig.working_range_m[0]
        disc = inside_disc(self.depth_m)
        disc_slope = (inside_disc(near_m) - disc) / self.disparity(rays, near_m)
        stop = 1 - np.hypot(*geometry.ray_to_field(rig.lens, *rays))
        stop /= rig.mask.period * rig.lens.focal_length_radii
        return np.stack((phase % 1, disc, disc_slope, stop)).astype(np.float32)

    def maps(self) -> RigMaps:
        rectified = Pinhole.covering(self.rig.lens, RECTIFIED_SIZE_PX)
        by_cell = (self.cells, SAMPLES_PER_CELL) * 2
        x, y = (
            ray.reshape(by_cell).transpose(1, 3, 0, 2).reshape(-1, self.cells, self.cells)
            for ray in geometry.rotate(*self.rays(SAMPLES_PER_CELL), geometry.NOTCH_UP_RAD)
        )
        samples = _bilinear_lookup(
            x * rectified.focal_px, y * rectified.focal_px, RECTIFIED_SIZE_PX
        )

        x, y = Pinhole.covering(self.rig.lens, DEPTH_SIZE_PX).lens_rays()
        rays = (x.astype(float), y.astype(float))
        periods = np.array(self.mask_at(rays, self.depth_m)) / self.rig.mask.period
        along, across = (periods - self._center_periods[:, None, None])[:, None] * CELLS_PER_PERIOD
        pixels = _bilinear_lookup(self._sign * across, along, self.cells)

        range_m = np.array(self.rig.working_range_m, np.float32)
        return RigMaps(
            *samples, self.cell_maps()[None], *pixels, self._triangulation(rays), range_m
        )

    def _triangulation(self, rays: XY) -> np.ndarray:
        """Inverse depth against disparity: a parabola through the carrier and both range ends."""
        (near, near_rise), (far, far_rise) = (
            (self.disparity(rays, z), 1 / z - 1 / self.depth_m) for z in self.rig.working_range_m
        )
        curvature = (near_rise / near - far_rise / far) / (near - far)
        slope = near_rise / near - curvature * near
        return np.array((np.full_like(slope, 1 / self.depth_m), slope, curvature), np.float32)

    def _grid(self, per_cell: int) -> XY:
        """Mask coordinates: rows step along the stripes, and columns across them."""
        count = self.cells * per_cell
        steps = (np.arange(count) - (count - 1) / 2) / (per_cell * CELLS_PER_PERIOD)
        (along, across), period = self._center_periods, self.rig.mask.period
        mask_y, mask_x = np.meshgrid(
            (across + self._sign * steps) * period, (along + steps) * period
        )
        # The grid's corners lie outside the field, and may lie outside the distortion model too.
        limit = math.sqrt(0.9 / max(-self.rig.projector.division_xi, 1e-3))
        inward = limit / np.maximum(np.hypot(mask_x, mask_y), limit)
        return mask_x * inward, mask_y * inward

    def mask_at(self, ray: XY, depth_m: Values) -> XY:
        """The mask coordinates that light a surface at this depth along these rays."""
        point_m = (ray[0] * depth_m, ray[1] * depth_m, depth_m)
        return geometry.point_to_mask(self.rig.projector, point_m)

    def _across(self, ray: XY, depth_m: Values) -> Values:
        return geometry.stripe_coordinate(self.rig, self.mask_at(ray, depth_m)[1])

    def _check(self, span_periods: float, stripes: float) -> None:
        period_px = (
            self.rig.mask.period * Pinhole.covering(self.rig.lens, RECTIFIED_SIZE_PX).focal_px
        )
        if span_periods > MAX_RANGE_PERIODS:
            raise InputError(
                f"the rig's working_range_m spans {span_periods:.2f} stripe periods, so two depths "
                f"look alike; the limit is {MAX_RANGE_PERIODS}. "
                "Check it, projector.position_m and mask.period"
            )
        if span_periods < 0.05:
            raise InputError(
                "the rig's stripes hardly move over its working_range_m: the range is very short, "
                "or the stripes run along the baseline"
            )
        if period_px < MIN_PERIOD_PX or stripes < MIN_STRIPES:
            raise InputError(
                f"the rig shows {stripes:.0f} stripes of {period_px:.1f} rectified pixels; depth "
                f"needs at least {MIN_STRIPES} stripes of {MIN_PERIOD_PX:.0f} pixels"
            )


def load_depth_rig(name: str) -> Rig:
    """`load_rig`, which also refuses, by name, a rig whose stripes cannot be decoded."""
    rig = load_rig(name)
    try:
        Carrier(rig)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return rig


def _bilinear_lookup(x: np.ndarray, y: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices and weights of the four pixels around points of a square image.

    Points count from the image's centre, and those off the image weigh nothing. In ONNX Runtime,
    gathering by such a table is faster than GridSample.
    """
    (left, right_share), (top, lower_share) = (np.divmod(c + (size - 1) / 2, 1) for c in (x, y))
    inside = (left >= 0) & (left < size - 1) & (top >= 0) & (top < size - 1)
    corner = np.where(inside, top * size + left, 0).astype(np.int64)
    shares = [a * b for a in (1 - lower_share, lower_share) for b in (1 - right_share, right_share)]
    index = np.array([corner + step for step in (0, 1, size, size + 1)])
    return index, np.array(shares, np.float32) * inside
