"""The lens descriptor, and the camera head that it is mounted on. Keys: docs/conventions.md."""

import math
from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from ssle_common.distortion import COEFFICIENTS, Distortion
from ssle_common.fields import CHECKED, Number

MAX_NOTCHES = 6
MAX_OUTLINE_POINTS = 32


Numbers = tuple[Number, ...]
Offset = Annotated[Number, Field(ge=-0.5, le=0.5)]
Across = Annotated[Number, Field(ge=-0.05, le=0.05)]
Stretch = Annotated[Number, Field(ge=-0.2, le=0.2)]
Degrees = Annotated[Number, Field(ge=-360.0, le=360.0)]
Stddev = Annotated[Number, Field(ge=0.0)]
Xi = Annotated[Number, Field(ge=-2.0, le=0.2)]
OutlinePoint = tuple[Annotated[Number, Field(ge=-1, le=1)], Annotated[Number, Field(ge=0, le=1)]]


@dataclass(frozen=True, config=CHECKED)
class Notch:
    """An outward mark on the field stop."""

    height_radii: Annotated[Number, Field(ge=0.01, le=0.1)] = 0.045
    """From the boundary to the tip."""
    half_width_deg: Annotated[Number, Field(ge=0.5, le=8.0)] = 2.5
    """At the boundary, seen from its centre."""
    angle_deg: Degrees = 0.0
    """Where it lies in the lens frame."""
    outline: (
        Annotated[tuple[OutlinePoint, ...], Field(min_length=3, max_length=MAX_OUTLINE_POINTS)]
        | None
    ) = None
    """From foot to foot, as (across in half-widths, out in heights). None is a triangle."""

    def __post_init__(self) -> None:
        if self.outline and (self.outline[0][1] or self.outline[-1][1]):
            raise ValueError("outline must start and end on the boundary, at a height of 0")


@dataclass(frozen=True, config=CHECKED, kw_only=True)
class Spread:
    """Standard deviations: of one calibration's estimates, or over a batch of lenses."""

    focal_length_radii: Stddev
    distortion: tuple[Stddev, ...]
    principal_point_radii: tuple[Stddev, Stddev]
    rotation_center_radii: tuple[Stddev, Stddev] | None = None


@dataclass(frozen=True, config=CHECKED, kw_only=True)
class Lens:
    """The lens descriptor. In the lens frame it holds for any camera head, zoom and rotation."""

    focal_length_radii: Annotated[Number, Field(ge=0.5, le=10.0)]
    division_xi: Xi | None = None
    """Distortion in the division model; negative is barrel. Or one of the next three."""
    brown: Numbers | None = None
    rational: Numbers | None = None
    fisheye: Numbers | None = None
    principal_point_radii: tuple[Offset, Offset]
    rotation_center_radii: tuple[Offset, Offset] | None = None
    """Q: the point that stays on one pixel while the scope turns. None if it was not measured."""
    view_angle_deg: Annotated[Number, Field(ge=-90.0, le=90.0)] = 0.0
    """Between the shaft and the optical axis; positive looks away from the notch."""
    view_yaw_deg: Annotated[Number, Field(ge=-90.0, le=90.0)] = 0.0
    """The same toward the y of the scope's link. `ssle handeye` measures it, and the next."""
    shaft_offset_m: tuple[Across, Across] = (0.0, 0.0)
    """From the axis that the scope turns about to the lens, as y and z of the scope's link."""
    stop_stretch: tuple[Stretch, Stretch] = (0.0, 0.0)
    """The field stop's shape, as `Ellipse.stretch` in the lens frame."""
    notch: Notch | None = None
    other_notches: Annotated[tuple[Notch, ...], Field(max_length=MAX_NOTCHES - 1)] = ()
    stddev: Spread | None = None

    def __post_init__(self) -> None:
        if len(self._distortions()) != 1:
            raise ValueError("give exactly one of division_xi, brown, rational and fisheye")
        model, coefficients = self.distortion.model, self.distortion.coefficients
        if len(coefficients) != len(COEFFICIENTS[model]):
            raise ValueError(f"{model} must be [{', '.join(COEFFICIENTS[model])}]")
        if self.distortion.ray_at(self.rim_distance) is None:
            raise ValueError(
                "the distortion is too strong for focal_length_radii: the rim has no ray"
            )

    @property
    def distortion(self) -> Distortion:
        return self._distortions()[0]

    @property
    def notches(self) -> tuple[Notch, ...]:
        return (self.notch, *self.other_notches) if self.notch else self.other_notches

    @property
    def rim_distance(self) -> float:
        """The largest distorted, normalised distance of the boundary from the optical axis."""
        reach = 1 + math.hypot(*self.stop_stretch) + math.hypot(*self.principal_point_radii)
        return reach / self.focal_length_radii

    def _distortions(self) -> list[Distortion]:
        xi = None if self.division_xi is None else (self.division_xi,)
        given = zip(COEFFICIENTS, (xi, self.brown, self.rational, self.fisheye), strict=True)
        return [Distortion(model, values) for model, values in given if values is not None]


def distortion_key(distortion: Distortion) -> dict:
    """The argument that gives a `Lens` this distortion."""
    if distortion.model == "division":
        return {"division_xi": distortion.coefficients[0]}
    return {distortion.model: distortion.coefficients}


@dataclass(frozen=True, config=CHECKED)
class Head:
    """What belongs to the camera head and the coupler, and does not move with the lens."""

    pixel_aspect: Annotated[Number, Field(ge=0.7, le=1.45)] = 1.0
    """A pixel's width over its height, so `fy / fx`."""
    fixed_roll_deg: Degrees | None = None
    """Declares that the scope does not turn, and stays at this roll."""
    encoder_zero_deg: Degrees = 0.0
    """The roll at which the encoder of a scope with no notch reads 0."""

    @property
    def stretch(self) -> float:
        """What its pixels do to a circle, as `Ellipse.stretch`."""
        return (1 - self.pixel_aspect) / (1 + self.pixel_aspect)
