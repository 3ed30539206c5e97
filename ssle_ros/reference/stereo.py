"""Where the Zivid stands against the scope, from a chessboard that both see."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pydantic
import yaml
from scipy.ndimage import map_coordinates

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.tracker import Tracker
from ssle_common import geometry
from ssle_common.errors import InputError, Say, WorkError
from ssle_common.fields import CHECKED, Number, validated
from ssle_common.geometry import ScopePose
from ssle_common.rig import Optics, rig_digest
from ssle_common.robot.poses import from_vector, rotation_of
from ssle_common.yaml_files import read_yaml
from ssle_ros.reference.clouds import MIN_POINTS, Cloud, Grid

MIN_POSES, MIN_TILT_DEG = 3, 15.0
"""A board looks the same turned by half a turn. Only differing tilts tell which is right."""
MAX_RESIDUAL_M, MAX_DISTANCE_M = 0.0005, 5.0


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class Stereo:
    format_version: Literal[1]
    position_m: tuple[Number, Number, Number]
    rotation_vector_deg: tuple[Number, Number, Number]
    """With the position, `T_lens_zivid`."""
    roll_deg: Number
    """The scope's roll, at which alone this holds."""
    lens_digest: str
    residual_m: Number

    def __post_init__(self) -> None:
        if math.hypot(*self.position_m) > MAX_DISTANCE_M:
            raise ValueError(f"position_m is over {MAX_DISTANCE_M:.0f} m; give it in metres")

    @property
    def T_lens_zivid(self) -> np.ndarray:
        return from_vector(np.radians(self.rotation_vector_deg), self.position_m)

    def yaml(self) -> bytes:
        content = pydantic.TypeAdapter(Stereo).dump_python(self, mode="json")
        return yaml.safe_dump(content, sort_keys=False, default_flow_style=None).encode()


@dataclass(frozen=True)
class _Pose:
    name: str
    roll_deg: float
    rays: np.ndarray
    """`(n, 2)`: to each corner, in the scope's lens frame."""
    orders_m: np.ndarray
    """`(k, n, 3)`: the corners in the Zivid's frame, in each order that the board allows."""
    normal: np.ndarray

    def residuals_m(self, T_lens_zivid: np.ndarray) -> np.ndarray:
        """For each order: the rms gap between the corners and the scope's rays."""
        points = self.orders_m @ T_lens_zivid[:3, :3].T + T_lens_zivid[:3, 3]
        return np.sqrt(((points[..., :2] - self.rays * abs(points[..., 2:])) ** 2).sum(2).mean(1))


def load_stereo(path: Path, optics: Optics) -> Stereo:
    stereo = validated(Stereo, read_yaml(path), f"{path}: not a stereo calibration")
    if stereo.lens_digest != _lens_digest(optics):
        raise InputError(f"{path}: was made with another lens calibration; make it again")
    return stereo


def scope_pose(optics: Optics, image: np.ndarray) -> ScopePose:
    """Raises `WorkError`."""
    if (pose := (track := Tracker(optics).track(image)).pose) is None:
        raise WorkError(track.problem)
    return pose


