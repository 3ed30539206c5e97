"""Training data: simulated scenes on random rigs, rendered straight onto the carrier grid."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pixel_unshuffle

from ssle_common import geometry
from ssle_common.rig import Mask, Rig
from ssle_ros.depth.carrier import CELLS_PER_PERIOD, SAMPLES_PER_CELL, Carrier
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.render import random_look, render
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scene import random_scene
from ssle_ros.sim.sensor import expose, random_sensor

SCENES_PER_RIG = 2


@dataclass(frozen=True)
class Examples:
    """A batch; all but `radiance` are `(batch, channels, cells, cells)`."""

    radiance: Tensor
    """`(batch, 1, 3 cells, 3 cells)`."""
    cell_maps: Tensor
    disparity: Tensor
    decodable: Tensor
    """The cell shows this rig's stripes."""
    too_near: Tensor

    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]


def render_examples(seed: int, device: str = "cpu") -> Examples:
    """A few scenes on one random rig. Some are out of range, or lack that rig's stripes."""
    rng, draw = np.random.default_rng(seed), Draw(seed, SCENES_PER_RIG, device)
    rig = random_rig(rng)
    carrier = Carrier(rig)
    rays = tuple(
        torch.tensor(r, dtype=torch.float32, device=device) for r in carrier.rays(SAMPLES_PER_CELL)
    )
    field = geometry.ray_to_field(rig.lens, *rays)
    period_radii = rig.mask.period * rig.lens.focal_length_radii

    look, striped = random_look(draw, rig), draw.chance(0.96)
    look = dataclasses.replace(look, stripe_contrast=look.stripe_contrast * striped)
    shown = _other_stripes(rig, rng) if rng.random() < 0.03 else rig
    scene = random_scene(draw, geometry.field_extent(rig.lens), _depth_range_m(rig, rng))
    rendering = render(
        shown, scene, look, field, period_radii / CELLS_PER_PERIOD / SAMPLES_PER_CELL
    )

    middle = slice(SAMPLES_PER_CELL // 2, None, SAMPLES_PER_CELL)
    centers = (..., middle, middle)
    depth_m = rendering.depth_m[centers]
    usable = (striped > 0) & (shown is rig)
    cell_maps = torch.tensor(carrier.cell_maps(), device=device)
    return Examples(
        rendering.radiance[:, None].clamp(max=1000).half(),
        cell_maps.expand(SCENES_PER_RIG, -1, -1, -1),
        carrier.disparity((rays[0][centers], rays[1][centers]), depth_m)[:, None],
        (rendering.lit[centers] & usable)[:, None],
        ((depth_m < rig.working_range_m[0]) & rendering.lit[centers] & usable)[:, None],
    )


def photograph(group: list[Examples], seed: int) -> tuple[Tensor, Examples]:
    """Join examples of one size, mirror some along the stripes, and expose them on new sensors."""
    columns = zip(*(examples.tensors() for examples in group), strict=True)
    tensors = [torch.cat(column) for column in columns]
    draw = Draw(seed, len(tensors[0]), str(tensors[0].device))
    mirror = draw.chance(0.5)[:, None] > 0
    batch = Examples(*(torch.where(mirror, tensor.flip(2), tensor) for tensor in tensors))
    sensor = random_sensor(draw)
    mis_exposure = draw.log_uniform(0.15, 2.5) ** draw.chance(0.2)
    samples = expose(sensor, batch.radiance[:, 0].float() * mis_exposure, draw)
    return pixel_unshuffle(samples[:, None] / 255, SAMPLES_PER_CELL), batch


def _depth_range_m(rig: Rig, rng: np.random.Generator) -> tuple[float, float]:
    near_m, far_m = rig.working_range_m
    ranges = (
        (near_m, far_m),
        (0.65 * near_m, far_m),
        (0.3 * near_m, 1.25 * near_m),
        (near_m, 1.6 * far_m),
        (0.8 * far_m, 2.5 * far_m),
    )
    return ranges[rng.choice(len(ranges), p=(0.64, 0.08, 0.16, 0.06, 0.06))]


def _other_stripes(rig: Rig, rng: np.random.Generator) -> Rig:
    """Stripes of another period or direction, as under a wrong rig file or a false notch."""
    if rng.random() < 0.5:
        factor = rng.uniform(1.3, 2.5) ** rng.choice((-1, 1))
        return dataclasses.replace(rig, mask=Mask(rig.mask.period * factor))
    x, y, z = rig.projector.rotation_vector_deg
    turn_deg = math.copysign(rng.uniform(15, 165), rng.normal())
    projector = dataclasses.replace(rig.projector, rotation_vector_deg=(x, y, z + turn_deg))
    return dataclasses.replace(rig, projector=projector)
