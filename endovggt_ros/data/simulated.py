"""Simulated sweeps over deforming tissue and moving instruments, in white light or in stripes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from endovggt_ros.data.clip import Clip, ClipRef, camera_for
from ssle_common import geometry
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.paths import Sweep
from ssle_ros.sim.render import random_look, render, white_light
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scene import TEXTURE_SIZE, Scene, random_bowel, random_scene
from ssle_ros.sim.sensor import expose, random_sensor
from ssle_ros.sim.viewpoint import seen_from

FIELD_RADII = 0.97


def simulated_clips(seeds: range, frames: int, stripes_share: float) -> list[ClipRef]:
    def clip(seed: int) -> ClipRef:
        stripes = bool(np.random.default_rng((seed, 1)).random() < stripes_share)
        name = f"sweep {seed}, {frames} frames, {'stripes' if stripes else 'white'}"
        return ClipRef(f"sweep {seed}", name, partial(simulate_clip, seed, frames, stripes))

    return [clip(seed) for seed in seeds]


def simulate_clip(seed: int, frames: int, stripes: bool, size_px: int) -> Clip:
    rng, draw = np.random.default_rng(seed), Draw(seed)
    rig = random_rig(rng)
    look, sensor = random_look(draw, rig), random_sensor(draw)
    near_m, far_m = rig.working_range_m
    if not stripes:
        near_m = rng.uniform(0.03, 0.08)
        far_m, (rig, look) = near_m * rng.uniform(1.8, 3.5), white_light(rig, look)
        look = replace(look, focus_m=draw.log_uniform(near_m, far_m))
    extent = geometry.field_extent(rig.lens)
    scene = _crowded(random_scene(draw, extent, (near_m, far_m)), draw, near_m)
    if not stripes and rng.random() < 0.12:
        scene = scene.deformed(_lumen(draw))
    depth_m = scene.usual_depth_m
    sweep, step_rad = Sweep.random(rng, depth_m), math.exp(rng.uniform(-1.9, 0))
    breath = (
        draw.noise(TEXTURE_SIZE, draw.log_uniform(1, 4), 6)
        * draw.uniform(0, 0.02)
        * draw.chance(0.5)
    )
    stroke_m = 0.05 * depth_m * rng.normal(size=3) * rng.integers(2)

    # Some heads crop the field, and some fill the whole frame with it.
    zoom = rng.choice((1, rng.uniform(1, 1.4)), p=(0.75, 0.25))
    camera = camera_for(size_px, extent / zoom)
    field_x, field_y = (
        torch.tensor(each) for each in geometry.ray_to_field(rig.lens, *camera.rays())
    )
    rows = abs(np.linspace(-1, 1, size_px)[:, None]) <= (1 if zoom == 1 else rng.uniform(0.55, 0.9))
    inside = (torch.hypot(field_x, field_y) < FIELD_RADII).numpy() & rows
    pitch_radii = rig.lens.focal_length_radii / camera.focal_px

    images, depths, poses = [], [], []
    for phase_rad in step_rad * np.arange(frames):
        now = scene.deformed(breath * math.sin(2 * phase_rad))
        now = now.with_instruments_shifted((stroke_m * math.sin(phase_rad)).tolist())
        poses.append(sweep(phase_rad))
        seen = render(rig, seen_from(now, poses[-1]), look, (field_x, field_y), pitch_radii)
        images.append(expose(sensor, seen.radiance, draw)[0].numpy().clip(min=1) * inside)
        depths.append(seen.depth_m[0].numpy() * inside)
    colour = np.stack(images)[..., None].repeat(3, -1)
    return Clip(colour, np.stack(depths), np.stack(poses), extent / zoom)


def _crowded(scene: Scene, draw: Draw, near_m: float) -> Scene:
    """With a chance of more loops of bowel."""
    wall_m = scene.relief[:, 0].mean((1, 2), keepdim=True).exp()
    loops = (random_bowel(draw, scene.extent, near_m, wall_m, scene.gloss) for _ in range(2))
    return replace(scene, capsules=(*scene.capsules, *loops))


def _lumen(draw: Draw) -> torch.Tensor:
    """An opening that leads away, as in a bowel or a sinus."""
    steps = torch.linspace(-1, 1, TEXTURE_SIZE)
    x, y = (
        (each - draw.uniform(-0.4, 0.4)) / draw.uniform(0.25, 0.6)
        for each in (steps, steps[:, None])
    )
    return draw.uniform(0.3, 1.1) * torch.exp(-x * x - y * y)
