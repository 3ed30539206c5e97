"""Images of boards through a white-light scope, projected by OpenCV's own lens models."""

import dataclasses
import math

import cv2
import numpy as np
from drawn import Drawn

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.calibration.shots import Collector
from ssle_common.frames import Frame

CHESS = Board(9, 6, 0.005)
SQUARE_PX = 80
# Tilts about x and y in degrees, then the middle of the board: its ray, and its depth in metres.
POSES = (
    (28, 5, 0.0, -0.2, 0.085),
    (-6, 30, 0.17, 0.02, 0.09),
    (-25, -12, 0.0, 0.2, 0.09),
    (10, -28, -0.17, 0.0, 0.095),
    (20, 20, 0.0, 0.0, 0.07),
    (-18, 22, -0.05, 0.05, 0.075),
)


@dataclasses.dataclass(frozen=True)
class Optic:
    focal: float = 1.7
    principal: complex = 0.02 - 0.012j
    q: complex = -0.015 + 0.02j
    model: str = "division"
    coefficients: tuple = (-0.3,)

    def rays(self, field):
        d = (field - self.principal) / self.focal
        d = d / np.maximum(abs(d) * self.focal / 1.1, 1)
        if self.model == "division":
            return d / (1 + self.coefficients[0] * abs(d) ** 2)
        points, D = np.stack((d.real, d.imag), -1).reshape(-1, 1, 2), np.array(self.coefficients)
        if self.model == "fisheye":
            u = cv2.fisheye.undistortPoints(points, np.eye(3), D)
        else:
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            u = undistort(points, np.eye(3), D, R=None, P=None, criteria=(1, 30, 0))
        return (u[:, 0, 0] + 1j * u[:, 0, 1]).reshape(d.shape)


def board_image(scope, optic, pose, board=CHESS, seed=0, bow_m=0.0):
    tilt_x, tilt_y, ray_x, ray_y, depth_m = pose
    R, middle_m = cv2.Rodrigues(np.radians((tilt_x, tilt_y, 12.0)))[0], board.points_m.mean(0)
    lens_m = middle_m - R.T @ (depth_m * np.array((ray_x, ray_y, 1)))
    u, height_m = optic.rays(scope.field()), 0.0
    rays = np.tensordot(R.T, (u.real, u.imag, np.ones(u.shape)), 1)
    for _ in range(3 if bow_m else 1):
        x, y, _ = lens_m[:, None, None] + rays * (height_m - lens_m[2]) / rays[2]
        height_m = bow_m * ((x / middle_m[0] - 1) ** 2).clip(max=4)
    maps = (((v / board.square_m + 2) * SQUARE_PX - 0.5).astype("f4") for v in (x, y))
    pixel_px = depth_m / (optic.focal * scope.radius) / board.square_m * SQUARE_PX
    soft = cv2.GaussianBlur(board.draw(SQUARE_PX).astype("f4"), (0, 0), 0.7 * pixel_px)
    albedo = cv2.remap(soft, *maps, cv2.INTER_LINEAR, borderValue=255) / 255
    return scope.image(seed, (20 + 170 * albedo) * (1 - 0.3 * abs(u - 0.1) ** 2))


def session(
    scope=None, optic=None, board=CHESS, turns_deg=(0, 0, 70, 70, 150, 150), poses=POSES, bow_m=0.0
):
    """(scope, image) for each pose, each at its turn."""
    scope, optic = scope or Drawn(), optic or Optic()
    scopes = [scope.turned(optic.q, math.radians(turn)) for turn in turns_deg]
    return [
        (s, board_image(s, optic, pose, board, seed, bow_m))
        for seed, (s, pose) in enumerate(zip(scopes, poses, strict=False))
    ]


def shots_of(frames, board=CHESS, encoder=None):
    """`encoder` gives the reading for a scope."""
    collector = Collector(board.variants(any_pattern=False), False, print)
    collector.add_images(
        Frame(f"{n}.png", lambda image=image: image, None, encoder(scope) if encoder else None)
        for n, (scope, image) in enumerate(frames)
    )
    return collector.shots


def save(frames, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for n, (_, image) in enumerate(frames):
        cv2.imwrite(str(folder / f"{n}.png"), image)
    return folder
