"""Calibration boards: their points, their picture, and finding them in an image."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ssle_calib_ros.calibration.points import find_grid, refine_points
from ssle_common.errors import InputError

PATTERNS = ("chessboard", "charuco", "dots", "asymmetric-dots")
SIDES = range(3, 51)
SQUARES_MM = (0.2, 200.0)
MIN_POINTS = 12
DOT_RADIUS = 0.3
"""In squares, of the boards that we draw."""


@dataclass(frozen=True)
class Detection:
    points_m: np.ndarray
    """`(n, 3)`, on the board's plane z = 0."""
    pixels: np.ndarray
    """`(n, 2)`."""

    def depths_m(self, T_lens_board: np.ndarray) -> np.ndarray:
        return self.points_m @ T_lens_board[2, :3] + T_lens_board[2, 3]


@dataclass(frozen=True)
class Board:
    """Its size counts inner corners, or dots: those in a row, then the rows."""

    columns: int
    rows: int
    square_m: float
    """Between neighbouring corners or dots. In an asymmetric grid, between its rows."""
    pattern: str = "chessboard"
    dictionary: str = "4X4_250"
    """ChArUco only, as are the next two."""
    marker_share: float = 0.75
    """A marker's side over a square's."""
    starts_white: bool = False
    """As OpenCV up to 4.5, and many vendors, draw a board with an even number of rows."""

    def __post_init__(self) -> None:
        if self.columns not in SIDES or self.rows not in SIDES:
            raise InputError(f"--board must be from {SIDES[0]} to {SIDES[-1]} each way")
        if self.columns * self.rows < MIN_POINTS:
            raise InputError(f"--board must have at least {MIN_POINTS} corners or dots")
        if not SQUARES_MM[0] <= 1000 * self.square_m <= SQUARES_MM[1]:
            raise InputError("--square-mm must be from {} to {} millimetres".format(*SQUARES_MM))
        if not 0.3 <= self.marker_share <= 0.95:
            raise InputError("--marker-mm must be from 0.3 to 0.95 of --square-mm")

    @property
    def points_m(self) -> np.ndarray:
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        if self.pattern == "asymmetric-dots":
            column = 2 * column + row % 2
        return np.stack((column, row, 0 * row), 1) * self.square_m

    def variants(self, any_pattern: bool) -> Iterator["Board"]:
        """The boards that a user could mean by this one. A ChArUco board is also a chessboard."""
        for pattern in ("charuco", "chessboard", *PATTERNS[2:]) if any_pattern else (self.pattern,):
            if pattern == "charuco" and any_pattern and not hasattr(cv2, "aruco"):
                continue
            yield (board := replace(self, pattern=pattern))
            if pattern == "charuco" and self.rows % 2:
                yield replace(board, starts_white=True)
            if pattern in ("charuco", "asymmetric-dots") and self.rows != self.columns:
                yield replace(board, columns=self.rows, rows=self.columns)

    def draw(self, square_px: int) -> np.ndarray:
        """uint8, with a white margin. The first point lies 2 squares from the top left corner."""
        width, height = (self.points_m[:, :2].max(0) / self.square_m).round().astype(int) + 2
        size = (int(width) * square_px, int(height) * square_px)
        if self.pattern == "charuco":
            board = self._charuco()
            picture = board.generateImage(size) if _HAS_DETECTOR else board.draw(size)
        elif self.pattern == "chessboard":
            squares = 255 * (np.indices((height, width)).sum(0) % 2).astype(np.uint8)
            picture = squares.repeat(square_px, 0).repeat(square_px, 1)
        else:
            picture = np.full(size[::-1], 255, np.uint8)
            y, x = np.ogrid[-square_px:square_px, -square_px:square_px]
            dot = np.hypot(x + 0.5, y + 0.5) < DOT_RADIUS * square_px
            for left, top in (self.points_m[:, :2] / self.square_m).round().astype(int) * square_px:
                picture[top : top + len(dot), left : left + len(dot)][dot] = 0
        return np.pad(picture, square_px, constant_values=255)

    def detect(self, image: np.ndarray, quick: bool = False) -> Detection | None:
        """A ChArUco board may lie partly out of view; the others must show whole.

        `quick` may miss a small chessboard, but takes a tenth of the time where there is none.
        """
        ids = np.arange(self.rows * self.columns)
        if self.pattern == "charuco":
            ids, pixels = self._find_charuco(image)
        else:
            pixels = find_grid(image, (self.columns, self.rows), self.pattern, quick)
        if pixels is None or len(pixels) < MIN_POINTS:
            return None
        points_m, pixels = self.points_m[ids.ravel()], pixels.reshape(-1, 2).astype(float)
        if np.linalg.matrix_rank(points_m - points_m[0], tol=self.square_m / 10) < 2:
            return None
        # In squares, how far around a point no marker or other dot lies.
        clear = {"charuco": 0.65 * (1 - self.marker_share), "asymmetric-dots": 0.7}
        for _ in range(1 if quick else 2):
            squares = points_m[:, :2] / self.square_m
            pixels = refine_points(image, squares, pixels, clear.get(self.pattern, 0.5))
        return Detection(points_m, pixels)

    def _charuco(self) -> Any:
        aruco: Any = getattr(cv2, "aruco", None)
        if aruco is None:
            raise InputError("this OpenCV has no aruco module, which a ChArUco board needs")
        names = {name.upper(): name for name in dir(aruco) if name.startswith("DICT_")}
        if not (name := names.get("DICT_" + self.dictionary.upper().removeprefix("DICT_"))):
            raise InputError(f"--dictionary must be one of OpenCV's, not {self.dictionary!r}")
        markers = aruco.getPredefinedDictionary(getattr(aruco, name))
        size = (self.columns + 1, self.rows + 1)
        if size[0] * size[1] // 2 > len(markers.bytesList):
            raise InputError(f"--dictionary {self.dictionary} has too few markers for this board")
        if not _HAS_DETECTOR:
            return aruco.CharucoBoard_create(*size, 1.0, self.marker_share, markers)
        board = aruco.CharucoBoard(size, 1.0, self.marker_share, markers)
        board.setLegacyPattern(self.starts_white)
        return board

    def _find_charuco(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        board, aruco = self._charuco(), getattr(cv2, "aruco")  # noqa: B009
        if _HAS_DETECTOR:
            pixels, ids, *_ = aruco.CharucoDetector(board).detectBoard(image)
        elif (markers := aruco.detectMarkers(image, board.dictionary))[0]:
            _, pixels, ids = aruco.interpolateCornersCharuco(*markers[:2], image, board)
        else:
            pixels = ids = None
        return ids, pixels


# Ubuntu 24.04's OpenCV 4.6 has only the older ArUco functions.
_HAS_DETECTOR = hasattr(getattr(cv2, "aruco", None), "CharucoDetector")


def find_board(
    boards: Iterable[Board], image: np.ndarray, quick: bool
) -> tuple[Board, Detection] | None:
    """Which of `Board.variants` shows, and where."""
    found: dict[Board, Detection] = {}
    for board in boards:
        # The wrong layout of a ChArUco board matches a few corners too.
        rival = all(board.pattern == other.pattern for other in found)
        if rival and (detection := board.detect(image, quick)):
            found[board] = detection
    return max(found.items(), key=lambda item: len(item[1].pixels), default=None)


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,4})\s*[x×*,]\s*(\d{1,4})\s*", text.lower())):
        raise InputError(f"--board must be like 11x8, not {text!r}")
    return int(match[1]), int(match[2])
