"""The mount for which the board, seen from every station, stands still in the robot's base."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.handeye.stations import Station
from ssle_common.lens import Lens
from ssle_common.names import HEAD_LINK
from ssle_common.robot.arm import T_mount_scope
from ssle_common.robot.links import tip_transform
from ssle_common.robot.poses import from_vector, matrix_of, rotation_of, transform

NOISE_FLOOR_M = 0.00003
"""No arm repeats better, whatever a few residuals say."""
ROBUST_M = 0.0005
MAX_PAIR_TURN_RAD = 2.6
"""Near half a turn, a rotation's axis has no sign."""
MOUNT, BOARD, TIP, SCALE = range(6), range(6, 12), range(12, 16), range(16, 17)
"""The unknowns: changes to two poses, to the lens's place on the shaft, and to the board's size."""


@dataclass(frozen=True)
class Model:
    mount_link: str
    T_tool_mount: np.ndarray
    T_base_board: np.ndarray
    lens: Lens
    scale: float = 1.0
    """The board's size over the stated one."""

    def changed(self, steps: np.ndarray) -> Self:
        lens, (pitch_rad, yaw_rad, *offset_m) = self.lens, steps[TIP].tolist()
        if steps[TIP].any():
            y_m, z_m = np.add(lens.shaft_offset_m, offset_m).clip(-0.05, 0.05).tolist()
            angles_deg = np.degrees((pitch_rad, yaw_rad))
            angles_deg += (lens.view_angle_deg, lens.view_yaw_deg)
            pitch, yaw = angles_deg.clip(-90, 90).tolist()
            lens = replace(lens, view_angle_deg=pitch, view_yaw_deg=yaw, shaft_offset_m=(y_m, z_m))
        return replace(
            self,
            T_tool_mount=self.T_tool_mount @ from_vector(*steps[MOUNT].reshape(2, 3)),
            T_base_board=self.T_base_board @ from_vector(*steps[BOARD].reshape(2, 3)),
            lens=lens,
            scale=self.scale + float(steps[SCALE][0]),
        )

    def boards(self, stations: Sequence[Station]) -> np.ndarray:
        """`(n, 4, 4)`: the board's pose in the base, as each station has it."""
        T_base_tool = np.array([station.T_base_tool for station in stations])
        T_scope_board = np.array([station.T_scope_board for station in stations])
        T_scope_board[:, :3, 3] *= self.scale
        T_mount_link = np.tile(np.eye(4), (len(stations), 1, 1))
        if self.mount_link == HEAD_LINK:
            rolls_rad = np.outer([station.roll_rad for station in stations], (1, 0, 0))
            T_mount_link[:, :3, :3] = Rotation.from_rotvec(rolls_rad).as_matrix()
        T_link_scope = matrix_of(tip_transform(self.lens))
        return T_base_tool @ self.T_tool_mount @ T_mount_link @ T_link_scope @ T_scope_board


@dataclass(frozen=True)
class Fit:
    model: Model
    stations: list[Station]
    errors_m: np.ndarray
    """For each station, how far the board's four corners lie from the fitted board, as an RMS."""
    stddevs: np.ndarray
    """Of all the unknowns; 0 for those that were held."""

    @property
    def residual_m(self) -> float:
        return float(np.sqrt(np.mean(self.errors_m**2)))

    @property
    def stddev_rad(self) -> float:
        return float(np.linalg.norm(self.stddevs[:3]))

    @property
    def stddev_m(self) -> float:
        return float(np.linalg.norm(self.stddevs[3:6]))


def first_model(
    stations: Sequence[Station], board: Board, lens: Lens, mount_link: str
) -> tuple[Model, list[Station]]:
    """The mount's rotation in closed form, and the stations with their boards turned alike.

    Between two stations, tool and mount turn by the same angle, about axes that the mount relates.
    """
    tools = rotation_of(np.array([station.T_base_tool for station in stations]))
    rolls = np.array([station.roll_rad for station in stations])
    apart = np.array([(tool.inv() * tools).magnitude() for tool in tools])
    nearness = apart + abs(np.exp(1j * rolls) - np.exp(1j * rolls[:, None]))

    def seen(station: Station) -> Rotation:
        T = T_mount_scope(mount_link, lens, station.roll_rad) @ station.T_scope_board
        return rotation_of(T)

    placed = {0: stations[0]}
    while rest := [index for index in range(len(stations)) if index not in placed]:
        pairs = nearness[np.ix_([*placed], rest)]
        row, column = np.unravel_index(pairs.argmin(), pairs.shape)
        old, new = [*placed][row], rest[column]
        choices = _symmetries(stations[new], board)
        turns_rad = [(seen(placed[old]) * seen(choice).inv()).magnitude() for choice in choices]
        placed[new] = choices[abs(turns_rad - apart[old, new]).argmin()]
    turned = [placed[index] for index in range(len(stations))]

    views = Rotation.concatenate([seen(station) for station in turned])
    i, j = np.nonzero(np.triu(apart < MAX_PAIR_TURN_RAD, 1))
    axes = (tools[i].inv() * tools[j]).as_rotvec(), (views[i] * views[j].inv()).as_rotvec()
    model = Model(mount_link, transform(Rotation.align_vectors(*axes)[0]), np.eye(4), lens)
    return with_board(model, turned), turned


def with_board(model: Model, stations: Sequence[Station]) -> Model:
    """With the board where the first station has it."""
    return replace(model, T_base_board=model.boards(stations[:1])[0])


def refine(model: Model, stations: Sequence[Station], board: Board, *unknowns: range) -> Fit:
    """Least squares on the board's corners, in the base."""
    free = [index for group in unknowns for index in group]
    x_m, y_m, _ = np.ptp(board.points_m, axis=0) / 2
    corners_m = np.array([(x, y, 0, 1) for x in (-x_m, x_m) for y in (-y_m, y_m)]).T
    stations = [_nearest_symmetry(model, station, board) for station in stations]

    def spread(values: np.ndarray) -> np.ndarray:
        everything = np.zeros(SCALE.stop)
        everything[free] = values
        return everything

    def misses_m(steps: np.ndarray) -> np.ndarray:
        trial = model.changed(spread(steps))
        return ((trial.boards(stations) - trial.T_base_board) @ corners_m)[:, :3].ravel()

    start = np.zeros(len(free))
    found = least_squares(
        misses_m, start, loss="soft_l1", f_scale=ROBUST_M, x_scale=0.01, max_nfev=60
    )
    errors_m = np.sqrt(3 * (found.fun.reshape(len(stations), -1) ** 2).mean(1))
    # A station's four corners err together, so they count as one sample.
    spare = max(1, 6 * len(stations) - len(free)) / (6 * len(stations))
    variance = 4 * max(np.mean(found.fun**2) / spare, NOISE_FLOOR_M**2)
    normal = found.jac.T @ found.jac + 1e-12 * np.eye(len(free))
    stddevs = spread(np.sqrt(variance * np.diag(np.linalg.inv(normal))))
    return Fit(model.changed(spread(found.x)), stations, errors_m, stddevs)


def _symmetries(station: Station, board: Board) -> list[Station]:
    """A detector may number a board's points from any corner that looks the same."""
    count = 4 if board.rows == board.columns else 2
    turns = (from_vector((0, 0, math.tau * n / count)) for n in range(count))
    return [replace(station, T_scope_board=station.T_scope_board @ turn) for turn in turns]


def _nearest_symmetry(model: Model, station: Station, board: Board) -> Station:
    choices = _symmetries(station, board)
    return choices[(model.boards(choices)[:, :3, 0] @ model.T_base_board[:3, 0]).argmax()]
