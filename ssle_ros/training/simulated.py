"""Training data: simulated scenes on random rigs, rendered straight onto the carrier grid."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate, pixel_shuffle, pixel_unshuffle
from tqdm import tqdm

from ssle_common import geometry
from ssle_common.files import make_folder
from ssle_common.rig import Mask, Rig
from ssle_ros.depth.carrier import CELLS_PER_PERIOD, SAMPLES_PER_CELL, Carrier
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.render import random_look, render
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scene import random_scene
from ssle_ros.sim.sensor import expose, random_sensor
from ssle_ros.training.batches import Cells
from ssle_ros.training.checkpoint import read_tensors, write_tensors
from ssle_ros.training.hazards import spoil

SCENES_PER_RIG = 2
HAZARD_SHARE = 0.25


class SimulatedScenes:
    """Each seed's scenes are rendered once into a file, so that a resumed run starts at once."""

    def __init__(self, seeds: range, folder: Path, device: str) -> None:
        self._seeds, self._folder, self._device = seeds, folder, device

    def __len__(self) -> int:
        return SCENES_PER_RIG * len(self._seeds)

    def render(self, share: slice) -> None:
        """Those of this share of the seeds that have no file yet."""
        make_folder(self._folder)
        missing = [seed for seed in self._seeds[share] if not self._path(seed).exists()]
        for seed in tqdm(missing, "rendering", unit="rig", delay=1, disable=None):
            write_tensors(self._path(seed), render_cells(seed, self._device).tensors(), {})

    def batch(self, rng: np.random.Generator, count: int) -> Cells:
        """`count` scenes, on grids of one size."""
        alike = self._alike[rng.integers(len(self._seeds))]
        seeds = rng.choice(alike, math.ceil(count / SCENES_PER_RIG))
        scenes = Cells.join([self._load(seed) for seed in seeds])
        scenes = Cells(*(tensor[:count] for tensor in scenes.tensors().values()))
        return photograph(scenes, int(rng.integers(2**62)))

    def whole(self) -> Iterator[Cells]:
        return (photograph(self._load(seed), seed) for seed in self._seeds)

    def _load(self, seed: int) -> Cells:
        return Cells(**read_tensors(self._path(seed))[0]).to(self._device)

    @cached_property
    def _alike(self) -> list[list[int]]:
        """For each seed, all those with its size of grid."""
        by_size: dict[int, list[int]] = defaultdict(list)
        alike = []
        for seed in self._seeds:
            same = by_size[read_tensors(self._path(seed))[0]["known"].shape[-1]]
            same.append(seed)
            alike.append(same)
        return alike

    def _path(self, seed: int) -> Path:
        return self._folder / f"{seed}.safetensors"


def render_cells(seed: int, device: str = "cpu") -> Cells:
    """The radiance of a few scenes on a random rig. Some are out of range, or lack its stripes."""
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
    if rng.random() < 0.12:
        scene = scene.with_instruments_raised(rng.uniform(0.25, 0.85))
    rendering = render(
        shown, scene, look, field, period_radii / CELLS_PER_PERIOD / SAMPLES_PER_CELL
    )

    middle = slice(SAMPLES_PER_CELL // 2, None, SAMPLES_PER_CELL)
    centers = (..., middle, middle)
    depth_m = rendering.depth_m[centers]
    usable = (striped > 0) & (shown is rig)
    cell_maps = torch.tensor(carrier.cell_maps(), device=device)
    cell_maps = cell_maps.repeat(SCENES_PER_RIG, 1, 1, 1)
    decodable = (rendering.lit[centers] & usable)[:, None]
    return Cells(
        pixel_unshuffle(rendering.radiance[:, None].clamp(max=1000), SAMPLES_PER_CELL).half(),
        cell_maps,
        carrier.disparity((rays[0][centers], rays[1][centers]), depth_m)[:, None],
        known=cell_maps[:, 3:] > 0,
        decodable=decodable,
        too_near=decodable & (depth_m < rig.working_range_m[0])[:, None],
    )


def photograph(scenes: Cells, seed: int, hazard_share: float = HAZARD_SHARE) -> Cells:
    """Spoil some of the scenes, mirror some along the stripes, and expose them on new sensors."""
    count, device = len(scenes.samples), str(scenes.samples.device)
    draw, single = Draw(seed, count, device), Draw(seed + 1, 1, device)
    radiance = pixel_shuffle(scenes.samples.float(), SAMPLES_PER_CELL)
    for index in draw.chance(hazard_share).flatten().nonzero():
        stop = interpolate(scenes.cell_maps[index, 3:], radiance.shape[2:], mode="bilinear")
        radiance[index] = spoil(single, radiance[index, 0], (10 * stop[0]).clamp(0, 1))[None]

    mirror = draw.chance(0.5)[:, None] > 0
    scenes = dataclasses.replace(scenes, samples=radiance)
    scenes = Cells(*(torch.where(mirror, t.flip(2), t) for t in scenes.tensors().values()))
    mis_exposure = draw.log_uniform(0.15, 2.5) ** draw.chance(0.2)
    levels = expose(random_sensor(draw), scenes.samples[:, 0] * mis_exposure, draw)
    samples = pixel_unshuffle(levels[:, None] / 255, SAMPLES_PER_CELL)
    return dataclasses.replace(scenes, samples=samples)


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
        factor = rng.uniform(1.2, 2.2) ** rng.choice((-1, 1))
        return dataclasses.replace(rig, mask=Mask(rig.mask.period * factor))
    x, y, z = rig.projector.rotation_vector_deg
    turn_deg = math.copysign(rng.uniform(10, 170), rng.normal())
    projector = dataclasses.replace(rig.projector, rotation_vector_deg=(x, y, z + turn_deg))
    return dataclasses.replace(rig, projector=projector)
