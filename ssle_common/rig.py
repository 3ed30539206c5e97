"""The rig: lens descriptor, projector and mask, and the YAML file that holds them."""

import math
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from ssle_common.errors import InputError
from ssle_common.files import write_file
from ssle_common.resources import resource
from ssle_common.yaml_files import read_yaml

_CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_no_boolean)]
Offset = Annotated[Number, Field(ge=-0.5, le=0.5)]
Xi = Annotated[Number, Field(ge=-2.0, le=0.2)]


@dataclass(frozen=True, config=_CHECKED)
class Notch:
    """The outward triangle on the field stop."""

    height_radii: Annotated[Number, Field(ge=0.01, le=0.1)] = 0.045
    """From the boundary to the tip."""
    half_width_deg: Annotated[Number, Field(ge=0.5, le=8.0)] = 2.5
    """At the boundary, seen from its centre."""


@dataclass(frozen=True, config=_CHECKED, kw_only=True)
class Lens:
    """The lens descriptor. In the lens frame it holds for any camera head, zoom and rotation."""

    focal_length_radii: Annotated[Number, Field(ge=0.5, le=10.0)]
    division_xi: Xi
    """Distortion in the division model; negative is barrel."""
    principal_point_radii: tuple[Offset, Offset]
    rotation_center_radii: tuple[Offset, Offset] = (0.0, 0.0)
    """Q: the point that stays on one pixel while the scope turns."""
    view_angle_deg: Annotated[Number, Field(ge=-90.0, le=90.0)] = 0.0
    """Between the shaft and the optical axis; positive looks away from the notch."""
    notch: Notch

    def __post_init__(self) -> None:
        if self.division_xi * self.rim_distance**2 < -0.75:
            raise ValueError("division_xi is too strong for focal_length_radii: the rim has no ray")

    @property
    def rim_distance(self) -> float:
        """The largest distorted, normalised distance of the boundary from the optical axis."""
        return (1 + math.hypot(*self.principal_point_radii)) / self.focal_length_radii


@dataclass(frozen=True, config=_CHECKED)
class Projector:
    """The stripe projector, placed in the 3-D lens frame."""

    position_m: tuple[Number, Number, Number]
    rotation_vector_deg: tuple[Number, Number, Number]
    """Projector to lens, as axis times angle."""
    division_xi: Xi
    lit_radius: Annotated[Number, Field(gt=0.0, le=2.0)]
    """Of the lit disc, in mask coordinates."""

    def __post_init__(self) -> None:
        if not 0.0005 <= math.hypot(*self.position_m) <= 0.1:
            raise ValueError("position_m must be 0.0005 to 0.1 from the lens, in metres")


@dataclass(frozen=True, config=_CHECKED)
class Mask:
    """Binary stripes: bright where `sin(2π (m_y / period + phase_periods)) > 0`."""

    period: Annotated[Number, Field(ge=0.005, le=0.5)]
    phase_periods: Number = 0.0


@dataclass(frozen=True, config=_CHECKED, kw_only=True)
class Rig:
    """Everything that turns a frame into metres."""

    format_version: Literal[1]
    lens: Lens
    projector: Projector
    mask: Mask
    working_range_m: tuple[Number, Number]
    """The nearest and the farthest depth that is reported."""

    def __post_init__(self) -> None:
        near_m, far_m = self.working_range_m
        if not 0.005 <= near_m < far_m <= 1.0:
            raise ValueError("working_range_m must be [near, far] within 0.005 to 1, in metres")


_RIG = TypeAdapter(Rig)


def load_rig(name: str | Path) -> Rig:
    """Read a rig file, or the reference rig for `"reference"`. Raises `InputError`."""
    path = resource("config/reference_rig.yaml") if name == "reference" else Path(name)
    content = read_yaml(path)
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path}: not a rig file: it has no format_version")
    try:
        return _RIG.validate_python(content)
    except ValidationError as error:
        raise InputError(f"{path}: {_describe(error)}") from error


def save_rig(rig: Rig, path: Path) -> None:
    """Write a file that `load_rig` reads back as an equal rig."""
    content = _RIG.dump_python(rig, mode="json")
    write_file(path, yaml.safe_dump(content, sort_keys=False, default_flow_style=None).encode())


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        unknown = fault["type"] == "unexpected_keyword_argument"
        reason = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        key = ".".join(map(str, fault["loc"]))
        faults.append(f"{key}: {reason}" if key else reason)
    return "; ".join(faults)
