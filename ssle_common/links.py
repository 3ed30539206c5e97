"""The scope's frames, as the rotations between them. All share one origin, at the tip."""

import math
from dataclasses import dataclass

from ssle_common.names import CAMERA_FRAME, HEAD_LINK, SCOPE_FRAME, SCOPE_LINK


@dataclass(frozen=True)
class Transform:
    parent: str
    child: str
    q_xyzw: tuple[float, float, float, float]
    """The rotation of `T_parent_child`."""


def roll_transforms(roll_rad: float, head_is_root: bool) -> list[Transform]:
    """What changes as the scope turns: the joint, and the raw image's axes."""
    sin, cos = math.sin(roll_rad / 2), math.cos(roll_rad / 2)
    if head_is_root:
        joint = Transform(HEAD_LINK, SCOPE_LINK, (sin, 0.0, 0.0, cos))
    else:
        joint = Transform(SCOPE_LINK, HEAD_LINK, (-sin, 0.0, 0.0, cos))
    return [joint, Transform(SCOPE_FRAME, CAMERA_FRAME, (0.0, 0.0, -sin, cos))]


def tip_transform(view_angle_deg: float) -> Transform:
    """Body axes to optical axes, pitched away from the notch by the scope's view angle."""
    half = math.radians(view_angle_deg) / 2
    more, less = (math.cos(half) + math.sin(half)) / 2, (math.cos(half) - math.sin(half)) / 2
    return Transform(SCOPE_LINK, SCOPE_FRAME, (-more, more, -less, less))
