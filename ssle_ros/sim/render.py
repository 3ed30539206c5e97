"""Light: from the projector, off the scene, through the scope, up to the sensor."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ssle_common import geometry
from ssle_common.geometry import XYZ, Ellipse
from ssle_common.lens import Lens
from ssle_common.notch_shape import inside_stop
from ssle_common.rig import Rig
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.raycast import AnyScene, Hits, cast, dot, minus, scaled, unshadowed


@dataclass(frozen=True)
class Look:
    """What the rig file does not say about the optics and the tissue; each is `(batch, 1, 1)`."""

    stripe_contrast: Tensor
    """Of the mask itself; 0 is a plain lamp."""
    stripe_duty: Tensor
    stripe_blur_periods: Tensor
    projector_defocus_periods: Tensor
    """Extra blur where the inverse depth is off the focus by its own value."""
    lit_edge_periods: Tensor
    beam_falloff: Tensor
    roughness: Tensor
    diffuse_exponent: Tensor
    subsurface_share: Tensor
    subsurface_radii: Tensor
    bounce_share: Tensor
    focus_m: Tensor
    blur_radii: Tensor
    defocus_radii: Tensor
    haze_share: Tensor
    vignetting: Tensor
    stop_blur_radii: Tensor


@dataclass(frozen=True)
class Rendering:
    """Each field is `(batch, height, width)`."""

    radiance: Tensor
    """Linear, with a mean of about 1 in the field."""
    depth_m: Tensor
    """Exact, and also given behind the field stop."""
    lit: Tensor
    """Where the camera sees light straight from the projector."""


def random_look(draw: Draw, rig: Rig) -> Look:
    period_radii = rig.mask.period * rig.lens.focal_length_radii
    return Look(
        stripe_contrast=draw.uniform(0.6, 1.0),
        stripe_duty=0.5 + draw.uniform(-0.06, 0.06) * draw.chance(0.4),
        stripe_blur_periods=draw.log_uniform(0.02, 0.14),
        projector_defocus_periods=draw.log_uniform(0.01, 0.12) * draw.chance(0.6),
        lit_edge_periods=draw.log_uniform(0.02, 0.3),
        beam_falloff=draw.uniform(-0.3, 0.9),
        roughness=draw.log_uniform(0.06, 0.45),
        diffuse_exponent=draw.uniform(0.6, 1.3),
        subsurface_share=draw.uniform(0, 0.5) * draw.chance(0.7),
        subsurface_radii=draw.log_uniform(0.1, 0.7) * period_radii,
        bounce_share=draw.log_uniform(0.01, 0.3),
        focus_m=draw.log_uniform(*rig.working_range_m),
        blur_radii=draw.log_uniform(0.015, 0.09) * period_radii,
        defocus_radii=draw.log_uniform(0.02, 0.16) * period_radii,
        haze_share=draw.log_uniform(0.05, 0.4),
        vignetting=draw.uniform(0, 0.6),
        stop_blur_radii=draw.log_uniform(0.0012, 0.005),
    )


def white_light(rig: Rig, look: Look) -> tuple[Rig, Look]:
    """With a plain lamp in the projector's place, which lights the whole field."""
    lamp = replace(rig.projector, lit_radius=1.5 * rig.projector.lit_radius)
    return replace(rig, projector=lamp), replace(look, stripe_contrast=0 * look.stripe_contrast)


def render(
    rig: Rig,
    scene: AnyScene,
    look: Look,
    field_radii: tuple[Tensor, Tensor],
    pitch_radii: float,
    turn_rad: float = 0.0,
) -> Rendering:
    """Render a grid of points of the 2-D lens frame that lie about `pitch_radii` apart.

    `turn_rad` turns the scope about its optical axis, against the scene.
    """
    x, y = field_radii
    off_center = torch.hypot(x, y)
    # Past the notch the distortion model may have no ray, and the field stop hides it all anyway.
    inward = (1.1 / off_center).clamp(max=1)
    ray_x, ray_y = geometry.field_to_ray(rig.lens, x * inward, y * inward)
    scene_x, scene_y = geometry.rotate(ray_x, ray_y, turn_rad)
    hits = cast(scene, scene_x, scene_y)
    z = hits.depth_m

    projector_m = rig.projector.position_m
    light_m = (*geometry.rotate(*projector_m[:2], turn_rad), projector_m[2])
    beam, reached = _beam(rig, look, (ray_x * z, ray_y * z, z))
    clear = unshadowed(scene, (scene_x * z, scene_y * z, z), light_m)
    diffuse, specular = _reflectance(look, hits, (scene_x, scene_y, 1.0), light_m)
    irradiance = beam * clear * (look.focus_m / z) ** 2

    inside = _field_stop(rig.lens, look, x, y)
    radiance = _scatter(look, hits, irradiance * diffuse, irradiance * specular, pitch_radii)
    radiance = radiance / _field_mean(radiance, inside).clamp(min=1e-9) + look.haze_share
    radiance = radiance * inside * torch.exp(-look.vignetting * off_center**2)
    lit = reached & (clear > 0.5) & (off_center < 1)
    return Rendering(radiance / _field_mean(radiance, inside), z, lit)


