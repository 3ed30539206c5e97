"""Where the scope sits on the arm, in the file format of easy_handeye2."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import yaml
from pydantic import BaseModel, Field, FiniteFloat

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.fields import validated
from ssle_common.lens import Lens
from ssle_common.robot.links import Transform, tip_transform
from ssle_common.robot.poses import from_quaternion, link_of, matrix_of
from ssle_common.yaml_files import read_yaml

CALIBRATIONS = Path("~/.ros2/easy_handeye2/calibrations")
MAX_REACH_M = 2.0


class _Parameters(BaseModel):
    calibration_type: Literal["eye_in_hand"]
    robot_effector_frame: str = Field(pattern=r"^/?[\w./-]+$")
    tracking_base_frame: str


class _Translation(BaseModel, extra="forbid"):
    x: FiniteFloat
    y: FiniteFloat
    z: FiniteFloat


class _Rotation(_Translation):
    w: FiniteFloat


class _Transform(BaseModel):
    translation: _Translation
    rotation: _Rotation


class _Calibration(BaseModel):
    parameters: _Parameters
    transform: _Transform


def load_mount(name: str | Path, lens: Lens | None) -> Transform:
    """From the arm's tool frame to the link that it holds. Raises `InputError`.

    `name` is a file, or the name of a calibration that easy_handeye2 has stored.
    """
    path, stored = Path(name).expanduser(), CALIBRATIONS.expanduser() / f"{name}.calib"
    path = stored if not path.exists() and stored.exists() else path
    file = validated(
        _Calibration, read_yaml(path) or {}, f"{path}: not an easy_handeye2 calibration"
    )
    position_m, q_xyzw = ([*vars(part).values()] for part in vars(file.transform).values())
    if math.hypot(*position_m) > MAX_REACH_M:
        raise InputError(f"{path}: the translation is over {MAX_REACH_M:.0f} m; give it in metres")
    if abs(math.hypot(*q_xyzw) - 1) > 0.01:
        raise InputError(f"{path}: the rotation is not a quaternion of length 1")
    T_tool_camera, frames = from_quaternion(position_m, q_xyzw), file.parameters
    tool, camera = frames.robot_effector_frame.lstrip("/"), frames.tracking_base_frame.lstrip("/")
    if camera in names.MOUNT_LINKS.values():
        return link_of(tool, camera, T_tool_camera)
    if camera != names.SCOPE_FRAME:
        choices = f"{names.HEAD_LINK}, {names.SCOPE_LINK} or {names.SCOPE_FRAME}"
        raise InputError(f"{path}: tracking_base_frame must be {choices}, not {camera!r}")
    if lens is None:
        raise InputError(f"{path}: a calibration of {camera} needs the rig file too")
    T_camera_link = np.linalg.inv(matrix_of(tip_transform(lens)))
    return link_of(tool, names.SCOPE_LINK, T_tool_camera @ T_camera_link)


def mount_yaml(mount: Transform, name: str, base_frame: str) -> bytes:
    """easy_handeye2 refuses keys that it does not know, so the format's version is a comment."""
    content = {
        "parameters": {
            "name": name,
            "calibration_type": "eye_in_hand",
            "robot_base_frame": base_frame,
            "robot_effector_frame": mount.parent,
            "tracking_base_frame": mount.child,
            "tracking_marker_frame": "board",
            "freehand_robot_movement": True,
            "move_group_namespace": "/",
            "move_group": "manipulator",
        },
        "transform": {
            "translation": dict(zip("xyz", mount.position_m, strict=True)),
            "rotation": dict(zip("xyzw", mount.q_xyzw, strict=True)),
        },
    }
    return b"# format_version: 1\n" + yaml.safe_dump(content, sort_keys=False).encode()
