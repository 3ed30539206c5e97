"""A calibration board on an endless white panel, as a scene."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ssle_calib_ros.calibration.board import Board
from ssle_common import geometry
from ssle_common.errors import InputError
from ssle_common.rig import Rig
from ssle_ros.sim.scene import Capsule

SQUARE_PX = 96
PAPER, INK = 0.8, 0.07


class BoardScene:
    """Stands in for a `Scene` of one."""

    capsules: tuple[Capsule, ...] = ()

    def __init__(
        self, board: Board, T_lens_board: np.ndarray, focal_px: float, device: str
    ) -> None:
        self.gloss = torch.zeros(1, 1, 1, device=device)
        self._square_m, self._T_board_lens = board.square_m, np.linalg.inv(T_lens_board).tolist()
        # The camera takes one sample a pixel, so the print is blurred by about half of one.
        pixel_px = T_lens_board[2, 3] / focal_px / board.square_m * SQUARE_PX
        albedo = INK + (PAPER - INK) / 255 * board.draw(SQUARE_PX).astype(np.float32)
        blurred = cv2.GaussianBlur(albedo, (0, 0), max(0.6 * pixel_px, 0.5))
        self._albedo = torch.tensor(blurred, device=device)[None, None]

    def tissue_depth_m(self, x: Tensor, y: Tensor) -> Tensor:
        a, b, c, offset = self._T_board_lens[2]
        return 1 / ((a * x + b * y + c) / -offset).clamp(min=0.2).reshape(1, *x.shape[-2:])

    def surface(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        z, sizes_px = self.tissue_depth_m(x, y), self._albedo.shape[:1:-1]
        grid = [
            ((z * (a * x + b * y + c) + offset) / self._square_m + 2) * SQUARE_PX * 2 / size_px - 1
            for (a, b, c, offset), size_px in zip(self._T_board_lens[:2], sizes_px, strict=True)
        ]
        albedo = grid_sample(self._albedo, torch.stack(grid, -1), "bilinear", "border", False)
        return albedo[:, 0], torch.zeros_like(z)


def random_board_pose(rng: np.random.Generator, rig: Rig, board: Board, share: float) -> np.ndarray:
    """`T_lens_board`: tilted, wholly in view, and about `share` of the way from near to far."""
    near_m, far_m = rig.working_range_m
    middle_m = board.points_m.mean(0)
    border_m = board.points_m + np.sign(board.points_m - middle_m) * 1.3 * board.square_m
    for attempt in range(3000):
        inverse_m = np.interp(0.15 + 0.75 * share + attempt / 3000, (0, 1), (1 / near_m, 1 / far_m))
        axis = geometry.rotate(math.radians(rng.uniform(15, 35)), 0, rng.uniform(0, math.tau))
        tilt, spin = (
            cv2.Rodrigues(np.array(v))[0] for v in ((*axis, 0), (0, 0, rng.uniform(-3, 3)))
        )
        ray = (*rng.uniform(-0.5, 0.5, 2) * geometry.field_extent(rig.lens), 1)
        T = np.eye(4)
        T[:3, :3] = tilt @ spin
        T[:3, 3] = np.divide(ray, inverse_m) - T[:3, :3] @ middle_m
        x, y, z = T[:3, :3] @ border_m.T + T[:3, 3:]
        if z.min() > 0 and np.hypot(x / z, y / z).max() < 0.92 * geometry.field_extent(rig.lens):
            return T
    raise InputError("the board does not fit in view within the working range: lower --square-mm")