def _field_mean(image: Tensor, inside: Tensor) -> Tensor:
    return (image * inside).sum((1, 2), keepdim=True) / inside.sum((1, 2), keepdim=True)


def _step(distance: Tensor, blur: Tensor) -> Tensor:
    return 0.5 + 0.5 * torch.erf((distance / (blur * math.sqrt(2))).clamp(-4, 4))


def _field_stop(lens: Lens, look: Look, x: Tensor, y: Tensor) -> Tensor:
    x, y = Ellipse((0, 0), 1, complex(*lens.stop_stretch)).from_pixel(x, y)
    inside = 1 - torch.hypot(x, y)
    for notch in lens.notches:
        along, across = geometry.rotate(x, y, -math.radians(notch.angle_deg))
        near = (along > 0.9) & (along < 1.2) & (across.abs() < 0.2)
        points = torch.complex(along[near], across[near]).cpu().numpy()
        inside[near] = inside[near].maximum(inside.new_tensor(inside_stop(notch, points)))
    return _step(inside, look.stop_blur_radii)


def _beam(rig: Rig, look: Look, point_m: XYZ) -> tuple[Tensor, Tensor]:
    """The projector's intensity toward points of the lens frame, and which are in its disc."""
    mask_x, mask_y = geometry.point_to_mask(rig.projector, point_m)
    defocus = look.projector_defocus_periods * (look.focus_m / point_m[2] - 1)
    blur = torch.hypot(look.stripe_blur_periods, defocus).clamp(max=0.3)
    from_bright = geometry.stripe_coordinate(rig, mask_y) - 0.25
    from_bright = (from_bright - from_bright.round()).abs()
    half = look.stripe_duty / 2
    stripes = (
        _step(half - from_bright, blur)
        - _step(-half - from_bright, blur)
        + _step(from_bright + half - 1, blur)
    )
    reach = torch.hypot(mask_x, mask_y) / rig.projector.lit_radius
    to_edge_periods = (1 - reach) * (rig.projector.lit_radius / rig.mask.period)
    disc = _step(to_edge_periods, torch.hypot(look.lit_edge_periods, defocus))
    falloff = torch.exp(-look.beam_falloff * reach.clamp(max=1.5) ** 2)
    return disc * falloff * (1 + look.stripe_contrast * (2 * stripes - 1)), reach < 1


def _unit(vector: XYZ) -> XYZ:
    return scaled(vector, (dot(vector, vector) + 1e-30).rsqrt())


def _reflectance(look: Look, hits: Hits, ray: XYZ, light_m: XYZ) -> tuple[Tensor, Tensor]:
    """A diffuse term, and a GGX highlight for the wet film."""
    point_m = scaled(ray, hits.depth_m * (1 + hits.bumps))
    (ax, bx), (ay, by), (az, bz) = (torch.gradient(p, dim=(1, 2)) for p in point_m)
    normal = _unit((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx))
    to_light = _unit(minus(light_m, point_m))
    halfway = _unit(minus(to_light, _unit(ray)))
    facing = dot(normal, to_light).abs().clamp(min=1e-3)
    squared = look.roughness**2
    lobe = squared / (4 * (dot(normal, halfway) ** 2 * (squared - 1) + 1) ** 2)
    return hits.albedo * torch.exp(look.diffuse_exponent * facing.log()), hits.gloss * lobe


def _scatter(
    look: Look, hits: Hits, diffuse: Tensor, specular: Tensor, pitch_radii: float
) -> Tensor:
    """Spread light under the surface, between surfaces, and by the camera's defocus."""
    size = diffuse.shape[1:]
    rows = torch.fft.fftfreq(size[0], pitch_radii, device=diffuse.device)[:, None]
    columns = torch.fft.rfftfreq(size[1], pitch_radii, device=diffuse.device)

    def gaussian(sigma_radii: Tensor | float) -> Tensor:
        down, across = (-2 * (math.pi * sigma_radii * f) ** 2 for f in (rows, columns))
        return down.clamp(min=-25).exp() * across.clamp(min=-25).exp()

    spectrum = torch.fft.rfft2(diffuse)
    bounce = torch.fft.irfft2(spectrum * gaussian(0.12), size) * hits.albedo * 2 * look.bounce_share
    spread = 1 + look.subsurface_share * (gaussian(look.subsurface_radii) - 1)
    spectrum = (spectrum * spread + torch.fft.rfft2(specular + bounce)) * gaussian(look.blur_radii)
    sharp = torch.fft.irfft2(spectrum, size)
    soft = torch.fft.irfft2(spectrum * gaussian(look.defocus_radii), size)
    defocus = (2 * (look.focus_m / hits.depth_m - 1)).square().clamp(max=1)
    return torch.lerp(sharp, soft, defocus).clamp(min=0)
