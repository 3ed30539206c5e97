"""Calibration boards: their points, their picture, and finding them in an image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ssle_calib_ros.ring import sample
from ssle_common.errors import InputError

PATTERNS = ("chessboard", "charuco", "dots", "asymmetric-dots")
SIDES = range(3, 51)
SQUARES_MM = (0.2, 200.0)
MIN_POINTS = 12
SEARCH_SIDES_PX = (540, 1080)
"""A chessboard is searched for at these sizes. Its corners are then placed at the full one."""
DOT_RADIUS = 0.3
"""In squares, of the boards that we draw."""


@dataclass(frozen=True)
class Detection:
    points_m: np.ndarray
    """`(n, 3)`, on the board's plane z = 0."""
    pixels: np.ndarray
    """`(n, 2)`."""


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
        elif self.pattern == "chessboard":
            pixels = _find_chessboard(image, self, SEARCH_SIDES_PX[: 1 if quick else None])
        else:
            pixels = _find_dots(image, self)
        if pixels is None or len(pixels) < MIN_POINTS:
            return None
        points_m, pixels = self.points_m[ids.ravel()], pixels.reshape(-1, 2).astype(float)
        if np.linalg.matrix_rank(points_m - points_m[0], tol=self.square_m / 10) < 2:
            return None
        if "dots" not in self.pattern:
            # A marker starts this far from the corner.
            clear = (1 - self.marker_share) / 2 if self.pattern == "charuco" else 0.45
            for _ in range(1 if quick else 2):
                pixels = _refine_corners(image, points_m[:, :2] / self.square_m, pixels, clear)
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


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,4})\s*[x×*,]\s*(\d{1,4})\s*", text.lower())):
        raise InputError(f"--board must be like 11x8, not {text!r}")
    return int(match[1]), int(match[2])


def _find_chessboard(
    image: np.ndarray, board: Board, sides_px: tuple[int, ...]
) -> np.ndarray | None:
    for scale in sorted({min(1, side_px / min(image.shape)) for side_px in sides_px}):
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        found, pixels = cv2.findChessboardCorners(small, (board.columns, board.rows))
        if found:
            return (pixels + 0.5) / scale - 0.5
    return None


def _find_dots(image: np.ndarray, board: Board) -> np.ndarray | None:
    blobs: Any = getattr(cv2, "SimpleBlobDetector_Params")()  # noqa: B009
    blobs.minArea, blobs.maxArea = 12, image.size / (board.columns * board.rows)
    blobs.minThreshold, blobs.maxThreshold, blobs.minDistBetweenBlobs = 15, 240, 4
    blobs.minConvexity = 0.85
    detector = getattr(cv2, "SimpleBlobDetector_create")(blobs)  # noqa: B009
    layout = (
        cv2.CALIB_CB_SYMMETRIC_GRID if board.pattern == "dots" else cv2.CALIB_CB_ASYMMETRIC_GRID
    )
    stretched = cv2.convertScaleAbs(image, alpha=255 / max(int(image.max()), 1))
    for flags in (layout, layout | cv2.CALIB_CB_CLUSTERING):
        size = (board.columns, board.rows)
        found, pixels = cv2.findCirclesGrid(stretched, size, flags=flags, blobDetector=detector)
        if found:
            return pixels
    return None


def _refine_corners(
    image: np.ndarray, squares: np.ndarray, pixels: np.ndarray, clear: float
) -> np.ndarray:
    """Move each corner to where the board looks the same when turned by half a turn.

    That holds under any blur and gamma. The samples follow the board's local perspective, up to
    `clear` squares away, and a slope in the lighting is fitted along.
    """
    steps = np.linspace(-clear, clear, 20)
    half = np.stack(np.meshgrid(steps, steps[:10]), -1).reshape(-1, 2)
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1.0)
    layers = cv2.merge(
        (smooth, *(cv2.Sobel(smooth, -1, *d, scale=1 / 8) for d in ((1, 0), (0, 1))))
    )
    offsets, refined = [], pixels.copy()
    for square, corner in zip(squares, refined, strict=True):
        around = np.argsort(((squares - square) ** 2).sum(1))[:13]
        warp = cv2.findHomography(squares[around] - square, pixels[around], cv2.LMEDS)[0]
        if warp is None:
            return pixels
        mapped = cv2.perspectiveTransform(np.vstack((half, -half, (0, 0)))[None], warp)[0]
        offsets.append(mapped[:-1] - mapped[-1])
        # On small squares OpenCV's corner can slide off along an edge.
        corner[:] = mapped[-1]
    for _ in range(5):
        points = (refined[:, None] + offsets).astype(np.float32)
        ahead, behind = np.split(sample(layers, points).astype(float), 2, axis=1)
        mean, gap = (ahead + behind) / 2, ahead - behind
        # The slope scales the squares' levels, and may also add to them.
        lighting = np.dstack((mean[..., :1] * half, np.broadcast_to(half, (*mean.shape[:2], 2))))
        design = np.dstack((gap[..., 1:], lighting))
        refined -= (np.linalg.pinv(design) @ gap[..., :1])[:, :2, 0].clip(-1, 1)
    return refined
