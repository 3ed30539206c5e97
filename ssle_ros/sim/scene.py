"""Random surgical scenes.

The scene's frame has its origin at the lens and z forward. Tissue is a relief, a depth for each
direction from the origin, with organs in front of it. Instruments and loops of bowel are capsules.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ssle_common.geometry import XYZ
from ssle_ros.sim.draw import Draw

TEXTURE_SIZE = 256


@dataclass(frozen=True)
class Capsule:
    """A cylinder with round ends. A radius of 0 leaves it out of that scene."""

    start_m: XYZ
    end_m: XYZ
    radius_m: Tensor
    albedo: Tensor | None
    """None for tissue, which takes the scene's texture."""
    gloss: Tensor

    def moved(self, move: Callable[[Tensor, Tensor, Tensor], XYZ]) -> "Capsule":
        return replace(self, start_m=move(*self.start_m), end_m=move(*self.end_m))


@dataclass(frozen=True)
class Scene:
    """A batch of scenes. Tensors are `(batch, 1, 1)` unless stated."""

    extent: float
    """Textures span the rays `(±extent, ±extent, 1)`."""
    relief: Tensor
    """`(batch, 3, size, size)`: the wall's and the organs' log depth, and the organs' outline."""
    texture: Tensor
    """`(batch, 5, size, size)`: mottling, large vessels, small vessels, patches, bumps."""
    vessel_contrast: Tensor
    patch_gain: Tensor
    gloss: Tensor
    capsules: tuple[Capsule, ...]

    @property
    def usual_depth_m(self) -> float:
        return float(self.relief[:, 0].median().exp())

    def tissue_depth_m(self, x: Tensor, y: Tensor) -> Tensor:
        """The relief's depth along the rays `(x, y, 1)`."""
        wall, organ, outline = self.sample(self.relief, x, y)
        organ = organ - bulge(outline)
        return torch.where(outline > 0, torch.minimum(wall, organ), wall).exp()

    def surface(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Tissue albedo along these rays, and bumps: a share of depth, for normals only."""
        mottling, large, small, patches, bumps = self.sample(self.texture, x, y)
        vessels = (1 - large * large).clamp(min=0) + 0.6 * (1 - small * small).clamp(min=0)
        log_albedo = mottling - self.vessel_contrast * vessels + self.patch_gain * patches.sigmoid()
        return 0.5 * log_albedo.exp(), bumps

    def with_instruments_raised(self, share: float) -> "Scene":
        """They lie at this share of their distance, and so may be nearer than any tissue."""
        return self._with_instruments(lambda x, y, z: (share * x, share * y, share * z))

    def with_instruments_shifted(self, shift_m: list[float]) -> "Scene":
        dx, dy, dz = shift_m
        return self._with_instruments(lambda x, y, z: (x + dx, y + dy, z + dz))

    def _with_instruments(self, move: Callable[[Tensor, Tensor, Tensor], XYZ]) -> "Scene":
        capsules = (c if c.albedo is None else c.moved(move) for c in self.capsules)
        return replace(self, capsules=tuple(capsules))

    def deformed(self, log_depth: Tensor) -> "Scene":
        """With its tissue pushed away from the origin by this `(batch, size, size)` field."""
        return replace(
            self, relief=self.relief + torch.stack((log_depth, log_depth, 0 * log_depth), 1)
        )

    def sample(self, maps: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        grid = torch.stack((x, y), -1).expand(len(maps), -1, -1, -1) / self.extent
        return grid_sample(maps, grid, padding_mode="reflection", align_corners=False).unbind(1)


def random_scene(draw: Draw, extent: float, depth_range_m: tuple[float, float]) -> Scene:
    """Scenes whose tissue and instruments stay within `depth_range_m`."""
    near_m, far_m = depth_range_m
    relief = _relief(draw, math.log(near_m), math.log(far_m))
    wall_m = relief[:, 0].mean((1, 2), keepdim=True).exp()
    gloss = draw.log_uniform(0.003, 0.12)
    capsules = (
        *_instrument(draw, extent, near_m, wall_m, draw.chance(0.5)),
        _instrument(draw, extent, near_m, wall_m, draw.chance(0.15))[0],
        random_bowel(draw, extent, near_m, wall_m, gloss),
    )
    return Scene(
        extent,
        relief,
        _texture(draw),
        vessel_contrast=draw.uniform(0, 1) ** 2 * 1.1,
        patch_gain=draw.uniform(-1.5, 0.7) * draw.chance(0.35),
        gloss=gloss,
        capsules=capsules,
    )


def _relief(draw: Draw, log_near: float, log_far: float) -> Tensor:
    def smooth(low: float, high: float) -> Tensor:
        return draw.noise(TEXTURE_SIZE, draw.log_uniform(low, high), draw.uniform(4, 9))

    def ramp() -> Tensor:
        steps = torch.linspace(-1, 1, TEXTURE_SIZE, device=draw.device)
        heading = draw.uniform(0, math.tau)
        return heading.cos() * steps + heading.sin() * steps[:, None]

    wave = torch.sin(ramp() * draw.log_uniform(2, 16) + smooth(1, 3) * draw.uniform(0.2, 1.5))
    crease = (wave * wave + draw.log_uniform(0.003, 1)).sqrt() * (1 - 2 * draw.chance(0.75))
    folds = torch.lerp(crease, wave, draw.chance(0.4))
    shape = (
        ramp() * draw.uniform(0, 0.35)
        + smooth(1, 5) * draw.log_uniform(0.02, 0.16)
        + smooth(5, 16) * draw.log_uniform(0.0005, 0.012)
        + folds * draw.log_uniform(0.025, 0.25) * draw.chance(0.65)
    )
    middle, half = (log_near + log_far) / 2, (log_far - log_near) / 2
    offset = draw.uniform(-1.1, 1.1)
    wall = middle + half * torch.tanh(shape / half + offset)
    organ = wall - draw.uniform(0, 1) ** 2 * 0.35 + ramp() * draw.uniform(0, 0.15)
    outline = (smooth(1, 3) - draw.uniform(0, 1.2)) * draw.log_uniform(0.2, 2)
    outline = torch.where(draw.chance(0.4) > 0, outline, -1)
    organ = organ + (log_near - (organ - bulge(outline)).amin((1, 2), keepdim=True)).clamp(min=0)
    return torch.stack((wall, organ, outline), 1)


def bulge(outline: Tensor) -> Tensor:
    """In log depth. The square root turns an organ away from the viewer at its silhouette."""
    return 0.12 * outline.clamp(0, 4).sqrt()


def _texture(draw: Draw) -> Tensor:
    def vessels(cycles: Tensor, width: Tensor) -> Tensor:
        # A vessel follows the zero line of a smooth field; `width` is a share of the texture.
        return draw.noise(TEXTURE_SIZE, cycles, draw.uniform(3.5, 6)) / (width * cycles * 3)

    mottling = draw.noise(TEXTURE_SIZE, draw.log_uniform(2, 20), draw.uniform(1.2, 3))
    patches = draw.noise(TEXTURE_SIZE, draw.log_uniform(2, 12), 3.5) - draw.uniform(0.5, 2)
    bumps = draw.noise(TEXTURE_SIZE, draw.log_uniform(15, 60), 5)
    layers = (
        mottling * draw.log_uniform(0.02, 0.25),
        vessels(draw.log_uniform(1.5, 6), draw.log_uniform(0.003, 0.014)),
        vessels(draw.log_uniform(4, 14), draw.log_uniform(0.0007, 0.005)),
        patches * draw.log_uniform(3, 40),
        bumps * draw.log_uniform(0.00003, 0.0012),
    )
    return torch.stack(layers, 1)


def _point(distance: float | Tensor, heading: Tensor, depth_m: Tensor) -> XYZ:
    return distance * heading.cos() * depth_m, distance * heading.sin() * depth_m, depth_m


def _instrument(
    draw: Draw, extent: float, near_m: float, wall_m: Tensor, present: Tensor
) -> tuple[Capsule, Capsule]:
    """A shaft that enters from outside the field, and a jaw at its tip."""
    radius_m = wall_m * draw.log_uniform(0.015, 0.06)
    nearest_m = torch.minimum(near_m + radius_m, wall_m) + radius_m / 2
    tip_m = draw.uniform(torch.maximum(nearest_m, 0.65 * wall_m), wall_m)
    entry = _point(1.3 * extent, draw.uniform(0, math.tau), draw.uniform(nearest_m, tip_m))
    x, y, z = tip = _point(draw.uniform(0, 0.5 * extent), draw.uniform(0, math.tau), tip_m)
    dx, dy, dz = _point(2, draw.uniform(0, math.tau), radius_m * draw.uniform(1, 3))
    albedo, gloss = draw.log_uniform(0.03, 1.0), draw.log_uniform(0.01, 0.8)
    jaw_radius_m = 0.45 * radius_m * present * draw.chance(0.5)
    return (
        Capsule(entry, tip, radius_m * present, albedo, gloss),
        Capsule(tip, (x + dx, y + dy, z + dz), jaw_radius_m, draw.log_uniform(0.1, 1.0), gloss),
    )


def random_bowel(
    draw: Draw, extent: float, near_m: float, wall_m: Tensor, gloss: Tensor
) -> Capsule:
    radius_m = wall_m * draw.uniform(0.06, 0.25)
    start, end = (
        _point(
            draw.uniform(0, 1.3 * extent),
            draw.uniform(0, math.tau),
            torch.maximum(wall_m * draw.uniform(0.85, 1.1), near_m + radius_m),
        )
        for _ in range(2)
    )
    return Capsule(start, end, radius_m * draw.chance(0.25), None, gloss)
