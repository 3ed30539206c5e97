"""Choosing the arm's poses to calibrate from, and placing the board in each."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ssle_calib_ros.calibration.board import Board, Detection, find_board
from ssle_calib_ros.tracker import Tracker
from ssle_common import geometry
from ssle_common.errors import InputError
from ssle_common.frames import Frame
from ssle_common.geometry import NOTCH_UP_RAD, ScopePose
from ssle_common.lens import Lens
from ssle_common.rig import Optics
from ssle_common.robot.poses import from_vector

MAX_STATIONS = 150
NEW_TURN_RAD, NEW_SHIFT_M, NEW_ROLL_RAD = math.radians(4), 0.02, math.radians(15)
STILL_HZ = 0.2
"""New poses a second. Slower than this, a few milliseconds between two clocks do not matter."""
RETRY_NS = 200_000_000
"""Searching a frame that has no board is slow."""
MAX_BOARD_MISFIT = 0.002
"""Of the rays: about 1.5 pixels of a 1440x1080 frame."""


@dataclass(frozen=True, eq=False)
class Station:
    T_base_tool: np.ndarray
    roll_rad: float
    T_scope_board: np.ndarray
    """The board's origin is its middle, and its z points away. It may be turned by a symmetry."""
    pace_hz: float = 0.0
    """How fast the arm or the scope moved."""


def novelty(T_base_tool: np.ndarray, roll_rad: float, other: Station) -> float:
    """At least 1 if the arm or the scope has moved enough to tell something new."""
    chord = float(np.linalg.norm(T_base_tool[:3, :3] - other.T_base_tool[:3, :3])) / math.sqrt(2)
    return max(
        chord / NEW_TURN_RAD,
        math.dist(T_base_tool[:3, 3], other.T_base_tool[:3, 3]) / NEW_SHIFT_M,
        abs(math.remainder(roll_rad - other.roll_rad, math.tau)) / NEW_ROLL_RAD,
    )


class StationCollector:
    """Of the frames near one pose, it keeps one from where the arm was slowest."""

    def __init__(self, boards: Iterable[Board], optics: Optics, must_be_still: bool) -> None:
        self.boards = list(boards)
        """What the board could be. The first that is found is kept alone."""
        self.stations: list[Station] = []
        self.skipped: Counter[str] = Counter()
        """Why frames could not be used."""
        self._lens, self._tracker = optics.lens, Tracker(optics)
        self._must_be_still = must_be_still
        self._last: tuple[int, Station] | None = None
        self._missed_ns = -RETRY_NS

    def add(self, frame: Frame, T_base_tool: np.ndarray | None) -> bool:
        """The next frame, and the arm's pose at its stamp. True if it adds a station."""
        try:
            return self._add(frame, frame.stamp_ns or 0, T_base_tool)
        except InputError as error:
            self.skipped[str(error)] += 1
            return False

    def _add(self, frame: Frame, stamp_ns: int, T_base_tool: np.ndarray | None) -> bool:
        if T_base_tool is None:
            raise InputError("/tf has no pose of the arm at the image's stamp")
        track = self._tracker.track(image := frame.load(), stamp_ns, frame.encoder_rad)
        if track.pose is None:
            raise InputError(track.problem)
        roll_rad = track.pose.roll_rad
        pace_hz = self._pace_hz(stamp_ns, Station(T_base_tool, roll_rad, np.eye(4)))
        if self._must_be_still and pace_hz > STILL_HZ:
            raise InputError("the arm or the scope is moving")
        twin = next((s for s in self.stations if novelty(T_base_tool, roll_rad, s) < 1), None)
        if twin and max(pace_hz, STILL_HZ) >= twin.pace_hz / 2:
            return False
        full = not twin and len(self.stations) >= MAX_STATIONS
        if full or 0 <= stamp_ns - self._missed_ns < RETRY_NS:
            return False
        if not (found := find_board(self.boards, image, quick=True)):
            self._missed_ns = stamp_ns
            board = self.boards[0]
            raise InputError(f"no whole board of {board.columns}x{board.rows} inner corners shows")
        self.boards = [found[0]]
        station = Station(T_base_tool, roll_rad, _place(*found, self._lens, track.pose), pace_hz)
        self.stations = [*(s for s in self.stations if s is not twin), station]
        return twin is None

    def _pace_hz(self, stamp_ns: int, here: Station) -> float:
        last, self._last = self._last, (stamp_ns, here)
        if last is None or stamp_ns <= last[0]:
            return math.inf
        return novelty(here.T_base_tool, here.roll_rad, last[1]) / (stamp_ns - last[0]) * 1e9


def _place(board: Board, detection: Detection, lens: Lens, pose: ScopePose) -> np.ndarray:
    lens_rays = geometry.field_to_ray(lens, *pose.pixel_to_field(*detection.pixels.T))
    rays = np.stack(geometry.rotate(*lens_rays, NOTCH_UP_RAD), 1)
    points_m, camera = detection.points_m - board.points_m.mean(0), (np.eye(3), np.zeros(4))
    _, turn, shift = cv2.solvePnP(points_m, rays, *camera)
    projected = cv2.projectPoints(points_m, turn, shift, *camera)[0][:, 0]
    if not np.sqrt(((projected - rays) ** 2).sum(1).mean()) < MAX_BOARD_MISFIT:
        raise InputError("the board does not fit the rig file's lens: is it flat, and sharp?")
    T = from_vector(turn.ravel(), shift.ravel())
    return T if T[:3, 2] @ T[:3, 3] > 0 else T @ from_vector((math.pi, 0, 0))
