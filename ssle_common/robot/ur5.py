"""The UR5's links and nominal kinematics, as Universal Robots' ROS 2 description has them."""

import math
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

from ssle_common.errors import WorkError
from ssle_common.robot.links import Transform
from ssle_common.robot.poses import from_vector, link_of, transform

JOINTS = tuple(
    f"{name}_joint"
    for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
)
LINKS = (
    "base_link_inertia",
    *(f"{n}_link" for n in ("shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2", "wrist_3")),
)
_QUARTER = math.pi / 2
_T_PARENT_JOINT = (
    from_vector((0, 0, 0), (0, 0, 0.089159)),
    from_vector((_QUARTER, 0, 0)),
    from_vector((0, 0, 0), (-0.425, 0, 0)),
    from_vector((0, 0, 0), (-0.39225, 0, 0.10915)),
    from_vector((_QUARTER, 0, 0), (0, -0.09465, 0)),
    from_vector((-_QUARTER, 0, 0), (0, 0.0823, 0)),
)
_T_BASE_INERTIA = from_vector((0, 0, math.pi))
_T_WRIST_FLANGE = transform(Rotation.from_euler("xyz", (0, -_QUARTER, -_QUARTER)))


def fixed_links(prefix: str = "") -> list[Transform]:
    """What `robot_state_publisher` puts on `/tf_static`. All UR models share it."""
    links = (
        ("base_link", LINKS[0], _T_BASE_INERTIA),
        ("base_link", "base", _T_BASE_INERTIA),
        (LINKS[-1], "flange", _T_WRIST_FLANGE),
        ("flange", "tool0", _T_WRIST_FLANGE.T),
    )
    return [link_of(prefix + parent, prefix + child, T) for parent, child, T in links]


def moving_links(angles_rad: Iterable[float]) -> list[Transform]:
    return list(map(link_of, LINKS, LINKS[1:], _steps(angles_rad)))


def joint_angles(T_base_tool: np.ndarray, near_rad: np.ndarray) -> np.ndarray:
    """The solution that `near_rad` leads to, by Newton's method, for `tool0` in `base_link`."""
    angles_rad = np.array(near_rad, float)
    for _ in range(100):
        T = np.array([*accumulate(_steps(angles_rad), np.matmul, initial=_T_BASE_INERTIA)][1:])
        axes, origins_m = T[:, :3, 2], T[:, :3, 3]
        turn_rad = Rotation.from_matrix(T_base_tool[:3, :3] @ T[-1, :3, :3].T).as_rotvec()
        miss = np.concatenate((T_base_tool[:3, 3] - origins_m[-1], turn_rad))
        if abs(miss).max() < 1e-9:
            return angles_rad
        jacobian = np.hstack((np.cross(axes, origins_m[-1] - origins_m), axes)).T
        step_rad = np.linalg.solve(jacobian, miss)
        angles_rad += step_rad / max(1, 3 * abs(step_rad).max())
    raise WorkError("the pose is out of the UR5's reach")


def _steps(angles_rad: Iterable[float]) -> list[np.ndarray]:
    pairs = zip(_T_PARENT_JOINT, angles_rad, strict=True)
    return [T @ from_vector((0, 0, angle_rad)) for T, angle_rad in pairs]