def calibrate_stereo(
    captures: Iterable[tuple[str, np.ndarray, Cloud]],
    optics: Optics,
    board: Board,
    say: Say,
) -> Stereo:
    """From named pairs of a scope frame and a cloud. Raises `WorkError`."""
    poses: list[_Pose] = []
    for name, image, cloud in captures:
        try:
            pose = scope_pose(optics, image)
            rays = _scope_rays(image, optics, pose, board)
            poses.append(_Pose(name, math.degrees(pose.roll_rad), rays, *_corners(cloud, board)))
        except WorkError as error:
            say(f"{name}: left out: {error}")
    _check_enough(poses)
    guesses = (_solve(order, pose.rays) for pose in poses[:12] for order in pose.orders_m)
    T = min(guesses, key=lambda T: float(np.median([p.residuals_m(T).min() for p in poses])))
    while True:
        corners_m = [pose.orders_m[pose.residuals_m(T).argmin()] for pose in poses]
        T = _solve(np.vstack(corners_m), np.vstack([pose.rays for pose in poses]))
        residuals_m = np.array([pose.residuals_m(T).min() for pose in poses])
        if residuals_m.max() < MAX_RESIDUAL_M:
            break
        worst = poses.pop(residuals_m.argmax())
        say(f"{worst.name}: left out: {1000 * residuals_m.max():.1f} mm off; did something move?")
        _check_enough(poses)
    rotation_deg = rotation_of(T).as_rotvec(degrees=True).tolist()
    residual_m = math.sqrt((residuals_m**2).mean())
    roll_deg = sorted(pose.roll_deg for pose in poses)[len(poses) // 2]
    return Stereo(1, T[:3, 3].tolist(), rotation_deg, roll_deg, _lens_digest(optics), residual_m)


def _check_enough(poses: list[_Pose]) -> None:
    if len(poses) < MIN_POSES:
        raise WorkError(f"{len(poses)} poses of the board can be used, and {MIN_POSES} are needed")
    normals = np.array([pose.normal for pose in poses])
    if (normals @ normals.T).min() > math.cos(math.radians(MIN_TILT_DEG)):
        raise WorkError(f"the board's poses must differ in tilt by at least {MIN_TILT_DEG:.0f}°")


def _scope_rays(image: np.ndarray, optics: Optics, pose: ScopePose, board: Board) -> np.ndarray:
    if (found := board.detect(image)) is None:
        raise WorkError("the scope's frame shows no whole board: check --board, and the lamp")
    return np.stack(geometry.field_to_ray(optics.lens, *pose.pixel_to_field(*found.pixels.T)), 1)


def _corners(cloud: Cloud, board: Board) -> tuple[np.ndarray, np.ndarray]:
    """`_Pose.orders_m` and the board's normal, from the cloud's own colours."""
    if len(cloud.colors) < MIN_POINTS or not cloud.colors.any():
        raise WorkError("the cloud has no coloured points")
    grid = Grid(cloud.rays, 1.0)
    cells, grey = grid.cells(cloud.rays), cloud.colors.mean(1)
    # Where black squares give the Zivid no points, they come out dark here too.
    weight = np.maximum(grid.smooth_sum(cells, np.ones_like(grey), 0.8), 0.3)
    image = (grid.smooth_sum(cells, grey, 0.8) / weight).astype(np.uint8)
    if (found := board.detect(cv2.resize(image, None, fx=2, fy=2))) is None:
        raise WorkError("the cloud's colours show no whole board")
    pixels = (found.pixels - 0.5) / 2
    hull = cv2.convexHull(pixels.round().astype(np.int32))
    on_board = cv2.fillConvexPoly(np.zeros_like(image), hull, (1,)).reshape(-1)[cells] > 0
    points_m = cloud.points_m[on_board].astype(float)
    for _ in range(3):
        plane = np.linalg.lstsq(points_m, np.ones(len(points_m)), rcond=None)[0]
        gaps = abs(points_m @ plane - 1)
        points_m = points_m[gaps <= 4 * np.median(gaps)]
    # The image holds each point at its cell's centre, so a corner's ray is that of its points.
    moments = (*cloud.rays, np.ones_like(grey))
    rays = np.stack(
        [map_coordinates(grid.smooth_sum(cells, m, 1.5), pixels.T[::-1], order=1) for m in moments],
        1,
    )
    corners_m = (rays / (rays @ plane)[:, None]).reshape(board.rows, board.columns, 3)
    layouts = [corners_m, corners_m.swapaxes(0, 1)][: 1 + (board.rows == board.columns)]
    orders_m = [c[::a, ::b].reshape(-1, 3) for c in layouts for a in (1, -1) for b in (1, -1)]
    return np.array(orders_m), plane / np.linalg.norm(plane)


def _solve(points_m: np.ndarray, rays: np.ndarray) -> np.ndarray:
    problem = (points_m, rays, np.eye(3), np.zeros(5))
    _, rotation, position = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_SQPNP)
    rotation, position = cv2.solvePnPRefineLM(*problem, rotation, position)
    return from_vector(rotation.ravel(), position.ravel())


def _lens_digest(optics: Optics) -> str:
    return rig_digest(Optics(format_version=1, lens=optics.lens, head=optics.head))
