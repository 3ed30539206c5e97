"""The paper's bench: a clamped scope, a Zivid beside it, and a phantom on a linear stage."""

import numpy as np
import torch

from ssle_calib_ros.calibration.board import Board
from ssle_common.geometry import XYZ, field_extent
from ssle_common.rig import Rig
from ssle_common.robot.poses import from_vector, transform
from ssle_ros.reference.clouds import Cloud
from ssle_ros.sim.board import BoardScene, random_board_pose
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.raycast import AnyScene, capsule_hit
from ssle_ros.sim.scene import random_scene
from ssle_ros.sim.scope import SimulatedScope
from ssle_ros.sim.viewpoint import seen_from

ZIVID_SIDE_PX, ZIVID_HALF_VIEW = 448, 0.24
ZIVID_ROTATION_DEG, ZIVID_FAR_RANGES = (3, -16, 25), 2.8
"""It looks at the middle of the working range, from this many times the range's far end."""
ZIVID_NOISE_M = 0.00008
ZIVID_HOLE_SIGMAS = 2.0
"""It loses the patches where a smooth random field exceeds this: about 2% of its view."""
TRAVEL_SHARE = 0.45
"""Of the working range. The phantom's relief may fill the rest."""


class SimulatedBench:
    def __init__(self, rig: Rig, seed: int, size_px: tuple[int, int] = (960, 720)) -> None:
        self._rig, self.scope = rig, SimulatedScope(rig, seed, size_px)
        self._seed, self._phantom = seed, self.scope.scene
        near_m, far_m = rig.working_range_m
        self.travel_m = TRAVEL_SHARE * (far_m - near_m)
        T = self.T_lens_zivid = from_vector(np.radians(ZIVID_ROTATION_DEG))
        T[:3, 3] = (0, 0, (near_m + far_m) / 2) - ZIVID_FAR_RANGES * far_m * T[:3, 2]

    def place_phantom(self, number: int) -> None:
        """At the stage's zero, the far end of its travel."""
        near_m, far_m = self._rig.working_range_m
        draw = Draw(int(np.random.default_rng((self._seed, number)).integers(2**62)))
        extent = field_extent(self._rig.lens)
        self._phantom = random_scene(draw, extent, (near_m + self.travel_m, far_m))
        self.move_to(0.0)

    def move_to(self, position_m: float) -> None:
        self.scope.scene = seen_from(self._phantom, transform(position_m=(0, 0, position_m)))

    def capture(self) -> tuple[np.ndarray, Cloud]:
        return self.scope.frame().image, self._cloud(self.scope.scene)

    def capture_board(self, board: Board, number: int) -> tuple[np.ndarray, Cloud]:
        """Under a lamp, at a pose that the number picks."""
        rng = np.random.default_rng((self._seed, number))
        T_lens_board = random_board_pose(rng, self._rig, board, rng.random())
        scene = BoardScene(board, T_lens_board, ZIVID_SIDE_PX / 2, "cpu")
        return self.scope.board_pair(board, T_lens_board, 0.0)[0].image, self._cloud(scene)

    def _cloud(self, scene: AnyScene) -> Cloud:
        steps = torch.linspace(-ZIVID_HALF_VIEW, ZIVID_HALF_VIEW, ZIVID_SIDE_PX)
        rays = torch.stack(torch.broadcast_tensors(steps, steps[:, None], torch.ones(())))
        T = torch.tensor(self.T_lens_zivid).float()
        dx, dy, dz = torch.tensordot(T[:3, :3], rays, 1)
        ox, oy, oz = T[:3, 3].tolist()

        def point(depth_m: torch.Tensor) -> XYZ:
            """In the lens frame: its ray and its depth."""
            z = oz + depth_m * dz
            return (ox + depth_m * dx) / z, (oy + depth_m * dy) / z, z

        def behind_m(depth_m: torch.Tensor) -> torch.Tensor:
            x, y, z = point(depth_m)
            return z - scene.tissue_depth_m(x, y)[0]

        near_m, far_m = self._rig.working_range_m
        low, high = (0.5 * near_m - oz) / dz, (1.3 * far_m - oz) / dz
        for _ in range(7):
            past = behind_m(middle := (low + high) / 2) > 0
            low, high = torch.where(past, low, middle), torch.where(past, middle, high)
        before, after = behind_m(low), behind_m(high)
        depth_m = torch.lerp(low, high, before / (before - after))
        # The search also ends on the jump at an organ's outline, where there is no surface.
        depth_m[~(behind_m(depth_m).abs() < 0.0002)] = torch.inf
        for capsule in scene.capsules:
            depth_m = depth_m.minimum(capsule_hit(capsule, (ox, oy, oz), (dx, dy, dz))[0])

        albedo = scene.surface(*point(depth_m.nan_to_num(posinf=1))[:2])[0][0]
        draw = Draw(int(depth_m.nan_to_num(posinf=0).sum() * 1000))
        depth_m = depth_m + ZIVID_NOISE_M * draw.normal(*depth_m.shape)[0]
        if not isinstance(scene, BoardScene):
            lost = draw.noise(ZIVID_SIDE_PX, torch.tensor(12), 5)[0] > ZIVID_HOLE_SIGMAS
            depth_m[lost] = torch.nan
        grey = (255 * albedo.clamp(0, 1)).to(torch.uint8).reshape(-1, 1).repeat(1, 3)
        return Cloud.of((rays * depth_m).reshape(3, -1).T.numpy(), grey.numpy())
