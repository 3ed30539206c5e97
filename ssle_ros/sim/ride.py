"""The simulated scope on a UR5, pivoting about a trocar while it turns on its head."""

import math
from dataclasses import replace

import numpy as np

from ssle_calib_ros.calibration.board import Board
from ssle_common import names
from ssle_common.geometry import NOTCH_UP_RAD
from ssle_common.robot import ur5
from ssle_common.robot.arm import T_camera_scope, T_mount_scope
from ssle_common.robot.poses import from_vector, link_of
from ssle_common.ros import records
from ssle_ros.sim.scope import SimulatedFrame, SimulatedScope

LOOP_S = 10.0
TROCAR_M, INSERTION_M, STROKE_M = (0.45, 0.1, 0.2), 0.08, 0.006
"""The trocar's place in `base_link`, how far the tip is past it, and the swing of that."""
SPIN_RAD, TISSUE_TILT_RAD, BOARD_TILT_RAD, TURN_RAD = 0.3, 0.07, 0.12, math.radians(60)
BOARD_SHARE = 0.6
"""Of the way through the working range."""
T_TOOL_MOUNT = from_vector((0, -math.pi / 2, 0), (0, 0, 0.4)) @ from_vector(
    (0.02, -0.012, 0.008), (0.003, -0.0015, 0.002)
)
"""A little off the default of urdf/scope.urdf.xacro, as a real holder is."""
_ELBOW_UP_RAD = (0.0, -1.6, 1.5, -1.5, -1.6, 0.0)
_T_SCOPE_LENS = from_vector((0, 0, NOTCH_UP_RAD))


class Ride:
    """A loop of `loop_frames`, over the scope's scene or over a board. The arm holds `held`."""

    def __init__(
        self, scope: SimulatedScope, held: str, loop_frames: int, board: Board | None = None
    ) -> None:
        self._scope, self._board, self._lens = scope, board, scope.rig.lens
        self._loop_frames, self.step_ns = loop_frames, round(LOOP_S * 1e9 / loop_frames)
        self.mount = link_of(names.TOOL_FRAME, names.MOUNT_LINKS[held], T_TOOL_MOUNT)
        self.fixed_links = [*ur5.fixed_links(), self.mount]
        self._T_base_scene = self._T_base_scope(0.0, swing=0.0) @ _T_SCOPE_LENS
        self._angles_rad = np.array(_ELBOW_UP_RAD)

    def frame(self, index: int) -> SimulatedFrame:
        """Its `T_world_camera` is in `base_link`."""
        phase_rad = self.phase_rad(index)
        T_base_scope, turn_rad = self._T_base_scope(phase_rad), _turn_rad(phase_rad)
        T_scene_lens = np.linalg.inv(self._T_base_scene) @ T_base_scope @ _T_SCOPE_LENS
        if self._board:
            T_lens_board = np.linalg.inv(T_scene_lens) @ self._T_scene_board(self._board)
            frame = self._scope.board_frame(self._board, T_lens_board, turn_rad)
        else:
            frame = self._scope.frame(turn_rad, T_scene_lens @ from_vector((0, 0, -turn_rad)))
        return replace(frame, T_world_camera=T_base_scope @ T_camera_scope(frame.pose.roll_rad).T)

    def phase_rad(self, index: int) -> float:
        return math.tau * index / self._loop_frames

    def joint_angles(self, phase_rad: float) -> np.ndarray:
        """Ask in the order of the motion, since each solution starts from the last."""
        roll_rad = self._scope.start.roll_rad + _turn_rad(phase_rad)
        T_tool_scope = T_TOOL_MOUNT @ T_mount_scope(self.mount.child, self._lens, roll_rad)
        T_base_tool = self._T_base_scope(phase_rad) @ np.linalg.inv(T_tool_scope)
        self._angles_rad = ur5.joint_angles(T_base_tool, self._angles_rad)
        return self._angles_rad

    def _T_base_scope(self, phase_rad: float, swing: float = 1.0) -> np.ndarray:
        spin, pitch, yaw, stroke = swing * np.sin(phase_rad * np.array((3, 2, 1, 2)) + (1, 0, 2, 2))
        tilt_rad = BOARD_TILT_RAD if self._board else TISSUE_TILT_RAD
        # The shaft points down, and so far round that the wrist stays near its middle.
        held_rad = self._scope.start.roll_rad if self.mount.child == names.HEAD_LINK else 0.0
        return (
            from_vector((0, math.pi / 2, 0), TROCAR_M)
            @ from_vector((0, tilt_rad * pitch, tilt_rad * yaw))
            @ from_vector(
                (held_rad + SPIN_RAD * spin, 0, 0), (INSERTION_M + STROKE_M * stroke, 0, 0)
            )
            @ T_mount_scope(names.SCOPE_LINK, self._lens, 0.0)
        )

    def _T_scene_board(self, board: Board) -> np.ndarray:
        distance_m = float(np.interp(BOARD_SHARE, (0, 1), self._scope.rig.working_range_m))
        facing = from_vector((0.25, -0.15, 0.4), (0, 0, distance_m))
        return facing @ from_vector((0, 0, 0), -board.points_m.mean(0))


def arm_records(angles_rad: np.ndarray, stamp_ns: int) -> records.Records:
    """What a UR driver and `robot_state_publisher` say of these angles."""
    joints = dict(zip(ur5.JOINTS, angles_rad.tolist(), strict=True))
    return {
        names.ARM_JOINTS_TOPIC: lambda: records.joints(joints, stamp_ns),
        names.TF_TOPIC: lambda: records.tf(ur5.moving_links(angles_rad), stamp_ns),
    }


def _turn_rad(phase_rad: float) -> float:
    return TURN_RAD * math.sin(phase_rad)
