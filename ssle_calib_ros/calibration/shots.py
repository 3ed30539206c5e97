"""Choosing the frames to calibrate from, out of a folder or a sequence."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ssle_calib_ros.calibration.board import Board, Detection, find_board
from ssle_calib_ros.tracker import MIN_SIDE_PX
from ssle_calib_ros.tracking.finder import Finder
from ssle_calib_ros.tracking.rim import Rim
from ssle_calib_ros.tracking.ring import directions
from ssle_common.errors import InputError, Say
from ssle_common.frames import Frame
from ssle_common.lens import Notch

"""Takes a line for the user."""

MAX_SHOTS = 30
NEW_POSE_RADII, NEW_ANGLE_RAD, NEW_CENTER_RADII = 0.12, math.radians(25), 0.01
STILL = 0.08
"""A share of what makes a new pose, moved since the last frame."""
MIN_STRIPE_COHERENCE = 0.5
SETTLING_FRAMES = 8
"""Of the stripes that follow a board, the last of this many is kept: exposure takes a moment."""
_PAIRED = re.compile(r"(.*?)[ _.-]?(board|stripes)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame with a board and a boundary."""

    name: str
    image: np.ndarray
    detection: Detection
    rim: Rim
    rough_angle_rad: float | None
    encoder_rad: float | None
    stripes: np.ndarray | None = None
    """The same pose under the projector."""
    motion: float = math.inf
    """`novelty` against the frame before."""

    def novelty(self, other: "Shot") -> float:
        """At least 1 if the board or the scope has moved enough to tell something new."""
        around = directions(8)[0]
        a, b = ((s.detection.pixels @ (around.real, around.imag)).max(0) for s in (self, other))
        radius_px = self.rim.outline.radius_px
        changes = [
            abs(a - b).max() / radius_px / NEW_POSE_RADII,
            self.rim.outline.distance_px(other.rim.outline) / radius_px / NEW_CENTER_RADII,
        ]
        if self.rough_angle_rad is not None and other.rough_angle_rad is not None:
            turn_rad = math.remainder(self.rough_angle_rad - other.rough_angle_rad, math.tau)
            changes.append(abs(turn_rad) / NEW_ANGLE_RAD)
        return max(changes)


class Collector:
    """Keeps at most `MAX_SHOTS`, as unlike each other as it can."""

    def __init__(self, boards: Iterable[Board], pairs: bool, say: Say) -> None:
        self.boards = list(boards)
        """What the board could be. The first that is found is kept alone."""
        self.shots: list[Shot] = []
        self.saw_board = self.saw_stripes = False
        self._pairs, self._say = pairs, say
        self._last: Shot | None = None
        self._stripe_frames = 0

    def add_images(self, frames: Iterable[Frame]) -> None:
        """Unrelated images, among which `X_stripes` goes with `X_board`."""
        stripes: dict[str, Frame] = {}
        for frame in frames:
            key, role = _role(frame.name)
            if role == "stripes":
                stripes[key] = frame
                continue
            try:
                image = _load(frame)
                if twin := next((s for s in self.shots if np.array_equal(s.image, image)), None):
                    raise InputError(f"it is a copy of {twin.name}")
                self._keep(self._shoot(frame, image, quick=False), tell=True)
            except InputError as error:
                self._say(f"{frame.name}: skipped: {error}")
        self.saw_stripes = self._pairs and bool(stripes)
        boards = {_role(shot.name): index for index, shot in enumerate(self.shots)}
        for key, frame in stripes.items() if self._pairs else ():
            try:
                if (index := boards.get((key, "board"))) is None:
                    raise InputError("no image of its board is in use")
                self.shots[index] = _paired(self.shots[index], _load(frame))
            except InputError as error:
                self._say(f"{frame.name}: skipped: {error}")

    def add_next(self, frame: Frame, must_be_still: bool) -> bool:
        """The next frame of a sequence. True if it adds a pose, or stripes to one."""
        last = self._last
        try:
            image = frame.load()
            if self._pairs and _coherence(image) > MIN_STRIPE_COHERENCE:
                self._stripe_frames += 1
                if last and self._stripe_frames <= SETTLING_FRAMES:
                    return self._offer(_paired(last, image))
                return False
            self._last, self._stripe_frames = None, 0
            shot = self._shoot(frame, image, quick=True)
        except InputError:
            return False
        self._last = shot = replace(shot, motion=shot.novelty(last) if last else math.inf)
        return (shot.motion < STILL or not must_be_still) and self._offer(shot)

    def _offer(self, shot: Shot) -> bool:
        twin = min(self.shots, key=shot.novelty, default=None)
        if twin is None or shot.novelty(twin) >= 1:
            self._keep(shot, tell=False)
            return True
        if shot.stripes is not None or (twin.stripes is None and shot.motion < twin.motion):
            self.shots[self.shots.index(twin)] = shot
        return shot.stripes is not None and twin.stripes is None

    def _keep(self, shot: Shot, tell: bool) -> None:
        self.shots.append(shot)
        if len(self.shots) > MAX_SHOTS:

            def worth(shot: Shot) -> tuple[bool, float]:
                novelty = min(shot.novelty(other) for other in self.shots if other is not shot)
                return shot.stripes is not None or _role(shot.name)[1] == "board", novelty

            self.shots.remove(spare := min(self.shots, key=worth))
            if tell:
                self._say(f"{spare.name}: skipped: {MAX_SHOTS} other poses tell more")

    def _shoot(self, frame: Frame, image: np.ndarray, quick: bool) -> Shot:
        if min(image.shape) < MIN_SIDE_PX or not (seen := find_board(self.boards, image, quick)):
            raise InputError("no board found")
        board, detection = seen
        self.boards, self.saw_board = [board], True
        if (found := Finder((Notch(),)).find(image)) is None:
            raise InputError("no scope boundary found")
        angle_rad = found.notch.angle_rad if found.notch else None
        rough_rad = angle_rad if frame.encoder_rad is None else frame.encoder_rad
        return Shot(frame.name, image, detection, found.rim, rough_rad, frame.encoder_rad)


def _role(name: str) -> tuple[str, str]:
    """What a file's name shares with its partner's, and "board", "stripes" or nothing."""
    match = _PAIRED.fullmatch(Path(name).stem.casefold())
    return (match[1], match[2]) if match else (name, "")


def _load(frame: Frame) -> np.ndarray:
    try:
        return frame.load()
    except InputError as error:
        raise InputError(str(error).rpartition(f"{frame.name}: ")[2]) from error


def _paired(shot: Shot, stripes: np.ndarray) -> Shot:
    if stripes.shape != shot.image.shape:
        raise InputError("its size differs from its board image's")
    return replace(shot, stripes=stripes)


def _coherence(image: np.ndarray) -> float:
    """From 0 to 1, how much the edges share one direction: stripes do, and a board's do not."""
    small = cv2.pyrDown(image)
    gradient = cv2.Sobel(small, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(small, cv2.CV_32F, 0, 1)
    return float(abs((gradient**2).sum()) / ((abs(gradient) ** 2).sum() + 1))
