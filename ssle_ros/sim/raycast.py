"""What the camera sees of a scene, and what of that the projector reaches."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ssle_common.geometry import XYZ
from ssle_ros.sim.board import BoardScene
from ssle_ros.sim.scene import Capsule, Scene

AnyScene = Scene | BoardScene
SHADOW_STEPS = 8


@dataclass(frozen=True)
class Hits:
    """The first surface along each ray; every field is `(batch, height, width)`."""

    depth_m: Tensor
    albedo: Tensor
    gloss: Tensor
    bumps: Tensor


def dot(a: XYZ, b: XYZ) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def minus(a: XYZ, b: XYZ) -> XYZ:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def scaled(a: XYZ, factor: Tensor) -> XYZ:
    return a[0] * factor, a[1] * factor, a[2] * factor


def cast(scene: AnyScene, x: Tensor, y: Tensor) -> Hits:
    """Follow the rays `(x, y, 1)` from the scene's origin."""
    depth_m = scene.tissue_depth_m(x, y)
    albedo, bumps = scene.surface(x, y)
    gloss = scene.gloss.expand_as(depth_m)
    for capsule in _present(scene):
        capsule_m = capsule_hit(capsule, (0.0, 0.0, 0.0), (x, y, 1.0))
        front = capsule_m < depth_m
        depth_m = torch.minimum(capsule_m, depth_m)
        if capsule.albedo is not None:
            albedo = torch.where(front, capsule.albedo, albedo)
            gloss = torch.where(front, capsule.gloss, gloss)
            bumps = bumps.masked_fill(front, 0)
    return Hits(depth_m, albedo, gloss, bumps)


def unshadowed(scene: AnyScene, point_m: XYZ, light_m: XYZ) -> Tensor:
    """1 where the light reaches a surface point, 0 in shadow.

    Tested on every other point, as a real shadow's edge is soft too.
    """
    x, y, z = (coordinate[:, ::2, ::2] for coordinate in point_m)
    direction = minus((x, y, z), light_m)
    clear = torch.ones_like(z, dtype=torch.bool)
    for capsule in _present(scene):
        clear &= capsule_hit(capsule, light_m, direction) > 0.995

    # Seen from the origin, a straight line moves in proportion to inverse depth.
    slope_x, slope_y = direction[0] / direction[2], direction[1] / direction[2]
    drift_x, drift_y = light_m[0] - light_m[2] * slope_x, light_m[1] - light_m[2] * slope_y
    nearest_m = z.amin((1, 2), keepdim=True)
    for step in range(1, SHADOW_STEPS + 1):
        inverse = torch.lerp(1 / z, 1 / nearest_m, (step / SHADOW_STEPS) ** 2)
        tissue_m = scene.tissue_depth_m(slope_x + drift_x * inverse, slope_y + drift_y * inverse)
        clear &= tissue_m * inverse > 0.998

    height, width = point_m[2].shape[1:]
    size = (2 * clear.shape[1] - 1, 2 * clear.shape[2] - 1)
    full = interpolate(clear[:, None].float(), size, mode="bilinear", align_corners=True)
    padding = (0, width - size[1], 0, height - size[0])
    return torch.nn.functional.pad(full, padding, mode="replicate")[:, 0]


def _present(scene: AnyScene) -> list[Capsule]:
    return [capsule for capsule in scene.capsules if capsule.radius_m.any()]


def capsule_hit(capsule: Capsule, origin: XYZ, direction: XYZ) -> Tensor:
    """The multiple of `direction` at which a ray enters the capsule; infinite for a miss."""
    axis = minus(capsule.end_m, capsule.start_m)
    length = dot(axis, axis).sqrt()
    axis = scaled(axis, 1 / length)
    offset = minus(origin, capsule.start_m)
    axis_direction, axis_offset = dot(axis, direction), dot(axis, offset)
    squared, toward = dot(direction, direction), dot(direction, offset)
    outside = dot(offset, offset) - capsule.radius_m**2

    # The hit on the endless cylinder picks the one sphere along the axis that the ray can meet.
    a = (squared - axis_direction**2).clamp(min=1e-12)
    b = toward - axis_direction * axis_offset
    cylinder = (-b - (b * b - a * (outside - axis_offset**2)).clamp(min=0).sqrt()) / a
    along = torch.minimum((axis_offset + cylinder * axis_direction).clamp(min=0), length)
    b = toward - along * axis_direction
    discriminant = b * b - squared * (outside + along * (along - 2 * axis_offset))
    entry = (-b - discriminant.clamp(min=0).sqrt()) / squared
    return entry.masked_fill(
        (discriminant <= 0) | (entry <= 0) | (capsule.radius_m == 0), torch.inf
    )
