"""The names that more than one module must agree on."""

import re

from ssle_common.errors import InputError

NAMESPACE = "/ssle"

RAW_IMAGE_TOPIC = "camera/image_raw"
TRUE_DEPTH_TOPIC = "camera/true_depth"
RECTIFIED_TOPIC = "rectified/image_rect"
ROLL_TOPIC = "scope/joint_states"
DEPTH_TOPIC = "depth/image_rect"
PREVIEW_TOPIC = "depth/preview"
POINTS_TOPIC = "points"
FUSED_TOPIC = "endovggt/points"
UNSCALED_TOPIC = "endovggt/points_unscaled"
PATH_TOPIC = "endovggt/path"
DIAGNOSTICS_TOPIC = "/diagnostics"
TF_TOPIC, STATIC_TF_TOPIC = "/tf", "/tf_static"
ARM_JOINTS_TOPIC = "/joint_states"

BASE_FRAME, TOOL_FRAME = "base_link", "tool0"
MAP_FRAME = "ssle_map"
HEAD_LINK = "ssle_head_link"
SCOPE_LINK = "ssle_scope_link"
SCOPE_FRAME = "ssle_scope_optical_frame"
CAMERA_FRAME = "ssle_camera_optical_frame"
VIEW_LINK = "ssle_view_link"
OWN_FRAMES = (HEAD_LINK, SCOPE_LINK, SCOPE_FRAME, CAMERA_FRAME, VIEW_LINK)
MOUNT_LINKS = {"head": HEAD_LINK, "scope": SCOPE_LINK}
"""By what the arm holds, the link at which the robot's description ends."""
ROLL_JOINT = "ssle_scope_roll_joint"


def full_topic(name: str) -> str:
    """One of our topics, with the namespace."""
    return name if name.startswith("/") else f"{NAMESPACE}/{name}"


def absolute_topic(name: str) -> str:
    """A topic that a user typed, with or without its first slash. Raises `InputError`."""
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
        raise InputError(f"{name!r} is not a ROS topic name")
    return "/" + name.lstrip("/")
