"""The rig file: a lens descriptor and its head, and for depth the projector and its mask."""

import hashlib
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, TypeAdapter
from pydantic.dataclasses import dataclass

from ssle_common.errors import InputError
from ssle_common.fields import CHECKED, Number, validated
from ssle_common.files import write_file
from ssle_common.lens import Degrees, Head, Lens, Xi
from ssle_common.resources import resource
from ssle_common.yaml_files import read_yaml


@dataclass(frozen=True, config=CHECKED)
class Projector:
    """The stripe projector, placed in the 3-D lens frame."""

    position_m: tuple[Number, Number, Number]
    rotation_vector_deg: tuple[Degrees, Degrees, Degrees]
    """Projector to lens, as axis times angle."""
    division_xi: Xi
    lit_radius: Annotated[Number, Field(gt=0.0, le=2.0)]
    """Of the lit disc, in mask coordinates."""


@dataclass(frozen=True, config=CHECKED)
class Mask:
    """Binary stripes: bright where `sin(2π (m_y / period + phase_periods)) > 0`."""

    period: Annotated[Number, Field(ge=0.005, le=0.5)]
    phase_periods: Number = 0.0


@dataclass(frozen=True, config=CHECKED, kw_only=True)
class Optics:
    """Everything that turns a pixel into a ray: the rig file of a scope with no projector."""

    format_version: Literal[1]
    lens: Lens
    head: Head = Head()


@dataclass(frozen=True, config=CHECKED, kw_only=True)
class Rig(Optics):
    """Everything that turns a frame into metres."""

    projector: Projector
    mask: Mask
    working_range_m: tuple[Number, Number]
    """The nearest and the farthest depth that is reported."""

    def __post_init__(self) -> None:
        if not 0.0005 <= math.hypot(*self.projector.position_m) <= 0.1:
            raise ValueError("projector.position_m must be 0.0005 to 0.1 from the lens, in metres")
        near_m, far_m = self.working_range_m
        if not 0.005 <= near_m < far_m <= 1.0:
            raise ValueError("working_range_m must be [near, far] within 0.005 to 1, in metres")


def load_optics(name: str | Path) -> Optics:
    """Read any rig file, or the reference rig for `"reference"`. Raises `InputError`.

    The result is a `Rig` if the file has a projector.
    """
    path = resource("config/reference_rig.yaml") if name == "reference" else Path(name)
    return parse_optics(read_yaml(path), path)


def load_rig(name: str | Path) -> Rig:
    """`load_optics`, for work that needs the projector."""
    if not isinstance(rig := load_optics(name), Rig):
        raise InputError(
            f"{name}: holds a lens but no projector; calibrate with X_board and X_stripes pairs"
        )
    return rig


def parse_optics(content: Any, source: Path) -> Optics:
    """From what `optics_content` gives. Raises `InputError`, which names `source`."""
    if isinstance(content, dict) and content.keys() & {"camera_matrix", "distortion_model"}:
        raise InputError(
            f"{source}: a ROS camera_info file holds for one turn of the scope, and knows no "
            "boundary or projector: make a rig file with `ssle calibrate`"
        )
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{source}: not a rig file: it has no format_version")
    content = {key: value for key, value in content.items() if value is not None}
    kind = Rig if content.keys() & {"projector", "mask", "working_range_m"} else Optics
    return validated(kind, content, source)


def optics_content(optics: Optics, brief: bool = False) -> dict:
    """Plain dictionaries and lists. `brief` leaves out the defaults."""
    adapter = TypeAdapter(type(optics))
    return adapter.dump_python(optics, mode="json", exclude_none=True, exclude_defaults=brief)


def rig_yaml(optics: Optics) -> bytes:
    """A file that `load_optics` reads back as equal."""
    return yaml.safe_dump(optics_content(optics), sort_keys=False, default_flow_style=None).encode()


def rig_digest(optics: Optics) -> str:
    """Equal for files that hold the same values."""
    content = json.dumps(optics_content(optics, brief=True), sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def save_rig(optics: Optics, path: Path) -> None:
    write_file(path, rig_yaml(optics), durable=True)
