"""Finding a grid's corners or dots with OpenCV, and placing them to a fraction of a pixel."""

import itertools
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ssle_calib_ros.tracking.ring import sample

SEARCH_SIDES_PX = (540, 1080)
"""A board is searched for at these sizes. Its points are then placed at the full one."""
NEIGHBOUR_DIAMETERS, NEIGHBOUR_SIZE_RATIO = 4.0, 1.3
_OPENCV: Any = cv2  # Its type stubs lack some of what is used here.
_STEPS = np.linspace(-1, 1, 22)
_HALF_DISC = np.array([(x, y) for x in _STEPS for y in _STEPS[:11] if x * x + y * y < 1])


def find_grid(
    image: np.ndarray, size: tuple[int, int], pattern: str, quick: bool
) -> np.ndarray | None:
    """`(n, 2)` pixels, row by row. `quick` tries only the smaller size."""
    sides_px = SEARCH_SIDES_PX[:1] if quick else SEARCH_SIDES_PX
    for scale in sorted({min(1, side_px / min(image.shape)) for side_px in sides_px}):
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if pattern == "chessboard":
            found, pixels = cv2.findChessboardCorners(small, size)
            if not (found or quick):  # In OpenCV 4.6 it misses many a board in a cloud's colours.
                found, pixels = cv2.findChessboardCornersSB(small, size)
        else:
            found, pixels = _find_dots(small, size, asymmetric=pattern != "dots")
        if found:
            return (pixels.reshape(-1, 2) + 0.5) / scale - 0.5
    return None


def _find_dots(image: np.ndarray, size: tuple[int, int], asymmetric: bool) -> tuple[bool, Any]:
    layout = cv2.CALIB_CB_ASYMMETRIC_GRID if asymmetric else cv2.CALIB_CB_SYMMETRIC_GRID
    for picture in itertools.chain([image], _redrawn_dots(image, size[0] * size[1])):
        for flags in (layout, layout | cv2.CALIB_CB_CLUSTERING):
            found, pixels = cv2.findCirclesGrid(picture, size, flags=flags)
            if found:
                return found, pixels * len(image) / len(picture)
    return False, None


def _redrawn_dots(image: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Clean pictures, twice the size, of each family of blobs that could be the grid.

    OpenCV's own search misses dim dots. With looser settings, stray blobs defeat it.
    """
    settings = _OPENCV.SimpleBlobDetector_Params()
    settings.minArea, settings.maxArea, settings.minConvexity = 12, image.size / count, 0.85
    settings.minThreshold, settings.maxThreshold, settings.minDistBetweenBlobs = 15, 240, 4
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    cv2.normalize(smooth, smooth, 0, 255, cv2.NORM_MINMAX)
    blobs = _OPENCV.SimpleBlobDetector_create(settings).detect(smooth)
    for centers in _families(sorted(blobs, key=lambda blob: -blob.size)[: 3 * count + 100]):
        if count <= len(centers) < 1.3 * count:
            picture = np.full(np.multiply(image.shape, 2), 255, np.uint8)
            for center in (2 * centers).round().astype(int).tolist():
                cv2.circle(picture, center, 6, (0,), -1, cv2.LINE_AA)
            yield picture


def _families(blobs: list[cv2.KeyPoint]) -> list[np.ndarray]:
    """The centres of each group of blobs that are linked by neighbours of a like size."""
    from scipy.sparse.csgraph import connected_components  # Slow to load, and only dots need it.

    centers = np.array([blob.pt for blob in blobs], np.float32).reshape(-1, 2)
    sizes = np.array([blob.size for blob in blobs])
    linked = np.linalg.norm(centers[:, None] - centers, axis=2) < NEIGHBOUR_DIAMETERS * sizes
    linked &= abs(np.log(sizes[:, None] / sizes)) < np.log(NEIGHBOUR_SIZE_RATIO)
    count, labels = connected_components(linked, directed=False)
    return [centers[labels == label] for label in range(count)]


def refine_points(
    image: np.ndarray, squares: np.ndarray, pixels: np.ndarray, clear: float
) -> np.ndarray:
    """Move each corner or dot to where the board looks the same when turned by half a turn.

    That holds under any blur and gamma. The samples follow the board's local perspective, up to
    `clear` squares away, and a slope in the lighting is fitted along.
    """
    half = clear * _HALF_DISC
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
        # On small squares OpenCV's corner can slide off along an edge. Among markers, the
        # neighbours are too few to say better.
        if clear >= 0.5:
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
