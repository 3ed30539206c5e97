import dataclasses

import numpy as np
import pytest
import torch

from ssle_common import geometry
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.raycast import cast, unshadowed
from ssle_ros.sim.render import random_look, render
from ssle_ros.sim.scene import Capsule, random_scene
from ssle_ros.sim.scope import SimulatedScope

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def rod_before_a_wall():
    """A rod of 2 mm radius along y at 50 mm, and a wall at 100 mm."""
    scene = random_scene(Draw(0), 1.0, (0.05, 0.15))
    relief = torch.tensor([np.log(0.1), 0, -1]).float().reshape(1, 3, 1, 1).expand(1, 3, 8, 8)
    x, y, z, radius = torch.tensor([0, 0.03, 0.05, 0.002]).reshape(4, 1, 1, 1)
    rod = Capsule((x, -y, z), (x, y, z), radius, radius, radius)
    return dataclasses.replace(scene, relief=relief, capsules=(rod,))


def test_an_instrument_hides_the_wall_and_casts_its_shadow():
    x = torch.linspace(-0.2, 0.2, 401).expand(3, -1)
    scene, y = rod_before_a_wall(), torch.zeros(3, 401)
    z = cast(scene, x, y).depth_m
    assert z[0, 0, [200, 245, 0]].tolist() == pytest.approx([0.048, 0.1, 0.1], abs=1e-6)
    lit = unshadowed(scene, (x * z, y * z, z), (0.005, 0.0, 0.0))[0, 0]
    # From x = 5 mm, the rod shades -9 to -1 mm of the wall; the rod itself hides it up to -4 mm.
    shaded = x[0, (lit < 0.5) & (z[0, 0] > 0.09)]
    assert [shaded.min(), shaded.max()] == pytest.approx([-0.09, -0.04], abs=0.003)


def test_the_stripes_are_where_the_true_depth_puts_them(rig, turning):
    frame = turning[-1]
    y, x = np.nonzero(frame.depth_m)
    z = frame.depth_m[y, x]
    ray_x, ray_y = geometry.field_to_ray(rig.lens, *frame.pose.pixel_to_field(x, y))
    mask_x, mask_y = geometry.point_to_mask(rig.projector, (ray_x * z, ray_y * z, z))
    lit = np.hypot(mask_x, mask_y) < 0.5
    log_level = np.log(frame.image[y, x][lit].astype(float))
    phasor = np.mean((log_level - log_level.mean()) * np.exp(2j * np.pi * mask_y[lit] / 0.054))
    assert np.angle(phasor) == pytest.approx(np.pi / 2, abs=0.02)
    assert abs(phasor) > 0.05


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_holds_different_scenes_within_the_asked_range(rig, device):
    draw, steps = Draw(3, batch=24, device=device), torch.linspace(-1, 1, 64, device=device)
    scene = random_scene(draw, geometry.field_extent(rig.lens), (0.06, 0.12))
    field = torch.meshgrid(steps, steps, indexing="xy")
    rendering = render(rig, scene, random_look(draw, rig), field, 2 / 63)
    assert rendering.radiance.shape == (24, 64, 64) and rendering.radiance.isfinite().all()
    assert rendering.depth_m.min() > 0.0599 and rendering.depth_m.max() < 0.1201
    assert len(rendering.depth_m[:, 32, 32].unique()) == 24


def test_the_seed_decides_the_frame(rig):
    first, again, other = (
        SimulatedScope(rig, seed, (160, 120)).frame().image for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
