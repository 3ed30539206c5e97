"""A scene as another scene, whose origin and axes are those of a scope that has moved."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ssle_common.geometry import XYZ
from ssle_ros.sim.raycast import capsule_hit
from ssle_ros.sim.scene import TEXTURE_SIZE, Scene, bulge

MEETING_STEPS = 6


def seen_from(scene: Scene, T_scene_view: np.ndarray) -> Scene:
    """Past the scene's extent, its tissue goes on mirrored."""
    R, (ox, oy, oz) = T_scene_view[:3, :3], T_scene_view[:3, 3].tolist()
    centers = (torch.arange(TEXTURE_SIZE, device=scene.relief.device) + 0.5) / TEXTURE_SIZE
    x, y = torch.meshgrid([(2 * centers - 1) * scene.extent] * 2, indexing="xy")
    dx, dy, dz = _turned(R, x, y, torch.ones_like(x))
    dz = dz.clamp(min=0.1)

    def first_rays(depth_m: Tensor) -> tuple[Tensor, Tensor]:
        """From the scene's own origin, to the points at this depth in the view."""
        z_m = (oz + depth_m * dz).clamp(min=1e-3)
        return (ox + depth_m * dx) / z_m, (oy + depth_m * dy) / z_m

    def meet(layer: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's depth in the view, by fixed-point iteration, and any outline there."""
        rays = dx / dz, dy / dz
        for _ in range(MEETING_STEPS):
            log_depth, *rest = scene.sample(layer, *rays)
            outline = rest[0] if rest else log_depth.new_zeros(())
            depth_m = ((log_depth - bulge(outline)).exp() - oz).clamp(min=0.005) / dz
            rays = first_rays(depth_m)
        return depth_m, outline

    (wall_m, _), (organ_m, outline) = meet(scene.relief[:, :1]), meet(scene.relief[:, 1:])
    tissue_m = torch.where(outline > 0, torch.minimum(wall_m, organ_m), wall_m)
    for capsule in scene.capsules:
        if capsule.albedo is None and capsule.radius_m.any():
            tissue_m = torch.minimum(tissue_m, capsule_hit(capsule, (ox, oy, oz), (dx, dy, dz)))
    return replace(
        scene,
        relief=torch.stack((wall_m.log(), organ_m.log() + bulge(outline), outline), 1),
        texture=torch.stack(scene.sample(scene.texture, *first_rays(tissue_m)), 1),
        capsules=tuple(
            c.moved(lambda x, y, z: _turned(R.T, x - ox, y - oy, z - oz)) for c in scene.capsules
        ),
    )


def _turned(R: np.ndarray, x: Tensor, y: Tensor, z: Tensor) -> XYZ:
    x, y, z = (a * x + b * y + c * z for a, b, c in R.tolist())
    return x, y, z
