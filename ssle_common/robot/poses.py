"""Rigid transforms as 4×4 matrices, named `T_target_source`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ssle_common.robot.links import Transform


def transform(rotation: Rotation | None = None, position_m: ArrayLike = (0, 0, 0)) -> np.ndarray:
    T = np.eye(4)
    T[:3, 3] = position_m
    if rotation is not None:
        T[:3, :3] = rotation.as_matrix()
    return T


def from_quaternion(position_m: ArrayLike, q_xyzw: ArrayLike) -> np.ndarray:
    """Raises `ValueError` for a quaternion of zero."""
    return transform(Rotation.from_quat(q_xyzw), position_m)


def from_vector(rotation_rad: ArrayLike, position_m: ArrayLike = (0, 0, 0)) -> np.ndarray:
    return transform(Rotation.from_rotvec(rotation_rad), position_m)


def rotation_of(T: np.ndarray) -> Rotation:
    return Rotation.from_matrix(T[..., :3, :3])


def matrix_of(link: Transform) -> np.ndarray:
    return from_quaternion(link.position_m, link.q_xyzw)


def link_of(parent: str, child: str, T_parent_child: np.ndarray) -> Transform:
    q_xyzw, position_m = rotation_of(T_parent_child).as_quat(), T_parent_child[:3, 3]
    return Transform(parent, child, tuple(q_xyzw.tolist()), tuple(position_m.tolist()))


def rescaled(T: np.ndarray, scale: float) -> np.ndarray:
    """The same pose in a world that is this many times as large."""
    larger = T.copy()
    larger[..., :3, 3] *= scale
    return larger


def apply(T_target_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`(..., 3)` points of the source frame in the target frame, in their own precision."""
    T = T_target_source.astype(points.dtype)
    return points @ T[:3, :3].T + T[:3, 3]


def between(T_first: np.ndarray, T_second: np.ndarray, share: float) -> np.ndarray:
    """The pose this far along the straightest way from the first to the second."""
    first = rotation_of(T_first)
    turn = Rotation.from_rotvec(share * (first.inv() * rotation_of(T_second)).as_rotvec())
    return transform(first * turn, T_first[:3, 3] + share * (T_second[:3, 3] - T_first[:3, 3]))
