"""The scope's frames, as the transforms between them."""

import math
from dataclasses import dataclass

from ssle_common.lens import Lens
from ssle_common.names import CAMERA_FRAME, HEAD_LINK, SCOPE_FRAME, SCOPE_LINK, VIEW_LINK


@dataclass(frozen=True)
class Transform:
    """`T_parent_child`."""

    parent: str
    child: str
    q_xyzw: tuple[float, ...]
    position_m: tuple[float, ...] = (0.0, 0.0, 0.0)


def held_part(mount: Transform) -> str:
    """What the arm holds, if this is the link from it to the scope: `head` or `scope`."""
    return "head" if mount.child == HEAD_LINK else "scope"


def roll_transforms(roll_rad: float, head_is_root: bool) -> list[Transform]:
    """What changes as the scope turns: the joint, and the raw image's axes."""
    sin, cos = math.sin(roll_rad / 2), math.cos(roll_rad / 2)
    if head_is_root:
        joint = Transform(HEAD_LINK, SCOPE_LINK, (sin, 0.0, 0.0, cos))
    else:
        joint = Transform(SCOPE_LINK, HEAD_LINK, (-sin, 0.0, 0.0, cos))
    return [joint, Transform(SCOPE_FRAME, CAMERA_FRAME, (0.0, 0.0, -sin, cos))]


def tip_transform(lens: Lens) -> Transform:
    """Body axes to optical axes: pitched away from the notch by the view angle, then yawed."""
    half = math.radians(lens.view_angle_deg) / 2
    more, less = (math.cos(half) + math.sin(half)) / 2, (math.cos(half) - math.sin(half)) / 2
    half = math.radians(lens.view_yaw_deg) / 2
    plus, minus = math.cos(half) + math.sin(half), math.cos(half) - math.sin(half)
    q_xyzw = (-more * plus, more * minus, -less * minus, less * plus)
    return Transform(SCOPE_LINK, SCOPE_FRAME, q_xyzw, (0.0, *lens.shaft_offset_m))


def range_frame(lens: Lens) -> str:
    """A frame at the lens whose x is the optical axis, as `sensor_msgs/Range` needs."""
    straight = not (lens.view_angle_deg or lens.view_yaw_deg or any(lens.shaft_offset_m))
    return SCOPE_LINK if straight else VIEW_LINK


def fixed_transforms(lens: Lens) -> list[Transform]:
    view = Transform(SCOPE_FRAME, VIEW_LINK, (0.5, -0.5, 0.5, 0.5))
    return [tip_transform(lens), *([view] if range_frame(lens) == VIEW_LINK else [])]
